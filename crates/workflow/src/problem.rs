//! Mistakes in a file, each with its place and a fix.

use std::ops::Range;

use sousa_model::{Problem, Severity};

/// No one reads more, and finding the nearest name for each of thousands would be slow.
const MAX_PROBLEMS: usize = 100;
/// How much of a long line is kept on each side of a mistake.
const CONTEXT: usize = 200;

/// Collects the problems of one file.
pub struct Problems<'a> {
    path: &'a str,
    pub text: &'a str,
    found: Vec<Problem>,
    errors: usize,
}

impl<'a> Problems<'a> {
    pub fn new(path: &'a str, text: &'a str) -> Problems<'a> {
        Problems { path, text, found: Vec::new(), errors: 0 }
    }

    pub fn error(&mut self, span: &Range<usize>, message: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Error, span, message.into(), fix.into());
    }

    /// Takes an error written as `what is wrong; how to fix it`.
    pub fn sentence(&mut self, span: &Range<usize>, sentence: &str) {
        self.say(Severity::Error, span, sentence);
    }

    pub fn say(&mut self, severity: Severity, span: &Range<usize>, sentence: &str) {
        let (message, fix) = sentence.rsplit_once("; ").unwrap_or((sentence, "`sousa schema` describes every key"));
        self.add(severity, span, message.into(), fix.into());
    }

    pub fn add(&mut self, severity: Severity, span: &Range<usize>, message: String, fix: String) {
        let same_kind = if severity == Severity::Error { self.errors } else { self.found.len() - self.errors };
        if same_kind == MAX_PROBLEMS {
            return;
        }
        let text = self.text;
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |at| start + at);
        let from = text.ceil_char_boundary(line_start.max(start.saturating_sub(CONTEXT)));
        let to = text.floor_char_boundary(line_end.min(start + CONTEXT));
        let end = text.floor_char_boundary(span.end.clamp(start, to));
        let problem = Problem {
            severity,
            file: self.path.to_owned(),
            line: text[..start].matches('\n').count() + 1,
            column: text[line_start..start].chars().count() + 1,
            message,
            fix,
            excerpt: text[from..to].to_owned(),
            span: start - from..end - from,
        };
        // An alias or a shared parameter brings the same mistake back.
        if !self.found.contains(&problem) {
            self.errors += usize::from(severity == Severity::Error);
            self.found.push(problem);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn is_full(&self) -> bool {
        self.errors == MAX_PROBLEMS
    }

    pub fn finish(mut self) -> Vec<Problem> {
        self.found.sort_by_key(|problem| (problem.line, problem.column));
        self.found
    }
}
