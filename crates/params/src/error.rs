use crate::Origin;

pub type Result<T> = std::result::Result<T, Error>;

/// A mistake in some text, or a doubt about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {fix}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub fix: String,
    /// The characters at fault, so that a caller can point at them.
    pub fragment: String,
    /// The parameter whose value holds them, if not the text that was being expanded.
    pub within: Option<(Origin, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Wrong whatever values it is given.
    Malformed,
    TooLarge,
    /// A name with no value, as far as this scope knows.
    Unknown,
    /// A name with no value, in a place where it then stays as it is written.
    Unexpanded,
    /// This value cannot go in this place; another might.
    Refused,
    /// This secret cannot be had here. The message names it and quotes no value.
    NoSecret,
    /// Valid, and probably not what was meant.
    Doubtful,
}

impl Error {
    pub fn new(kind: ErrorKind, fragment: &str, message: impl Into<String>, fix: impl Into<String>) -> Error {
        Error { kind, message: message.into(), fix: fix.into(), fragment: fragment.to_owned(), within: None }
    }
}
