use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// A mistake in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub severity: Severity,
    pub file: String,
    /// Both count from 1, the column in characters.
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub fix: String,
    /// The line, or a part of a long one.
    pub excerpt: String,
    /// The bytes of the excerpt that are at fault, as `start` and `end`.
    #[schema(value_type = Object)]
    pub span: Range<usize>,
}

impl Problem {
    /// An error about a file as a whole, from a sentence written as `what is wrong; how to fix it`.
    pub fn of_file(path: &str, sentence: &str) -> Problem {
        let (message, fix) = sentence.rsplit_once("; ").unwrap_or((sentence, "mend the file"));
        Problem {
            severity: Severity::Error,
            file: path.into(),
            line: 1,
            column: 1,
            message: message.into(),
            fix: fix.into(),
            excerpt: String::new(),
            span: 0..0,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
