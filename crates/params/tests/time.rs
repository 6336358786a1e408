//! The rules of `$[…]`. Expected values were worked out from the calendar.

use sousa_model::{Time, Values};
use sousa_params::{Error, ErrorKind, Origin, Scope, TimeParams, moment};

fn evaluate(at: &str, zone: &str, text: &str) -> (Result<String, Error>, Vec<Error>) {
    let zone = moment::zone(zone).unwrap();
    let logical = moment::in_zone(moment::parse(at, &zone).unwrap(), &zone);
    let built_in = TimeParams { logical: &logical, clock: Time(1_700_000_000_123_456) };
    let params = Values::from([("n".into(), "3".into())]);
    let scope = Scope::new(&logical, 1 << 20).with(Origin::BuiltIn, &built_in).with(Origin::Run, &params);
    (scope.expand(text), scope.take_warnings())
}

/// A Wednesday.
fn usual(text: &str) -> (Result<String, Error>, Vec<Error>) {
    evaluate("2025-05-14 15:04:09", "Asia/Tokyo", text)
}

fn assert_values(at: &str, zone: &str, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(evaluate(at, zone, text), (Ok(expected.to_string()), vec![]), "{text}");
    }
}

#[test]
fn patterns() {
    assert_values(
        "2025-05-14 15:04:09",
        "Asia/Tokyo",
        &[
            ("$[yyyy-MM-dd HH:mm:ss.SSS]", "2025-05-14 15:04:09.000"),
            ("$[yy/M/d H:m:s]", "25/5/14 15:4:9"),
            ("$[uuuu年MM月]", "2025年05月"),
            ("$[h a]|$[E]|$[EEEE]|$[MMM]|$[MMMMM]", "3 PM|Wed|Wednesday|May|M"),
            ("$[DDD] $[Q] $[QQ] $[QQQ] $[e] $[YYYY-ww]", "134 2 02 Q2 4 2025-20"),
            ("$[yyyy-MM-dd'T'HH 'o''clock']", "2025-05-14T15 o'clock"),
            ("$[yyyy-MM-'01'] $[yyyy-MM'-01'] $[yyyyMM01]", "2025-05-01 2025-05-01 20250501"),
        ],
    );
    assert_values("2025-05-14 00:00", "UTC", &[("$[hh a]", "12 AM")]);
}

#[test]
fn offsets() {
    assert_values(
        "2025-05-14 15:04:09",
        "Asia/Tokyo",
        &[
            ("$[yyyy-MM-dd-14]", "2025-04-30"),
            ("$[yyyyMMdd+7*3]", "20250604"),
            ("$[ddHH-16/24]", "1323"),
            ("$[HHmm+56/24/60]", "1600"),
            ("$[HHmm-1/7]", "1139"),
            ("$[MMdd-7*(1+1)]", "0430"),
            ("$[yyyyMMdd-${n}]", "20250511"),
        ],
    );
}

#[test]
fn functions() {
    assert_values(
        "2025-05-14 15:04:09",
        "Asia/Tokyo",
        &[
            ("$[add_months(yyyyMMdd, -12 * 2)]", "20230514"),
            ("$[add_months(yyyyMM,-1+3)]", "202507"),
            ("$[add_months(yyyyMM,(3+4)/2)]", "202508"),
            ("$[month_begin(MMdd HH,-1)] $[month_end(MMdd,2)]", "0430 15 0602"),
            ("$[week_begin(MMdd,1)] $[week_end(MMdd,0)]", "0513 0518"),
            ("$[month_first_day(MMdd,1)] $[month_last_day(MMdd,-3)] $[month_last_day(MMdd)]", "0601 0228 0531"),
            ("$[week_first_day(MMdd,-2)] $[week_last_day(MMdd,1)]", "0428 0525"),
            ("$[this_day(MMdd)] $[last_day(MMdd)]", "0514 0513"),
            ("$[year_week(yyyy-MM-dd)] $[year_week(yyyyMMdd,4)]", "2025-20 202519"),
            ("$[timestamp(yyyyMMddHHmmss)]", "1747202649"),
            ("$[timestamp(yyyyMMdd000000-1)]", "1747062000"),
            ("$[timestamp(week_begin(yyyyMMdd000000,1))]", "1747062000"),
        ],
    );
    assert_values("2028-01-31", "UTC", &[("$[add_months(MMdd,1)] $[add_months(MMdd,13)]", "0229 0228")]);
    assert_values("2025-12-29", "UTC", &[("$[year_week(yyyy-MM-dd)]", "2026-01")]);
    assert_values("2027-01-02", "UTC", &[("$[year_week(yyyyMMdd)]", "202653")]);
}

