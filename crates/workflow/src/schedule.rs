//! When a workflow is due, and by when it must be done.

use std::time::Duration;

use jiff::tz::TimeZone;
use schemars::{JsonSchema, json_schema};
use serde::Deserialize;
use sousa_model::{Calendar, Time, shorten, units};
use sousa_params::moment;

use crate::fields::{Text, schema};
use crate::file::Zone;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Quartz, or five-field Unix cron.
    cron: Cron,
    /// The same as `timezone` on the workflow.
    pub(crate) timezone: Option<Zone>,
    /// It fires from this date or time on.
    start: Option<Bound>,
    /// It fires up to this time, or to the end of this date.
    end: Option<Bound>,
    /// What becomes of fires that the server was down for.
    missed: Option<Missed>,
    /// It fires only on the working days of this business calendar.
    calendar: Option<Text>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Cron(String, sousa_params::Cron);

schema!(Cron, |generator| generator.subschema_for::<String>());

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Cron, String> {
        sousa_params::Cron::parse(&text).map(|cron| Cron(text, cron))
    }
}

impl From<Cron> for Schedule {
    fn from(cron: Cron) -> Schedule {
        Schedule { cron, timezone: None, start: None, end: None, missed: None, calendar: None }
    }
}

/// Kept as text, since the zone may be the server's.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Bound(String);

schema!(Bound, |_| json_schema!({"type": ["string", "integer"], "examples": ["2024-03-01"]}));

impl TryFrom<String> for Bound {
    type Error = String;

    fn try_from(text: String) -> Result<Bound, String> {
        moment::parse(&text, &TimeZone::UTC).map(|_| Bound(text))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    Skip,
    /// The latest of them runs.
    #[default]
    Once,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    /// It starts when the other has ended.
    #[default]
    Wait,
    Parallel,
    /// It is recorded as skipped.
    Skip,
    /// The other is stopped, and then it starts.
    Replace,
}

impl Schedule {
    pub fn cron(&self) -> &str {
        &self.cron.0
    }

    pub fn missed(&self) -> Missed {
        self.missed.unwrap_or_default()
    }

    pub fn calendar(&self) -> Option<&str> {
        self.calendar.as_ref().map(|name| &*name.0)
    }

    pub fn timetable(&self, zone: TimeZone, calendar: Option<Calendar>) -> Timetable {
        // What cannot be read in this zone lies at the very end of time.
        let start = self.start.as_ref().map_or(Time::MIN, |start| moment::parse(&start.0, &zone).unwrap_or(Time::MAX));
        let end = self.end.as_ref().and_then(|end| moment::parse_end(&end.0, &zone).ok()).unwrap_or(Time::MAX);
        Timetable { cron: self.cron.1.clone(), zone, start, end, calendar }
    }

    pub(crate) fn ends_before_start(&self) -> bool {
        let timetable = self.timetable(TimeZone::UTC, None);
        timetable.end <= timetable.start
    }
}

/// The times at which a schedule fires.
#[derive(Clone, Debug)]
pub struct Timetable {
    cron: sousa_params::Cron,
    pub zone: TimeZone,
    pub start: Time,
    /// Not itself a part of it.
    pub end: Time,
    calendar: Option<Calendar>,
}

impl Timetable {
    /// Each midnight, which stands for the days of a workflow that has no schedule.
    pub fn daily(zone: TimeZone, calendar: Option<Calendar>) -> Timetable {
        Timetable {
            cron: sousa_params::Cron::parse("@daily").expect("it is valid"),
            zone,
            start: Time::MIN,
            end: Time::MAX,
            calendar,
        }
    }

    /// Without its start and end.
    pub fn unbounded(self) -> Timetable {
        Timetable { start: Time::MIN, end: Time::MAX, ..self }
    }

    pub fn next(&self, after: Time) -> Option<Time> {
        let mut after = after.max(self.start.just_before());
        loop {
            let fire = self.cron.next(after, &self.zone).filter(|&fire| fire < self.end)?;
            match &self.calendar {
                Some(calendar) if !calendar.is_working(moment::in_zone(fire, &self.zone).date()) => {
                    after = moment::midnight(fire, 1, &self.zone)?.just_before().max(fire)
                }
                _ => return Some(fire),
            }
        }
    }

    /// From `from` on, and before `to`.
    pub fn between(&self, from: Time, to: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.next(from.just_before()), |&last| self.next(last)).take_while(move |&fire| fire < to)
    }

    /// The logical times of runs that can stand for a fire: its share of its own day.
    pub fn window(&self, fire: Time) -> (Time, Time) {
        let [start, end] = [0, 1].map(|days| moment::midnight(fire, days, &self.zone).unwrap_or(fire));
        let is_first = self.cron.next(start.just_before(), &self.zone).is_none_or(|first| first >= fire);
        (if is_first { start } else { fire }, self.cron.next(fire, &self.zone).map_or(end, |next| next.min(end)))
    }

    /// The last of [`Timetable::between`], found without going through a long outage fire by fire.
    pub fn last_between(&self, from: Time, to: Time) -> Option<Time> {
        let mut last = self.between(from, to).next()?;
        let mut none_from = to;
        while none_from.since(last) > Duration::from_secs(1) {
            let middle = last + none_from.since(last) / 2;
            match self.between(middle, to).next() {
                Some(fire) => last = fire,
                None => none_from = middle,
            }
        }
        Some(last)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Deadline {
    /// The first such time of day after the logical time.
    At(jiff::civil::Time),
    After(Duration),
}

schema!(Deadline, |_| json_schema!({"type": "string", "examples": ["08:00", "2h"]}));

impl TryFrom<String> for Deadline {
    type Error = String;

    fn try_from(text: String) -> Result<Deadline, String> {
        let read = match text.trim().replace('：', ":") {
            clock if clock.contains(':') => ["%H:%M", "%H:%M:%S"]
                .iter()
                .find_map(|format| jiff::civil::Time::strptime(format, &clock).ok())
                .map(Deadline::At),
            other => units::parse_duration(&other).ok().filter(|after| !after.is_zero()).map(Deadline::After),
        };
        read.ok_or_else(|| {
            format!(
                "`{}` is not a deadline; write a time of day such as \"08:00\", \
            or a duration after the logical time such as 2h",
                shorten(&text)
            )
        })
    }
}

impl Deadline {
    /// It is never longer after a logical time than this.
    pub fn span(self) -> Duration {
        if let Deadline::After(after) = self { after } else { Duration::from_hours(26) }
    }

    pub fn of(self, logical: Time, zone: &TimeZone) -> Time {
        match self {
            Deadline::After(after) => logical + after,
            Deadline::At(clock) => {
                let days = moment::in_zone(logical, zone).date().series(jiff::Span::new().days(1));
                days.filter_map(|day| zone.to_timestamp(day.to_datetime(clock)).ok())
                    .map(Time::from)
                    .find(|&time| time > logical)
                    .unwrap_or(Time::MAX)
            }
        }
    }
}
