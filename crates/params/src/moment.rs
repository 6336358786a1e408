//! Times and zones as people type them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use sousa_model::{Time, nearest};

/// Reads an IANA zone name such as `Asia/Shanghai`, or a POSIX rule such as `CST-8`.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    if name == "UTC" {
        return Ok(TimeZone::UTC);
    }
    // In POSIX `UTC+8` lies west of Greenwich, which is never what someone who types it means.
    let upper = name.to_uppercase();
    let posix = || TimeZone::posix(name).ok().filter(|_| !upper.starts_with("UTC") && !upper.starts_with("GMT"));
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).or_else(posix).ok_or_else(|| {
        let names: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let city =
            names.iter().find(|known| known.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
        match city.or_else(|| nearest(name, &names)) {
            Some(near) => format!("there is no time zone `{name}`; did you mean `{near}`?"),
            None => format!("there is no time zone `{name}`; use a name such as Asia/Shanghai or UTC"),
        }
    })
}

/// This machine's zone, as a name that [`zone`] reads.
pub fn local_zone() -> String {
    let system = TimeZone::system();
    if let Some(name) = system.iana_name() {
        return name.to_owned();
    }
    // A copied /etc/localtime has no name. Its present offset keeps the run's own dates right.
    match system.to_offset(Timestamp::now()).seconds() / 60 {
        0 => "UTC".into(),
        minutes => {
            format!("LOCAL{}{}:{:02}", if minutes > 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
        }
    }
}

pub fn in_zone(time: Time, zone: &TimeZone) -> ZonedDateTime {
    time.timestamp().to_zoned_datetime(zone.clone())
}

/// Reads RFC 3339, or a date with an optional time that is then local to `zone`. The year comes first.
pub fn parse(text: &str, zone: &TimeZone) -> Result<Time, String> {
    let text = text.trim();
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant.into());
    }
    let (local, _) = local_time(text).ok_or_else(|| {
        format!(
            "`{text}` is not a date and time; write the year first, as in 2024-03-01, \"2024-03-01 02:00\" or \
             2024-03-01T02:00:00+08:00"
        )
    })?;
    zone.to_timestamp(local).map(Time::from).map_err(|error| format!("`{text}` is out of range: {error}"))
}

/// Reads the inclusive end of a range, in which a date alone is a whole day. Gives the first instant after it.
pub fn parse_end(text: &str, zone: &TimeZone) -> Result<Time, String> {
    let time = parse(text, zone)?;
    match local_time(text.trim()) {
        Some((_, false)) => midnight(time, 1, zone).ok_or_else(|| format!("`{text}` is out of range")),
        _ => Ok(Time(time.0 + 1)),
    }
}

/// The start of the day that lies so many `days` after that of `time`.
pub fn midnight(time: Time, days: i32, zone: &TimeZone) -> Option<Time> {
    let date = in_zone(time, zone).date().checked_add(jiff::Span::new().days(days)).ok()?;
    zone.to_timestamp(date.into()).ok().map(Time::from)
}

/// A stored zone. One that this machine does not know is taken as UTC.
pub fn stored_zone(name: &str) -> TimeZone {
    zone(name).unwrap_or(TimeZone::UTC)
}

/// The logical time that a user gave, or now; its zone; and the name under which that zone is stored.
pub fn resolve(
    at: Option<&str>,
    given_zone: Option<&str>,
    workflow_zone: Option<&str>,
) -> Result<(Time, TimeZone, String), String> {
    if let Some((given, own)) = given_zone.zip(workflow_zone).filter(|(given, own)| !given.eq_ignore_ascii_case(own)) {
        return Err(format!("the workflow's zone is {own}, not {given}; leave --zone out, or give --at an offset"));
    }
    let name = given_zone.or(workflow_zone).map_or_else(local_zone, String::from);
    let zone = zone(&name)?;
    let time = at.map_or(Ok(Time::now()), |text| parse(text, &zone))?;
    let name = zone.iana_name().map_or(name, String::from);
    Ok((time.whole(), zone, name))
}

pub fn local(time: Time, zone: &TimeZone) -> String {
    in_zone(time, zone).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// With the zone's name, or else its offset.
pub fn named(time: Time, zone: &TimeZone) -> String {
    let name = zone.iana_name().map_or_else(|| in_zone(time, zone).strftime("%:z").to_string(), String::from);
    format!("{} {name}", local(time, zone))
}

/// Also tells whether the text has a time of day.
fn local_time(text: &str) -> Option<(DateTime, bool)> {
    if !text.chars().all(|c| c.is_ascii_digit() || "-/.:_ Tt年月日时分秒".contains(c)) {
        return None;
    }
    let mut fields: Vec<&str> = text.split(|c: char| !c.is_ascii_digit()).filter(|field| !field.is_empty()).collect();
    let digits = fields.concat();
    if fields.first()?.len() >= 8 && digits.len() <= 14 && digits.len().is_multiple_of(2) {
        fields = [&digits[..4]].into_iter().chain((4..digits.len()).step_by(2).map(|at| &digits[at..at + 2])).collect();
    }
    // A seventh field is a fraction of a second, which no parameter shows.
    if fields[0].len() != 4 || !(3..=7).contains(&fields.len()) {
        return None;
    }
    let field = |at: usize| fields.get(at).map_or(Some(0), |field| field.parse::<i8>().ok());
    let time = DateTime::new(fields[0].parse().ok()?, field(1)?, field(2)?, field(3)?, field(4)?, field(5)?, 0).ok()?;
    Some((time, fields.len() > 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_year_first_spelling_is_the_same_time() {
        let shanghai = zone("asia/shanghai").unwrap();
        let expected = Time::from("2024-02-29T18:00:00Z".parse::<Timestamp>().unwrap());
        for text in [
            "2024-03-01 02:00",
            "2024-03-01T02:00:00",
            "2024-03-01 02:00:00.000",
            "2024/3/1 2:00",
            "2024.03.01 02",
            "20240301020000",
            "20240301T0200",
            "2024年3月1日 2时",
            " 2024-03-01T02:00:00+08:00 ",
            "2024-02-29t18:00:00z",
        ] {
            assert_eq!(parse(text, &shanghai), Ok(expected), "{text}");
        }
        assert_eq!(parse("20240301", &shanghai), parse("2024-03-01 00:00", &shanghai));
    }

    #[test]
    fn ambiguous_or_impossible_dates_are_refused() {
        for text in
            ["01/02/2024", "24-03-01", "2023-02-29", "2024-03", "tomorrow", "", "2024-03-01 25:00", "1709251500"]
        {
            assert!(parse(text, &TimeZone::UTC).unwrap_err().contains("year first"), "{text}");
        }
    }

    #[test]
    fn an_unknown_zone_gets_a_suggestion() {
        assert!(zone("Asia/Shangai").unwrap_err().contains("`Asia/Shanghai`"));
        assert!(zone("berlin").unwrap_err().contains("`Europe/Berlin`"));
        assert!(zone("UTC+8").is_err());
        assert_eq!(zone("LOCAL-5:30").unwrap().to_offset(Timestamp::UNIX_EPOCH).seconds(), 19_800);
    }
}
