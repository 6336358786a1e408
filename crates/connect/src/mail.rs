//! Sends mail by SMTP.

use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use sousa_model::shorten;

use crate::Undelivered;

pub struct Mailer {
    url: String,
    from: Mailbox,
}

pub fn check_address(address: &str) -> Result<(), String> {
    address.parse::<Address>().map(drop).map_err(|_| {
        format!(
            "`{}` is not a mail address; write one such as ops@example.com, and several as a list",
            shorten(address)
        )
    })
}

impl Mailer {
    pub fn new(url: &str, from: &str) -> Result<Mailer, String> {
        let _ = std::sync::Arc::unwrap_or_clone(crate::tls::provider()).install_default();
        let mailer = Mailer {
            url: url.into(),
            from: from.parse().map_err(|_| {
                format!("the setting mail.from, `{from}`, is not a mail address; write one such as sousa@example.com")
            })?,
        };
        mailer.transport().map(|_| mailer)
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, String> {
        let builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(&self.url).map_err(|_| {
            "the setting mail.url cannot be read; write it like smtps://user:password@host or \
            smtp://host:587?tls=required"
        })?;
        Ok(builder.timeout(Some(Duration::from_secs(20))).build())
    }

    /// As plain text. A message that is sent again keeps its `id`, by which mail programs drop the second.
    pub async fn send(&self, id: &str, to: &str, subject: &str, text: String) -> Result<(), Undelivered> {
        let to = to.parse::<Address>().map_err(|error| error.to_string())?;
        let message = Message::builder()
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .from(self.from.clone())
            .to(to.into());
        let message = message
            .subject(subject.replace(char::is_control, " "))
            .header(ContentType::TEXT_PLAIN)
            .body(text)
            .map_err(|error| error.to_string())?;
        // Only "no such mailbox" is for good. A refused password or sender is mended by whoever runs the server.
        let is_final = |error: &lettre::transport::smtp::Error| error.to_string().contains("5.1.1");
        self.transport()?.send(message).await.map(drop).map_err(|error| Undelivered {
            is_final: is_final(&error),
            cause: format!("the mail server did not take it: {error}"),
        })
    }
}
