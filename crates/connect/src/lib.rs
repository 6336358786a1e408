//! Talks to outside services.

pub mod http;
pub mod mail;
pub mod sql;
pub mod tls;
pub mod webhook;

/// Why a message was not taken.
#[derive(Debug)]
pub struct Undelivered {
    pub cause: String,
    /// Whether the other side has said that it never will be.
    pub is_final: bool,
}

impl From<String> for Undelivered {
    fn from(cause: String) -> Undelivered {
        Undelivered { cause, is_final: false }
    }
}
