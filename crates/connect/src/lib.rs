//! Talks to outside services.

pub mod http;
mod tls;
