//! Cron expressions: Quartz's, with six or seven fields, and Unix's, with five.

mod field;

use jiff::civil::{Date, DateTime, Time as Clock, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use sousa_model::Time;

use field::{DAY, Field, HOUR, MINUTE, MONTH, QUARTZ_WEEKDAY, SECOND, UNIX_WEEKDAY, YEAR};

const SHORTHANDS: [(&str, &str); 7] = [
    ("@YEARLY", "0 0 1 1 *"),
    ("@ANNUALLY", "0 0 1 1 *"),
    ("@MONTHLY", "0 0 1 * *"),
    ("@WEEKLY", "0 0 * * 0"),
    ("@DAILY", "0 0 * * *"),
    ("@MIDNIGHT", "0 0 * * *"),
    ("@HOURLY", "0 * * * *"),
];

/// Each list is in order.
#[derive(Clone, Debug)]
pub struct Cron {
    seconds: Vec<i16>,
    minutes: Vec<i16>,
    hours: Vec<i16>,
    days: Days,
    months: Vec<i16>,
    years: Vec<i16>,
}

/// Weekdays count from 0 for Sunday.
#[derive(Clone, Debug)]
enum Days {
    /// Both must hold or, as in Unix cron with both fields restricted, either.
    Listed { days: Vec<i16>, weekdays: Vec<i16>, either: bool },
    /// `15W`, `L`, `L-3`, `L-3W`. A day of 0 or less counts back from the month's last.
    Single { day: i16, nearest_weekday: bool },
    /// `6#3`, and with -1 `6L`.
    Nth { weekday: i16, nth: i8 },
}

impl Cron {
    /// The error is written as `what is wrong; how to fix it`.
    pub fn parse(text: &str) -> Result<Cron, String> {
        let upper = text.trim().to_uppercase();
        let long = SHORTHANDS.iter().find(|(short, _)| *short == upper).map_or(&*upper, |(_, long)| long);
        let (second, minute, hour, days, month, year) = match long.split_whitespace().collect::<Vec<_>>()[..] {
            [minute, hour, day, month, weekday] => ("0", minute, hour, unix_days(day, weekday)?, month, "*"),
            [second, minute, hour, day, month, weekday] => {
                (second, minute, hour, quartz_days(day, weekday)?, month, "*")
            }
            [second, minute, hour, day, month, weekday, year] => {
                (second, minute, hour, quartz_days(day, weekday)?, month, year)
            }
            ref fields => {
                return Err(format!(
                    "the cron expression has {}; write five (minute hour day month weekday), or six or seven \
                     (second minute hour day month weekday year)",
                    sousa_model::counted(fields.len(), "field")
                ));
            }
        };
        Ok(Cron {
            seconds: SECOND.values(second)?,
            minutes: MINUTE.values(minute)?,
            hours: HOUR.values(hour)?,
            days,
            months: MONTH.values(month)?,
            years: YEAR.values(year)?,
        })
    }

    /// The first fire after `time`, if there is one.
    ///
    /// When the clocks change, a schedule that fires in every hour keeps its pace. Any other fires once for a time
    /// that comes twice, at the first, and once for those that are left out, at the change.
    pub fn next(&self, time: Time, zone: &TimeZone) -> Option<Time> {
        let keeps_pace = self.hours.len() == 24;
        let mut from = Timestamp::from_second(time.0.div_euclid(1_000_000) + 1).ok()?;
        loop {
            let (offset, just_after) = (zone.to_offset(from), from.checked_add(SignedDuration::from_secs(1)).ok()?);
            let mut earliest = offset.to_datetime(from);
            if let Some(change) =
                zone.preceding(just_after).next().map(|change| change.timestamp()).filter(|_| !keeps_pace)
            {
                // What the clock would have shown at the change, had it not been moved.
                let unmoved = zone.to_offset(change - SignedDuration::from_secs(1)).to_datetime(change);
                if change == from && self.next_local(unmoved).is_some_and(|local| local < earliest) {
                    return Some(from.into());
                }
                earliest = earliest.max(unmoved);
            }
            let fire = self.next_local(earliest).and_then(|local| offset.to_timestamp(local).ok());
            match zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if fire.is_some_and(|fire| fire >= change) => from = change,
                _ => return fire.map(Time::from),
            }
        }
    }

    /// The first wall-clock time that matches, from `earliest` on.
    fn next_local(&self, earliest: DateTime) -> Option<DateTime> {
        let years = &self.years[self.years.partition_point(|&year| year < earliest.year())..];
        let months = years.iter().flat_map(|&year| self.months.iter().map(move |&month| (year, month as i8)));
        let firsts = months
            .filter(|&month| month >= (earliest.year(), earliest.month()))
            .filter_map(|(year, month)| Date::new(year, month, 1).ok());
        let dates = firsts
            .flat_map(|first| (1..=first.days_in_month()).filter_map(move |day| first.with().day(day).build().ok()));
        let mut dates = dates.filter(|&date| date >= earliest.date() && self.days.include(date));
        dates.find_map(|date| {
            Some(date.to_datetime(self.next_clock(if date == earliest.date() {
                earliest.time()
            } else {
                Clock::MIN
            })?))
        })
    }

    fn next_clock(&self, earliest: Clock) -> Option<Clock> {
        let from = (i16::from(earliest.hour()), i16::from(earliest.minute()), i16::from(earliest.second()));
        let minutes = self
            .hours
            .iter()
            .filter(|&&hour| hour >= from.0)
            .flat_map(|&hour| self.minutes.iter().map(move |&minute| (hour, minute)));
        let minutes = minutes.filter(|&minute| minute >= (from.0, from.1));
        let (hour, minute, second) = minutes
            .flat_map(|(hour, minute)| self.seconds.iter().map(move |&second| (hour, minute, second)))
            .find(|&clock| clock >= from)?;
        Clock::new(hour as i8, minute as i8, second as i8, 0).ok()
    }
}

