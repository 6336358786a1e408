//! The `$[…]` grammar: a date pattern, with an offset or inside a function.

mod arithmetic;
mod pattern;

use jiff::civil::{DateTime, Weekday};
use jiff::{SignedDuration, Span, ZonedDateTime};
use sousa_model::nearest;

use crate::{Error, ErrorKind, Result};
use pattern::Pattern;

const FUNCTIONS: [&str; 13] = [
    "add_months",
    "month_begin",
    "month_end",
    "week_begin",
    "week_end",
    "this_day",
    "last_day",
    "month_first_day",
    "month_last_day",
    "week_first_day",
    "week_last_day",
    "year_week",
    "timestamp",
];

/// What is wrong, and how to put it right.
type Fault = (String, String);

fn fault(what: impl Into<String>, fix: impl Into<String>) -> Fault {
    (what.into(), fix.into())
}

impl From<jiff::Error> for OutOfRange {
    fn from(_: jiff::Error) -> OutOfRange {
        OutOfRange
    }
}

struct OutOfRange;

impl From<OutOfRange> for Fault {
    fn from(_: OutOfRange) -> Fault {
        fault("it leaves the calendar", "use a smaller offset")
    }
}

/// The value of `$[body]` at `base`, or nothing if it is not a time expression: shell arithmetic and JSON
/// paths are written the same way, and are left alone.
pub fn evaluate(body: &str, base: &ZonedDateTime, written: &str, doubts: &mut Vec<Error>) -> Result<Option<String>> {
    let mut reader = Reader { base, doubts: Vec::new() };
    let value = reader.value(body).map_err(|(what, fix)| {
        Error::new(ErrorKind::Malformed, written, format!("the time expression `{written}` is malformed: {what}"), fix)
    })?;
    for (what, fix) in reader.doubts {
        doubts.push(Error::new(ErrorKind::Doubtful, written, format!("in `{written}`, {what}"), fix));
    }
    Ok(value.map(|(_, text)| text))
}

struct Reader<'a> {
    base: &'a ZonedDateTime,
    doubts: Vec<Fault>,
}

/// The time that an expression arrives at, and how it prints.
type Printed = (ZonedDateTime, String);

