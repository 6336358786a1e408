//! Expected intervals were worked out from the calendar.

use sousa_params::{Period, moment};

/// How many intervals there are, and where the first starts and the last ends. They must follow on each other.
fn span(period: &str, at: &str, zone: &str) -> String {
    let zone = moment::zone(zone).unwrap();
    let intervals =
        Period::parse(period).unwrap().intervals(&moment::in_zone(moment::parse(at, &zone).unwrap(), &zone)).unwrap();
    assert!(intervals.windows(2).all(|pair| pair[0].1 == pair[1].0));
    let show = |time| moment::in_zone(time, &zone).strftime("%m-%d %H:%M").to_string();
    format!("{}: {} to {}", intervals.len(), show(intervals[0].0), show(intervals[intervals.len() - 1].1))
}

/// From Wednesday 14 May 2025, in a zone whose hours are not UTC's.
#[test]
fn every_period() {
    for (period, expected) in [
        ("currentHour", "1: 05-14 15:00 to 05-14 16:00"),
        ("last hour", "1: 05-14 14:00 to 05-14 15:00"),
        ("last3Hours", "3: 05-14 12:00 to 05-14 15:00"),
        ("last24Hours", "24: 05-13 01:00 to 05-14 01:00"),
        ("today", "1: 05-14 00:00 to 05-15 00:00"),
        ("Yesterday", "1: 05-13 00:00 to 05-14 00:00"),
        ("last1Days", "1: 05-13 00:00 to 05-14 00:00"),
        ("last_30_days", "30: 04-14 00:00 to 05-14 00:00"),
        ("this_week", "3: 05-12 00:00 to 05-15 00:00"),
        ("last-week", "7: 05-05 00:00 to 05-12 00:00"),
        ("last Tuesday", "1: 05-06 00:00 to 05-07 00:00"),
        ("lastSunday", "1: 05-11 00:00 to 05-12 00:00"),
        ("this_month", "14: 05-01 00:00 to 05-15 00:00"),
        ("last_month", "30: 04-01 00:00 to 05-01 00:00"),
        ("this_month_begin", "1: 05-01 00:00 to 05-02 00:00"),
        ("this_month_end", "1: 05-31 00:00 to 06-01 00:00"),
        ("last_month_begin", "1: 04-01 00:00 to 04-02 00:00"),
        ("last_month_end", "1: 04-30 00:00 to 05-01 00:00"),
    ] {
        assert_eq!(span(period, "2025-05-14 15:04:09", "Asia/Kolkata"), expected, "{period}");
    }
}

#[test]
fn around_a_change_of_the_clocks_days_are_dates_and_hours_have_elapsed() {
    assert_eq!(span("last_2_days", "2025-03-31 00:15", "Europe/Paris"), "2: 03-29 00:00 to 03-31 00:00");
    assert_eq!(span("last_3_hours", "2025-03-30 04:10", "Europe/Paris"), "3: 03-30 00:00 to 03-30 04:00");
    assert_eq!(span("last_3_hours", "2025-10-26 04:10", "Europe/Paris"), "3: 10-26 02:00 to 10-26 04:00");
}

#[test]
fn an_unknown_period_gets_a_suggestion() {
    assert!(Period::parse("yesturday").unwrap_err().contains("did you mean `yesterday`?"));
    assert!(Period::parse("last_0_days").is_err() && Period::parse("last_99999_days").is_err());
}
