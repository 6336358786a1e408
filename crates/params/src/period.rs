//! The periods that `wait_for` can ask about, as intervals around a logical time.

use jiff::civil::{Date, Weekday};
use jiff::{SignedDuration, Span, ZonedDateTime};
use sousa_model::{Time, nearest};

const MOST_STEPS: i32 = 1000;
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const NAMED: [(&str, Period); 12] = [
    ("today", Period::Days(0)),
    ("yesterday", Period::Days(1)),
    ("current_hour", Period::Hours(0)),
    ("last_24_hours", Period::OneToOne),
    ("this_week", Period::ThisWeek),
    ("last_week", Period::LastWeek),
    ("this_month", Period::ThisMonth),
    ("last_month", Period::LastMonth),
    ("this_month_begin", Period::MonthEdge { back: 0, is_end: false }),
    ("this_month_end", Period::MonthEdge { back: 0, is_end: true }),
    ("last_month_begin", Period::MonthEdge { back: 1, is_end: false }),
    ("last_month_end", Period::MonthEdge { back: 1, is_end: true }),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// Each of this many hours before the present one or, with 0, that hour itself.
    Hours(i32),
    /// Each hour from 01:00 yesterday to 01:00 today, which is what DolphinScheduler means by the last 24.
    OneToOne,
    /// Each of this many days before today or, with 0, today.
    Days(i32),
    ThisWeek,
    LastWeek,
    OfLastWeek(Weekday),
    ThisMonth,
    LastMonth,
    MonthEdge {
        back: i32,
        is_end: bool,
    },
}

impl Period {
    /// Reads `last_week`, `last week` and DolphinScheduler's `lastWeek` alike.
    pub fn parse(text: &str) -> Result<Period, String> {
        let plain = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
        let name = plain(text);
        let counted = || {
            let rest = name.strip_prefix("last")?;
            if let Some(at) = WEEKDAYS.iter().position(|weekday| *weekday == rest) {
                return Weekday::from_monday_zero_offset(at as i8).ok().map(Period::OfLastWeek);
            }
            let (digits, unit) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            let count = if digits.is_empty() {
                1
            } else {
                digits.parse().ok().filter(|count| (1..=MOST_STEPS).contains(count))?
            };
            match unit.trim_end_matches('s') {
                "hour" => Some(Period::Hours(count)),
                "day" => Some(Period::Days(count)),
                _ => None,
            }
        };
        NAMED.iter().find(|(own, _)| plain(own) == name).map(|(_, period)| *period).or_else(counted).ok_or_else(|| {
            let names = NAMED.iter().map(|(own, _)| own.to_string()).chain(WEEKDAYS.map(|weekday| format!("last_{weekday}")));
            match nearest(text, names) {
                Some(near) => format!("there is no period `{text}`; did you mean `{near}`?"),
                None => format!(
                    "there is no period `{text}`; write one such as today, yesterday, last_3_days (up to {MOST_STEPS}), \
                     last_2_hours, last_week, last_tuesday or last_month_end"
                ),
            }
        })
    }

    /// Its intervals lie no further before and after the logical time than these.
    pub fn reach(self) -> (std::time::Duration, std::time::Duration) {
        // A day may have 25 hours.
        let days = |count: i32| count * 24 + 2;
        let (back, ahead) = match self {
            Period::Hours(count) => (count + 1, i32::from(count == 0)),
            Period::Days(0) => (days(1), days(1)),
            Period::Days(count) => (days(count + 1), 0),
            Period::OneToOne => (days(2), 2),
            Period::ThisWeek => (days(7), days(1)),
            Period::LastWeek | Period::OfLastWeek(_) => (days(14), 0),
            Period::ThisMonth | Period::LastMonth | Period::MonthEdge { .. } => (days(62), days(31)),
        };
        (std::time::Duration::from_hours(back as u64), std::time::Duration::from_hours(ahead as u64))
    }

    /// The intervals, oldest first, in each of which a run is needed. An interval's end is not part of it.
    pub fn intervals(self, logical: &ZonedDateTime) -> Result<Vec<(Time, Time)>, jiff::Error> {
        let (today, zone) = (logical.date(), logical.time_zone());
        let plus = |date: Date, days: i32| date.checked_add(Span::new().days(days));
        let monday = plus(today, -i32::from(today.weekday().to_monday_zero_offset()))?;
        let month = |back: i32| today.first_of_month().checked_sub(Span::new().months(back));
        let hours = |first: Time, count: i64| {
            let hour = |at: i64| Time(first.0 + at * 3_600_000_000);
            Ok((0..count).map(|at| (hour(at), hour(at + 1))).collect())
        };
        let (first, last) = match self {
            // Elapsed hours, so that none is doubled or missing when the clocks change.
            Period::Hours(count) => {
                let into_hour = logical.time().duration_since(jiff::civil::time(logical.hour(), 0, 0, 0));
                let first = logical.timestamp().checked_sub(into_hour + SignedDuration::from_hours(count.into()))?;
                return hours(first.into(), count.max(1).into());
            }
            Period::OneToOne => {
                let (start, end) =
                    (zone.to_timestamp(plus(today, -1)?.at(1, 0, 0, 0))?, zone.to_timestamp(today.at(1, 0, 0, 0))?);
                return hours(start.into(), end.duration_since(start).as_hours());
            }
            Period::Days(0) => (today, today),
            Period::Days(count) => (plus(today, -count)?, plus(today, -1)?),
            Period::ThisWeek => (monday, today),
            Period::LastWeek => (plus(monday, -7)?, plus(monday, -1)?),
            Period::OfLastWeek(weekday) => {
                plus(monday, i32::from(weekday.to_monday_zero_offset()) - 7).map(|day| (day, day))?
            }
            Period::ThisMonth => (month(0)?, today),
            Period::LastMonth => (month(1)?, month(1)?.last_of_month()),
            Period::MonthEdge { back, is_end } => {
                month(back).map(|first| if is_end { first.last_of_month() } else { first }).map(|day| (day, day))?
            }
        };
        let midnight = |date: Date| zone.to_timestamp(date.into()).map(Time::from);
        let days = first.series(Span::new().days(1)).take_while(|&day| day <= last);
        days.map(|day| Ok((midnight(day)?, midnight(day.tomorrow()?)?))).collect()
    }
}
