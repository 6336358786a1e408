//! Empties the outbox. Each recipient has a line of its own, so one that is down holds no other up.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use sousa_connect::{Undelivered, webhook};
use sousa_control::apply::is_mail_address;
use sousa_model::catalog::{Channel, Medium};
use sousa_model::{Notice, Time};
use sousa_store::{GLOBAL, Vault};
use tokio::task::JoinSet;

use crate::app::{Answer, App};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const GIVE_UP_AFTER: Duration = Duration::from_hours(7 * 24);
/// How soon a line that waits for a retry, or for the database, looks again.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

pub async fn send_all(app: Arc<App>) {
    let (mut lines, mut busy) = (JoinSet::new(), HashSet::new());
    loop {
        let Ok(recipients) = app.with_store(|store, _| Ok(store.alert_recipients()?)).await else {
            tokio::time::sleep(LOOK_AGAIN).await;
            continue;
        };
        for recipient in recipients.into_iter().filter(|recipient| busy.insert(recipient.clone())) {
            let app = app.clone();
            lines.spawn(async move {
                if drain(&app, &recipient).await.is_err() {
                    tokio::time::sleep(LOOK_AGAIN).await;
                }
                recipient
            });
        }
        tokio::select! {
            () = app.service.alerts.notified() => {}
            Some(Ok(recipient)) = lines.join_next() => drop(busy.take(&recipient)),
        }
    }
}

async fn drain(app: &Arc<App>, recipient: &str) -> Answer<()> {
    loop {
        let name = recipient.to_owned();
        let Some(mut alert) = app.with_store(move |store, _| Ok(store.next_alert(&name)?)).await? else {
            return Ok(());
        };
        // A clock that was set back must not put it off.
        let wait = alert.due.unwrap_or_default().since(Time::now());
        if !wait.is_zero() && wait <= LONGEST_PAUSE {
            tokio::time::sleep(wait.min(LOOK_AGAIN)).await;
            continue;
        }
        let sent = deliver(app, recipient, &format!("{}.{}", alert.id, alert.created.0), &alert.notice).await?;
        let (now, pause) = (Time::now(), Duration::from_secs(1 << alert.tries.min(8)).min(LONGEST_PAUSE));
        alert.tries += 1;
        (alert.sent, alert.due, alert.error) = match sent {
            Ok(()) => (Some(now), None, None),
            Err(Undelivered { cause, is_final }) => {
                let due = (!is_final && now.since(alert.created) < GIVE_UP_AFTER).then(|| now + pause);
                if alert.tries == 1 || due.is_none() {
                    tracing::warn!(
                        alert = alert.id,
                        recipient,
                        cause,
                        is_retried = due.is_some(),
                        "an alert was not taken"
                    );
                }
                (None, due, Some(cause))
            }
        };
        let is_down = alert.due.is_some();
        app.with_store(move |store, _| {
            let transaction = store.begin()?;
            transaction.update_alert(&alert)?;
            Ok(transaction.commit()?)
        })
        .await?;
        if is_down {
            tokio::time::sleep(LOOK_AGAIN / 4).await;
        }
    }
}

/// To a mail address, or to a channel as it is now.
pub async fn deliver(app: &Arc<App>, recipient: &str, id: &str, notice: &Notice) -> Answer<Result<(), Undelivered>> {
    if is_mail_address(recipient) {
        return Ok(mail(app, &[recipient.to_owned()], id, notice).await);
    }
    let name = recipient.to_owned();
    let (channel, vault) =
        app.with_store(move |store, app| Ok((store.entry::<Channel>(GLOBAL, &name)?, Vault::open(&app.home)?))).await?;
    let Some(channel) = channel.map(|entry| entry.value) else {
        return Ok(Err(Undelivered { cause: "the channel was removed".into(), is_final: true }));
    };
    let unseal = |sealed: &Option<String>| sealed.as_ref().and_then(|sealed| vault.unseal(sealed));
    Ok(match (channel.medium, unseal(&channel.sealed_url)) {
        (Medium::Mail, _) => mail(app, &channel.to, id, notice).await,
        (medium, Some(url)) => webhook::post(medium, &url, unseal(&channel.sealed_secret).as_deref(), id, notice).await,
        (_, None) => {
            Err("secret.key is not the one that sealed the channel's address; set the channel again".to_owned().into())
        }
    })
}

/// One message an address, so that a wrong one does not cost the others theirs.
async fn mail(app: &App, addresses: &[String], id: &str, notice: &Notice) -> Result<(), Undelivered> {
    let mailer = app.mailer.as_ref().ok_or("the server cannot send mail; set its `mail.url`".to_owned())?;
    let commands = notice.run.map_or(String::new(), |run| format!("\nsousa why {run}\nsousa logs {run}\n"));
    let text = format!("{}\n\n{}\n\n{}\n{commands}", notice.title, notice.cause, notice.link);
    let mut failures = Vec::new();
    for address in addresses {
        failures.extend(mailer.send(id, address, &format!("[sousa] {}", notice.title), text.clone()).await.err());
    }
    failures.into_iter().min_by_key(|failure| failure.is_final).map_or(Ok(()), Err)
}
