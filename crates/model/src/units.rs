//! Durations and sizes as people type and read them.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};

/// Reads `90s`, `1h30m`, `2 days` and the like. The error says what to write instead.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number > 0.0) {
        return Err(format!("the duration `{text}` has no unit; write {text}s, {text}m or {text}h"));
    }
    let unreadable =
        || format!("`{text}` is not a duration; write a number and a unit, such as 500ms, 30s, 1h30m or 2d");
    let span: Span = text.to_lowercase().parse().map_err(|_| unreadable())?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| unreadable())?;
    duration.try_into().map_err(|_| unreadable())
}

/// Shows a duration to about three digits, in a form that [`parse_duration`] reads.
pub fn duration(duration: Duration) -> String {
    let pair = |big: u64, big_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{big}{big_unit}"),
        _ => format!("{big}{big_unit}{small}{small_unit}"),
    };
    let seconds = duration.as_secs();
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{}s", (duration.as_millis() / 100) as f64 / 10.0),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86400 => pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => pair(seconds / 86400, "d", seconds / 3600 % 24, "h"),
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err(format!("`{text}` is not a size; write a number and a unit, such as 512KiB or 64MiB")),
    }
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_the_usual_spellings() {
        for (text, millis) in [
            ("500ms", 500),
            ("1.5s", 1500),
            ("30m", 1_800_000),
            ("30M", 1_800_000),
            ("30 min", 1_800_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("PT1H", 3_600_000),
            ("2 days", 172_800_000),
            ("0", 0),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_fixed_positive_unit() {
        assert!(parse_duration("30").unwrap_err().contains("write 30s, 30m or 30h"));
        for text in ["-5m", "soon", "", "1 month", "nan"] {
            assert!(parse_duration(text).unwrap_err().contains("is not a duration"), "{text}");
        }
    }

    #[test]
    fn shown_values_can_be_typed_back() {
        for text in ["20ms", "1.5s", "30s", "2m5s", "1h", "3d4h"] {
            assert_eq!(duration(parse_duration(text).unwrap()), text);
        }
        assert_eq!(size(parse_size("64Mi").unwrap()), "64 MiB");
        assert_eq!(parse_size("64 MiB"), Ok(64 << 20));
    }
}