#[test]
fn days_are_calendar_days_and_fractions_are_elapsed_time() {
    assert_values("2025-03-31 00:15", "Europe/Paris", &[("$[ddHHmm-1]", "300015"), ("$[ddHHmm-24/24]", "292315")]);
    assert_values("2025-10-26 23:45", "Europe/Paris", &[("$[dd-1] ${system.biz.date}", "25 20251025")]);
    // The second 02:30 of that night.
    assert_values("2025-10-26T01:30:00Z", "Europe/Paris", &[("$[timestamp(yyyyMMddHHmmss)]", "1761442200")]);
}

#[test]
fn built_ins_use_the_zone_of_the_run() {
    assert_values(
        "2025-02-28T16:30:05Z",
        "Asia/Tokyo",
        &[
            ("${system.biz.date} ${system.biz.curdate}", "20250228 20250301"),
            ("${system.datetime} ${currentTimeMillis}", "20250301013005 1700000000123"),
        ],
    );
}

#[test]
fn what_is_not_a_time_is_left_alone() {
    for text in [
        "$[0]",
        "$[42].id",
        "$[*]",
        "$[i+1]",
        "$[2+3]",
        "$[]",
        "$[yyyy",
        "$[$x]",
        "$[name]",
        "$[\\w]",
        "$['day']",
        "$[\"day\"]",
        "$[?(@.a)]",
    ] {
        assert_eq!(usual(text), (Ok(text.to_owned()), vec![]));
    }
    assert_eq!(usual("$$[yyyy] $${n}").0.unwrap(), "$[yyyy] ${n}");
}

#[test]
fn slips_are_evaluated_as_written_with_a_warning() {
    for (text, value, warning) in [
        ("$[yyyy-MM-01]", "2025-05", "counts days back"),
        ("$[YYYY-MM]", "2025-05", "week-based year"),
        ("$[MM-DD]", "05-134", "day of the year"),
        ("$[yyyymmdd]", "20250414", "minute"),
        ("$[MMdd-]", "0514-", "no digit after it"),
        ("$[MMdd -1]", "0513 ", "space"),
        ("$[day]", "14PM2025", "this word"),
        ("$[yyyyMMdd-1", "$[yyyyMMdd-1", "not closed"),
        ("$[hh:mm]", "03:04", "1 to 12"),
        ("$[MMdd - 2]", "0514 - 2", "printed as text"),
        ("$[MMdd-3-2]", "0512-3", "printed as text"),
        ("$[last_day(MMdd+2)]", "0513+2", "printed as text"),
        ("$[mmss+150/24/60/60]", "0609", "seconds are lost"),
        ("$[yyyyMMdd-N]", "$[yyyyMMdd-N]", "`N` has no meaning"),
    ] {
        let (result, warnings) = usual(text);
        assert_eq!(result.unwrap(), value);
        assert!(warnings[0].message.contains(warning), "{text}: {warnings:?}");
    }
}

#[test]
fn malformed_expressions_name_their_fault() {
    for (text, cause) in [
        ("$[yyyyMMdd+0.5]", "`.` is unexpected"),
        ("$[yyyyMMdd+2/0]", "divided by zero"),
        ("$[yyyyMMdd+7*]", "number is missing"),
        ("$[yyyyMMdd+99999999]", "leaves the calendar"),
        ("$[yyyyMMdd+99999999999999999999]", "too large"),
        ("$[week_end(yyyyMMdd)]", "write week_end(yyyyMMdd,0)"),
        ("$[add_months(yyyyMMdd,x)]", "number is missing"),
        ("$[add_months(yyyyMMdd,1)-1]", "takes no offset"),
        ("$[add_month(yyyyMMdd,1)]", "did you mean `add_months`"),
        ("$[add_months(yyyyZ,1)]", "`Z` has no meaning"),
        ("$[timestamp(yyyyMMddHH)]", "whole date and time"),
        ("$[year_week(yyyy,8)]", "1 for Monday"),
        ("$[yyyyMMddd]", "stands 3 times"),
        ("$[yyyy'T]", "not closed"),
    ] {
        let error = usual(text).0.unwrap_err();
        assert_eq!((error.kind, error.fragment.as_str()), (ErrorKind::Malformed, text));
        assert!(error.to_string().contains(cause), "{error}");
    }
}
