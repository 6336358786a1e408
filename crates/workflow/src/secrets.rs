//! The forms in which a launch's secrets could come to be shown.

use std::collections::BTreeSet;

use sousa_model::sql::escaped;
use sousa_params::{Error, ErrorKind, Scope, python};

use crate::tasks::{markup, percent_encoded};

/// A part of a secret that is shorter than this is too likely to be ordinary text.
const SHORTEST_PART: usize = 8;

/// A refusal quotes the value, perhaps cut short, which no mask would catch.
pub fn without_secrets(error: Error, scope: &Scope) -> Error {
    if scope.is_preview() || scope.used_secrets().is_empty() || error.kind != ErrorKind::Refused {
        return error;
    }
    let message = "a value cannot go where it stands, and is not shown as the task uses a secret";
    Error::new(
        ErrorKind::Refused,
        &error.fragment,
        message,
        "keep it in quotes and out of arithmetic, hosts and line breaks",
    )
}

/// A secret as it is, its telling parts, and as sousa or a usual library would escape it.
pub fn spellings(secret: &str) -> BTreeSet<String> {
    let json = serde_json::Value::from(secret).to_string();
    let json = &json[1..json.len() - 1];
    let ascii_json = json
        .encode_utf16()
        .map(|unit| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") });
    let (literal, url) = (python::escape(secret, false), percent_encoded(secret));
    let whole = [
        secret.trim().to_owned(),
        // `set -x`, and Python's `repr`.
        secret.replace('\'', r"'\''"),
        secret.replace('\\', r"\\").replace('\'', r"\'"),
        secret.replace('\\', r"\\"),
        // A statement's log, and a database's complaint about it.
        escaped(secret, '\'', false),
        escaped(secret, '\'', true),
        escaped(secret, '"', false),
        escaped(secret, '"', true),
        escaped(secret, '`', false),
        // A traceback shows the script's line.
        literal.replace('%', "%%"),
        literal.replace(r"\x7b", r"\x7b\x7b").replace(r"\x7d", r"\x7d\x7d"),
        python::escape(secret, true),
        literal,
        json.to_owned(),
        ascii_json.collect(),
        markup(secret),
        url.replace("%2F", "/"),
        url.replace("%20", "+"),
        url,
    ];
    // A key's lines, and what a request's log shows of a webhook's address.
    let address = url::Url::parse(secret.trim()).ok();
    let of_address = address
        .iter()
        .flat_map(|url| [url.scheme().starts_with("http").then(|| url.path()), url.query(), url.password()])
        .flatten();
    let parts = secret.lines().map(str::trim).chain(of_address).filter(|part| part.len() >= SHORTEST_PART);
    whole.into_iter().chain(parts.map(String::from)).collect()
}