impl Days {
    fn include(&self, date: Date) -> bool {
        let (today, weekday, last) =
            (i16::from(date.day()), i16::from(date.weekday().to_sunday_zero_offset()), i16::from(date.days_in_month()));
        match *self {
            Days::Listed { ref days, ref weekdays, either: true } => {
                days.contains(&today) || weekdays.contains(&weekday)
            }
            Days::Listed { ref days, ref weekdays, either: false } => {
                days.contains(&today) && weekdays.contains(&weekday)
            }
            Days::Nth { weekday: wanted, nth } => {
                weekday == wanted && if nth < 0 { today + 7 > last } else { (today + 6) / 7 == i16::from(nth) }
            }
            Days::Single { day, nearest_weekday } => {
                let day = if day > 0 { day } else { last + day };
                // The nearest weekday never lies in another month.
                let shift = match date.with().day(day as i8).build().map(|named| named.weekday()) {
                    Err(_) => return false,
                    Ok(Weekday::Saturday) if nearest_weekday => {
                        if day == 1 {
                            2
                        } else {
                            -1
                        }
                    }
                    Ok(Weekday::Sunday) if nearest_weekday => {
                        if day == last {
                            -2
                        } else {
                            1
                        }
                    }
                    Ok(_) => 0,
                };
                today == day + shift
            }
        }
    }
}

fn listed(day: &str, weekday: &str, numbering: &Field, either: bool) -> Result<Days, String> {
    let weekdays = numbering.values(weekday)?.into_iter().map(|weekday| (weekday - numbering.first) % 7).collect();
    Ok(Days::Listed { days: DAY.values(day)?, weekdays, either })
}

fn unix_days(day: &str, weekday: &str) -> Result<Days, String> {
    if [day, weekday].contains(&"?") {
        return Err(
            "five fields are Unix cron, which has no `?`; for Quartz, start with the second, as in `0 0 2 * * ?`"
                .into(),
        );
    }
    listed(day, weekday, &UNIX_WEEKDAY, !day.starts_with('*') && !weekday.starts_with('*'))
}

fn quartz_days(day: &str, weekday: &str) -> Result<Days, String> {
    match (day, weekday) {
        ("?", "?") => Err("both day fields are `?`; make one of them `*`".into()),
        ("?", "L") => listed("*", "SAT", &QUARTZ_WEEKDAY, false),
        ("?", _) => {
            let nth = |name: &str, nth: i8| Ok(Days::Nth { weekday: QUARTZ_WEEKDAY.value(name)? - 1, nth });
            match (weekday.split_once('#'), weekday.strip_suffix('L')) {
                (Some((name, count)), _) => match count.parse() {
                    Ok(count @ 1..=5) => nth(name, count),
                    _ => Err(format!(
                        "`{weekday}` names no day of a month; write one weekday, `#` and 1 to 5, as in FRI#3"
                    )),
                },
                (None, Some(name)) => nth(name, -1),
                (None, None) => listed("*", weekday, &QUARTZ_WEEKDAY, false),
            }
        }
        (_, "?") if day.contains(['L', 'W']) => {
            let (named, nearest_weekday) = day.strip_suffix('W').map_or((day, false), |named| (named, true));
            let day = match named.strip_prefix('L') {
                Some("") => 0,
                Some(back) => back
                    .parse()
                    .ok()
                    .filter(|back| (-30..=0).contains(back))
                    .ok_or_else(|| format!("`{day}` names no day of a month; write L alone, or L-1 to L-30"))?,
                None => DAY.value(named)?,
            };
            Ok(Days::Single { day, nearest_weekday })
        }
        (_, "?") | ("*", "*") => listed(day, "*", &QUARTZ_WEEKDAY, false),
        _ => {
            Err("in Quartz cron one of the two day fields must be `?`; keep either the day of the month or the weekday"
                .into())
        }
    }
}