impl Reader<'_> {
    fn value(&mut self, body: &str) -> std::result::Result<Option<Printed>, Fault> {
        let Some((name, rest)) = body.trim().split_once('(') else { return self.shifted(body) };
        let name = name.trim_end();
        match nearest(name, FUNCTIONS) {
            Some(known) if known == name => match rest.strip_suffix(')') {
                Some(arguments) => self.call(name, arguments).map(Some),
                None => Err(fault(format!("`{name}(…)` must end with `)`"), "a function takes no offset after it")),
            },
            Some(known) if rest.contains("yy") || rest.contains("MM") => {
                Err(fault(format!("there is no function `{name}`"), format!("did you mean `{known}`?")))
            }
            _ => self.shifted(body),
        }
    }

    /// `P`, `P+E` or `P-E`.
    fn shifted(&mut self, body: &str) -> std::result::Result<Option<Printed>, Fault> {
        let is_outside = |&at: &usize| body[..at].matches('(').count() == body[..at].matches(')').count();
        let last = |sign: char| body.rmatch_indices(sign).map(|(at, _)| at).find(is_outside);
        let sign = last('+').or_else(|| last('-'));
        let sign = sign.filter(|&at| body[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
        // A sign between quotes is part of the pattern's literal text.
        let sign = sign.filter(|&at| body[..at].matches('\'').count().is_multiple_of(2));
        let (text, offset) = sign.map_or((body, ""), |at| body.split_at(at));
        if let Some(letter) = pattern::foreign(text, pattern::NOT_IN_TIMES).or(pattern::foreign(offset, "")) {
            if body.contains("yyyy") || body.contains("HH") {
                let what = format!("`{letter}` has no meaning in a date pattern, so the text is left as it is");
                self.doubts.push(fault(what, "put fixed letters in single quotes, and write offsets as numbers"));
            }
            return Ok(None);
        }
        if !pattern::has_field(text) {
            return Ok(None);
        }
        let pattern = self.pattern(text)?;
        let time = if offset.is_empty() { self.base.clone() } else { self.shift(text, offset)? };
        let printed = pattern.format(time.datetime());
        Ok(Some((time, printed)))
    }

    fn shift(&mut self, pattern: &str, offset: &str) -> std::result::Result<ZonedDateTime, Fault> {
        let (sign, amount) = (if offset.starts_with('-') { -1 } else { 1 }, &offset[1..]);
        let unreadable = |what: String| {
            let fix = "count days in whole numbers: -1 is yesterday, +7*2 two weeks on, -3/24 three hours back; \
                       put fixed text in single quotes";
            fault(format!("in the offset `{offset}`, {what}"), fix)
        };
        if pattern.ends_with("y-MM") && sign < 0 && amount.len() == 2 {
            let fix = format!("for that day of the month, write yyyy-MM-'{amount}'");
            self.doubts.push(fault(format!("`{offset}` counts days back, and is not printed"), fix));
        } else if pattern.len() == 1 && pattern.chars().all(|c| c.is_ascii_lowercase()) {
            self.doubts.push(fault(format!("`{pattern}` is read as a date pattern"), "for arithmetic, write $((…))"));
        }
        let Some((days, divisors)) = amount.split_once('/') else {
            // Calendar days, so that a change of the clocks neither skips nor repeats a date.
            let days = arithmetic::evaluate(amount).map_err(unreadable)?;
            return Ok(add_days(self.base, days.saturating_mul(sign))?);
        };
        if divisors.replace(' ', "").ends_with("60/60") {
            self.doubts.push(fault("seconds are lost", "an offset is a whole number of minutes"));
        }
        let minutes = arithmetic::evaluate(&format!("1440*({days})/{divisors}")).map_err(unreadable)?;
        let elapsed = SignedDuration::from_secs(minutes.saturating_mul(60 * sign));
        Ok(self.base.checked_add(elapsed).map_err(OutOfRange::from)?)
    }

    fn call(&mut self, name: &str, arguments: &str) -> std::result::Result<Printed, Fault> {
        if name == "timestamp" {
            return self.timestamp(arguments);
        }
        let takes_number = !matches!(name, "this_day" | "last_day");
        let (text, number) = match arguments.rsplit_once(',').filter(|_| takes_number) {
            Some((text, number)) => {
                let unreadable =
                    |what| fault(format!("in `{}`, {what}", number.trim()), "write a whole number or a sum");
                (text, Some(arithmetic::evaluate(number).map_err(unreadable)?))
            }
            None => (arguments, None),
        };
        if name == "year_week" {
            return self.year_week(text, number.unwrap_or(1));
        }
        if number.is_none() && takes_number && !name.ends_with("_day") {
            return Err(fault(format!("`{name}` needs a number too"), format!("write {name}({arguments},0)")));
        }
        let pattern = self.pattern(text.trim())?;
        let time = moved(name, self.base, number.unwrap_or(0))?;
        let printed = pattern.format(time.datetime());
        Ok((time, printed))
    }

    fn year_week(&self, pattern: &str, first_day: i64) -> std::result::Result<Printed, Fault> {
        let first_day = i8::try_from(first_day).ok().and_then(|day| Weekday::from_monday_one_offset(day).ok());
        let first_day = first_day.ok_or(fault("weeks start on no such day", "use 1 for Monday to 7 for Sunday"))?;
        let (year, week) = pattern::week(self.base.date(), first_day, 4);
        Ok((self.base.clone(), format!("{year}{}{week:02}", if pattern.contains('-') { "-" } else { "" })))
    }

    fn timestamp(&mut self, inner: &str) -> std::result::Result<Printed, Fault> {
        let wrong = || fault("`timestamp` needs a whole date and time", "write timestamp(yyyyMMddHHmmss)");
        let (time, text) = self.value(inner.trim())?.filter(|(_, text)| text.len() == 14).ok_or_else(wrong)?;
        let local = DateTime::strptime("%Y%m%d%H%M%S", &text).map_err(|_| wrong())?;
        // Starting from `time` keeps its offset, which tells the two halves of a repeated hour apart.
        let exact = time.with().date(local.date()).time(local.time()).build().map_err(OutOfRange::from)?;
        let seconds = exact.timestamp().as_second().to_string();
        Ok((exact, seconds))
    }

    fn pattern<'p>(&mut self, text: &'p str) -> std::result::Result<Pattern<'p>, Fault> {
        let pattern = Pattern::parse(text)?;
        self.doubts.extend(pattern.doubts());
        Ok(pattern)
    }
}

fn moved(function: &str, base: &ZonedDateTime, n: i64) -> std::result::Result<ZonedDateTime, OutOfRange> {
    let today = base.date();
    let months = || Ok::<_, OutOfRange>(today.checked_add(Span::new().try_months(n)?)?);
    let to_monday = -i64::from(today.weekday().to_monday_zero_offset());
    let to = |date: jiff::civil::Date| date.duration_since(today).as_hours() / 24;
    let days = match function {
        "add_months" => to(months()?),
        "month_first_day" => to(months()?.first_of_month()),
        "month_last_day" => to(months()?.last_of_month()),
        "month_begin" => to(today.first_of_month()).saturating_add(n),
        "month_end" => to(today.last_of_month()).saturating_add(n),
        "week_begin" => to_monday.saturating_add(n),
        "week_end" => (to_monday + 6).saturating_add(n),
        "week_first_day" => to_monday.saturating_add(n.saturating_mul(7)),
        "week_last_day" => (to_monday + 6).saturating_add(n.saturating_mul(7)),
        "last_day" => -1,
        _ => 0,
    };
    add_days(base, days)
}

fn add_days(base: &ZonedDateTime, days: i64) -> std::result::Result<ZonedDateTime, OutOfRange> {
    Ok(base.checked_add(Span::new().try_days(days)?)?)
}
