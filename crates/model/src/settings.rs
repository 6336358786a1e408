//! Every setting, declared once. Parsing, `sousa config` and the manual's table come from here.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use crate::{nearest, units};

/// What is known about a setting apart from its value.
pub struct Declaration {
    pub key: &'static str,
    pub default: &'static str,
    pub description: &'static str,
}

impl Declaration {
    /// The environment variable that sets it.
    pub fn variable(&self) -> String {
        format!("SOUSA_{}", self.key.replace('.', "_").to_uppercase())
    }
}

macro_rules! settings {
    ($(#[doc = $doc:literal] $field:ident: $type:ty = $key:literal, $default:literal, $parse:path;)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct Settings {
            $(#[doc = $doc] pub $field: $type,)*
        }

        pub const DECLARATIONS: &[Declaration] =
            &[$(Declaration { key: $key, default: $default, description: $doc.trim_ascii() }),*];

        impl Default for Settings {
            fn default() -> Settings {
                Settings { $($field: $parse($default).expect("a default is valid"),)* }
            }
        }

        impl Settings {
            /// Sets one value from its text. The error says what to write instead.
            pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
                match key {
                    $($key => self.$field = $parse(text)?,)*
                    _ => return Err(unknown(key)),
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// How many tasks of one `sousa run` execute at once.
    slots: usize = "slots", "8", count;
    /// How long a task that is being stopped has between SIGTERM and SIGKILL.
    stop_grace: Duration = "stop_grace", "5s", units::parse_duration;
    /// The most tasks in a workflow, counting its sub-workflows, and the most items in a `for_each`.
    max_tasks: usize = "limits.tasks", "100000", count;
    /// The largest workflow, with YAML aliases and parameters counted at their expanded size.
    max_workflow_size: usize = "limits.workflow_size", "64MiB", size;
    /// How deep sub-workflows may nest.
    max_nesting: usize = "limits.nesting", "32", count;
    /// The most that the outputs of one task may total.
    max_outputs: usize = "limits.outputs", "1MiB", size;
    /// The largest body of a request to the server, uploads aside.
    max_request: usize = "limits.request", "64MiB", size;
    /// The largest file that the server takes.
    max_upload: usize = "limits.upload", "10GiB", size;
    /// The most runs in one backfill, counting those downstream.
    max_backfill: usize = "limits.backfill", "100000", count;
    /// How often signing in as one user from one address may fail in 15 minutes.
    max_sign_in_failures: usize = "limits.sign_in_failures", "5", count;
    /// A PostgreSQL URL. Without one, state is kept in SQLite.
    database: Option<String> = "database", "", optional;
    /// The address that the server listens on.
    listen: SocketAddr = "listen", "127.0.0.1:7687", address;
    /// The server's address as users reach it, for the links in alerts.
    url: Option<String> = "url", "", optional;
    /// A PEM file with the server's certificate chain. With `tls.key`, it turns HTTPS on.
    tls_certificate: Option<String> = "tls.certificate", "", optional;
    /// A PEM file with that certificate's private key.
    tls_key: Option<String> = "tls.key", "", optional;
    /// How long a sign-in lasts.
    session: Duration = "session", "30d", units::parse_duration;
    /// How many jobs the server's built-in worker executes at once.
    worker_slots: usize = "worker.slots", "32", count;
    /// The groups that the built-in worker belongs to, with commas between them.
    worker_groups: Vec<String> = "worker.groups", "default", names;
    /// Where tenants' jobs get their folders. Every tenant must be able to write there.
    worker_folder: Option<String> = "worker.folder", "/var/tmp", optional;
    /// The mail server, as in `smtps://user:password@host` or `smtp://host:587?tls=required`.
    mail_url: Option<String> = "mail.url", "", optional;
    /// The sender of alerts by mail.
    mail_from: Option<String> = "mail.from", "sousa@localhost", optional;
    /// How long the server keeps a run after its end, or `forever`.
    keep_runs: Option<Duration> = "retention.runs", "400d", lasting;
    /// How long it keeps a run's logs and artifacts, or `forever`.
    keep_logs: Option<Duration> = "retention.logs", "90d", lasting;
}

impl Settings {
    /// Why outputs of this many bytes are refused, if they are.
    pub fn check_outputs(&self, bytes: usize) -> Result<(), String> {
        if bytes <= self.max_outputs {
            return Ok(());
        }
        Err(format!(
            "has outputs of more than {}; pass a file's path instead, or raise the setting limits.outputs",
            units::size(self.max_outputs as u64)
        ))
    }
}

fn count(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| format!("`{text}` is not a whole number above 0"))
}

fn size(text: &str) -> Result<usize, String> {
    units::parse_size(text).map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX))
}

fn optional(text: &str) -> Result<Option<String>, String> {
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}

fn names(text: &str) -> Result<Vec<String>, String> {
    text.split(',').map(|name| crate::check_name(name.trim()).map(|()| name.trim().to_owned())).collect()
}

fn lasting(text: &str) -> Result<Option<Duration>, String> {
    (!text.trim().eq_ignore_ascii_case("forever")).then(|| units::parse_duration(text)).transpose()
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim().to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("`{text}` is not an address; write a host and a port, such as 127.0.0.1:7687"))
}

fn unknown(key: &str) -> String {
    match nearest(key, DECLARATIONS.iter().map(|declaration| declaration.key)) {
        Some(known) => format!("there is no setting `{key}`; did you mean `{known}`?"),
        None => format!("there is no setting `{key}`; `sousa config` lists them"),
    }
}
