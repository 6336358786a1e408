//! Expected times were worked out from the calendar.

use jiff::Timestamp;
use sousa_params::{Cron, moment};

fn fires(expression: &str, after: &str, zone: &str, format: &str, count: usize) -> String {
    let (cron, zone) = (Cron::parse(expression).unwrap(), moment::zone(zone).unwrap());
    let times = std::iter::successors(Some(moment::parse(after, &zone).unwrap()), |&last| cron.next(last, &zone));
    times
        .skip(1)
        .take(count)
        .map(|time| moment::in_zone(time, &zone).strftime(format).to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn times_of_day() {
    for (expression, expected) in [
        ("9 4 15 * * ?", "15:04:09 15:04:09 15:04:09"),
        ("10/25 * * * * ? *", "15:04:10 15:04:35 15:05:10"),
        ("0 /25 * * * *", "15:25:00 15:50:00 16:00:00"),
        ("0 5-15/10,2 * * * ?", "15:05:00 15:15:00 16:02:00"),
        ("0 0 21-3/3 * * ?", "21:00:00 00:00:00 03:00:00"),
        ("30 */8 * * *", "16:30:00 00:30:00 08:30:00"),
        (" @Hourly ", "16:00:00 17:00:00 18:00:00"),
    ] {
        assert_eq!(fires(expression, "2025-05-14 15:04:09", "Asia/Tokyo", "%T", 3), expected, "{expression}");
    }
}

/// From Wednesday 14 May 2025.
#[test]
fn days() {
    for (expression, expected) in [
        ("0 0 0 31 * ?", "250531 250731 250831"),
        ("0 0 0 L * ?", "250531 250630 250731"),
        ("0 0 0 L-30 * ?", "250701 250801 251001"),
        ("0 0 0 LW * ?", "250530 250630 250731"),
        ("0 0 0 1W jun,nov ?", "250602 251103 260601"),
        ("0 0 0 31W * ?", "250530 250731 250829"),
        ("0 0 0 ? * 1", "250518 250525 250601"),
        ("0 0 0 ? * L", "250517 250524 250531"),
        ("0 0 0 ? * SAT-MON", "250517 250518 250519"),
        ("0 0 0 ? * MON-FRI/2", "250516 250519 250521"),
        ("0 0 0 ? * 2L", "250526 250630 250728"),
        ("0 0 0 ? * SUN#5", "250629 250831 251130"),
        ("0 0 0 29 2 ? 2025-2033", "280229 320229"),
        ("0 0 0 1 DEC-JAN ? 2026/2", "260101 261201 280101"),
        ("0 0 0 31 4 ?", ""),
        ("0 0 * * 1", "250519 250526 250602"),
        ("0 0 * * 6-7", "250517 250518 250524"),
        ("0 0 * * sat-sun", "250517 250518 250524"),
        ("0 0 20 * 0", "250518 250520 250525"),
        ("0 0 */2 * 0", "250525 250601 250615"),
    ] {
        assert_eq!(fires(expression, "2025-05-14 15:04:09", "Europe/Paris", "%y%m%d", 3), expected, "{expression}");
    }
}

#[test]
fn a_change_of_the_clocks_neither_loses_nor_doubles_a_fire() {
    for (expression, after, expected) in [
        ("30 2 * * *", "2025-03-29", "29.02:30+01 30.03:00+02 31.02:30+02"),
        ("0,30 2,3 * * *", "2025-03-30", "30.03:00+02 30.03:30+02 31.02:00+02"),
        ("30 * * * *", "2025-03-30 01:00", "30.01:30+01 30.03:30+02 30.04:30+02"),
        ("30 2 * * *", "2025-10-25", "25.02:30+02 26.02:30+02 27.02:30+01"),
        ("30 2 * * *", "2025-10-26T01:10:00Z", "27.02:30+01 28.02:30+01 29.02:30+01"),
        ("30 * * * *", "2025-10-26 01:45", "26.02:30+02 26.02:30+01 26.03:30+01"),
    ] {
        assert_eq!(
            fires(expression, after, "Europe/Paris", "%d.%H:%M%:::z", 3),
            expected,
            "{expression} after {after}"
        );
    }
}

#[test]
fn a_daily_schedule_fires_once_on_every_date_of_a_year() {
    for name in ["America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"] {
        for (hour, minute) in [(0, 0), (0, 30), (1, 45), (2, 0), (2, 15), (3, 0), (23, 30)] {
            let dates = fires(&format!("{minute} {hour} * * *"), "2024-12-31 23:59:59", name, "%j", 365);
            assert_eq!(
                dates,
                (1..=365).map(|day| format!("{day:03}")).collect::<Vec<_>>().join(" "),
                "{name} {hour}:{minute}"
            );
        }
    }
    assert_eq!(Cron::parse("@daily").unwrap().next(Timestamp::MAX.into(), &moment::zone("UTC").unwrap()), None);
}

#[test]
fn mistakes_name_their_field() {
    for (expression, cause) in [
        ("* * *", "has 3 fields"),
        ("0 2 * * ?", "start with the second"),
        ("0 0 0 5 * FRI", "must be `?`"),
        ("0 0 0 ? * ?", "both day fields"),
        ("0 0 25 * * ?", "`25` is no hour; write 0 to 23"),
        ("0 0 0 ? * 0", "write 1 to 7, or SUN to SAT"),
        ("0 0/90 * * * ?", "does not fit the minute"),
        ("*/0 * * * *", "does not fit the minute"),
        ("0 0 0 ? * 3#9", "1 to 5"),
        ("0 0 0 L-40 * ?", "L-1 to L-30"),
        ("0 0 0 1,L * ?", "is no day of the month"),
        ("0 0 0 1 1 ? 2031-2030", "backwards"),
        ("0 0 1,,2 * *", "is no day of the month"),
    ] {
        let error = Cron::parse(expression).unwrap_err();
        assert!(error.contains(cause), "{expression}: {error}");
    }
}
