//! The HTTP API, sign-in, and the sending of alerts. Scheduling is the business of [`sousa_control::Service`].

mod access;
mod alerts;
mod app;
mod extract;
mod listen;
mod metrics;
mod openapi;
mod passwords;
mod presence;
mod routes;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use sousa_api::{Code, Refusal, Setting};
use sousa_control::{Service, conflict};
use sousa_model::Settings;
use sousa_model::catalog::{DEFAULT_PROJECT, Project, User};
use sousa_store::{GLOBAL, Home, Store, Vault};

use app::App;
pub use presence::{Presence, Socket};

/// The first user, and whom the command line on the server's own home acts as.
const ADMIN: &str = "admin";
const SWEEP_EVERY: Duration = Duration::from_hours(1);

/// Runs until SIGINT or SIGTERM. `shown` is the settings as an administrator may see them.
pub fn serve(home: Home, settings: Settings, shown: Vec<Setting>) -> sousa_control::Result<()> {
    // Checking a workflow recurses as deeply here as on the command line.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build()?;
    let _entered = runtime.enter();
    let (lock, local) = presence::claim(&home)?;
    let listeners = listen::Listeners::bind(&settings, local)?;
    let url = settings.url.clone().unwrap_or_else(|| listeners.url.clone()).trim_end_matches('/').to_owned();
    presence::announce(&lock, &Presence { url: listeners.url.clone(), database: settings.database.clone() })?;
    let mailer = settings
        .mail_url
        .as_ref()
        .map(|url| sousa_connect::mail::Mailer::new(url, settings.mail_from.as_deref().unwrap_or_default()))
        .transpose()
        .map_err(conflict)?;
    let store = Store::open(home.clone(), settings.database.as_deref())?;
    Vault::open(&home)?;
    let _ = std::fs::remove_dir_all(store.home().scratch());
    set_up(&store)?;
    let (service, scheduler) = Service::start(home, settings, url)?;
    let app = Arc::new(App::new(service.clone(), store, mailer, shown));
    tracing::info!(url = listeners.url, "ready");
    runtime.spawn(alerts::send_all(app.clone()));
    runtime.spawn(sweep_now_and_then(app.clone()));
    runtime.block_on(listeners.serve(app));
    service.quit();
    let _ = scheduler.join();
    drop(_entered);
    runtime.shutdown_timeout(Duration::from_secs(1));
    tracing::info!("stopped; running jobs go on, for the next start to find");
    Ok(())
}

fn set_up(store: &Store) -> sousa_control::Result<()> {
    let transaction = store.begin()?;
    if !store.entries::<User>(GLOBAL)?.is_empty() {
        return Ok(());
    }
    let given = std::env::var("SOUSA_ADMIN_PASSWORD").ok().filter(|password| !password.is_empty());
    let password = given.clone().unwrap_or_else(|| sousa_store::random_text()[..24].to_owned());
    transaction.put(
        GLOBAL,
        ADMIN,
        User { password_hash: Some(passwords::hash(&password)), admin: true, disabled: false },
    )?;
    if store.entries::<Project>(GLOBAL)?.is_empty() {
        transaction.put(GLOBAL, DEFAULT_PROJECT, Project::default())?;
    }
    transaction.commit()?;
    if given.is_none() {
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), "The password of the user {ADMIN}, which is shown only now: {password}");
    }
    Ok(())
}

async fn sweep_now_and_then(app: Arc<App>) {
    let settings = &app.service.settings;
    let shortest = settings.keep_runs.into_iter().chain(settings.keep_logs).min().unwrap_or(SWEEP_EVERY);
    loop {
        tokio::time::sleep(
            shortest
                .clamp(Duration::from_secs(1), SWEEP_EVERY)
                .min(if app.started.elapsed() < Duration::from_mins(1) { Duration::from_mins(1) } else { SWEEP_EVERY }),
        )
        .await;
        match app
            .with_store(|store, app| sousa_control::sweep(store, &app.service, &|| !app.closing.is_cancelled()))
            .await
        {
            Ok(0) => {}
            Ok(runs) => tracing::info!(runs, "old runs are removed"),
            Err(error) => tracing::error!(error = error.0.message, "old runs cannot be removed"),
        }
    }
}

fn not_found(kind: &str, name: &str) -> Refusal {
    Code::NotFound
        .because(format!(
            "there is no {kind} `{}`; `sousa {kind} list` shows those that there are",
            sousa_model::shorten(name)
        ))
        .at(kind)
}
