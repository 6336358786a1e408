//! One field of a cron expression: a list of values, ranges and steps.

pub struct Field {
    name: &'static str,
    pub first: i16,
    last: i16,
    /// Names for the values from the first on.
    names: &'static [&'static str],
}

const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

pub const SECOND: Field = Field { name: "second", first: 0, last: 59, names: &[] };
pub const MINUTE: Field = Field { name: "minute", first: 0, last: 59, names: &[] };
pub const HOUR: Field = Field { name: "hour", first: 0, last: 23, names: &[] };
pub const DAY: Field = Field { name: "day of the month", first: 1, last: 31, names: &[] };
pub const MONTH: Field = Field { name: "month", first: 1, last: 12, names: &MONTHS };
pub const QUARTZ_WEEKDAY: Field = Field { name: "weekday", first: 1, last: 7, names: &WEEKDAYS };
/// Both 0 and 7 are Sunday.
pub const UNIX_WEEKDAY: Field = Field { name: "weekday", first: 0, last: 7, names: &WEEKDAYS };
pub const YEAR: Field = Field { name: "year", first: 1970, last: 2199, names: &[] };

impl Field {
    pub fn values(&self, text: &str) -> Result<Vec<i16>, String> {
        let mut values = Vec::new();
        for part in text.split(',') {
            let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
            let (from, to) = match range.split_once('-') {
                _ if range == "*" || range.is_empty() && step.is_some() => (self.first, self.last),
                Some((from, to)) => (self.value(from)?, self.value(to)?),
                None => self.value(range).map(|from| (from, if step.is_some() { self.last } else { from }))?,
            };
            if from > to && self.first == YEAR.first {
                return Err(format!("the years `{range}` run backwards; swap them"));
            }
            let step =
                step.map_or(Some(1), |step| step.parse().ok().filter(|step| (1..=self.last as usize).contains(step)));
            let step = step.ok_or_else(|| {
                format!(
                    "the step in `{part}` does not fit the {}, where it starts anew; use 1 to {}",
                    self.name, self.last
                )
            })?;
            // A range that wraps must not count Sunday twice.
            let period = if self.names.is_empty() { self.last - self.first + 1 } else { self.names.len() as i16 };
            let wrap = |value: i16| if from > to { (value - self.first) % period + self.first } else { value };
            values.extend((from..=if from > to { to + period } else { to }).step_by(step).map(wrap));
        }
        values.sort_unstable();
        values.dedup();
        Ok(values)
    }

    pub fn value(&self, text: &str) -> Result<i16, String> {
        let named = self.names.iter().position(|name| *name == text).map(|at| at as i16 + self.first);
        named.or(text.parse().ok()).filter(|value| (self.first..=self.last).contains(value)).ok_or_else(|| {
            let names = self
                .names
                .first()
                .zip(self.names.last())
                .map_or(String::new(), |(first, last)| format!(", or {first} to {last}"));
            format!(
                "`{}` is no {}; write {} to {}{names}",
                sousa_model::shorten(text),
                self.name,
                self.first,
                self.last
            )
        })
    }
}
