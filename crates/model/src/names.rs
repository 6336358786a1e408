//! Small helpers for names in messages.

use std::borrow::Cow;

/// The candidate that `typed` was most likely meant to be, if any is close.
pub fn nearest<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let typed = typed.to_lowercase();
    let length = typed.chars().count();
    let allowed = (length / 3).max(1);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let other = candidate.chars().count();
        let extends = length.min(other) >= 3 && (candidate.starts_with(&typed) || typed.starts_with(&candidate));
        // The lengths bound the distance, and keep its quadratic cost away from long text.
        let edits =
            (length.abs_diff(other) <= allowed && length <= 256).then(|| strsim::osa_distance(&typed, &candidate));
        edits.filter(|&edits| edits <= allowed && edits < length).or(extends.then_some(allowed + 1))
    };
    let scored = candidates.into_iter().filter_map(|candidate| Some((distance(candidate.as_ref())?, candidate)));
    scored.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

/// Checks the name of a parameter or an output.
pub fn check_param_name(name: &str) -> Result<(), String> {
    if let Some(secret) = name.strip_prefix(SECRET_PREFIX) {
        return Err(format!(
            "`{}` names a secret, and would be stored; set {} instead",
            shorten(name),
            secret_variable(secret)
        ));
    }
    let starts_well = name.starts_with(|c: char| c.is_alphabetic() || c == '_');
    if starts_well && name.len() <= 200 && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
        return Ok(());
    }
    Err(format!(
        "`{}` is not a parameter name; start with a letter and use up to 200 letters, digits, `_`, `.` and `-`",
        shorten(name)
    ))
}

/// Checks the name of a user, a project, a pool and the like.
pub fn check_name(name: &str) -> Result<(), String> {
    if name.starts_with(char::is_alphanumeric)
        && name.len() <= 100
        && name.chars().all(|c| c.is_alphanumeric() || "_.-@".contains(c))
    {
        return Ok(());
    }
    Err(format!(
        "`{}` cannot be a name; start with a letter or a digit, and use up to 100 bytes of those, `_`, \
            `.`, `-` and `@`",
        shorten(name)
    ))
}

/// What the name in `${secret.<name>}` starts with.
pub const SECRET_PREFIX: &str = "secret.";
/// What the names of the environment variables that hold secrets start with.
pub const SECRET_VARIABLES: &str = "SOUSA_SECRET_";

/// The environment variable for `${secret.<name>}`.
pub fn secret_variable(name: &str) -> String {
    format!("{SECRET_VARIABLES}{}", name.to_uppercase().replace(['.', '-'], "_"))
}

/// Users' text as it fits in a message: one line of at most 60 characters.
pub fn shorten(text: &str) -> Cow<'_, str> {
    let end = text.char_indices().enumerate().find(|(count, (_, c))| *count == 60 || c.is_control());
    match end {
        Some((_, (at, _))) => format!("{}…", &text[..at]).into(),
        None => text.into(),
    }
}

/// `a, b, c and 4 more`.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(5).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// `1 task`, `2 tasks`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_close_names() {
        let keys = ["retries", "retry_interval", "after", "timeout", "抽取订单"];
        assert_eq!(nearest("retrys", keys), Some("retries"));
        assert_eq!(nearest("AFTER", keys), Some("after"));
        assert_eq!(nearest("timeout_seconds", keys), Some("timeout"));
        assert_eq!(nearest("抽取定单", keys), Some("抽取订单"));
        assert_eq!(nearest("image", keys), None);
    }
}
