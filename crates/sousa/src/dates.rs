//! Lists of dates as people type or export them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use sousa_model::shorten;
use sousa_params::moment;

use crate::files;

const LONGEST_RANGE: i32 = 366;

/// Each text is dates and ranges, or the name of a file of them.
pub fn read(texts: &[String]) -> Result<BTreeSet<Date>> {
    let mut dates = BTreeSet::new();
    for given in texts {
        match Path::new(given).is_file() || !given.trim_start().starts_with(|c: char| c.is_ascii_digit()) {
            true => dates.extend(of_file(given)?),
            false => dates.extend(fields(given).iter().map(|field| range(field)).collect::<Result<Vec<_>>>()?.concat()),
        }
    }
    Ok(dates)
}

fn fields(line: &str) -> Vec<String> {
    let line = line.replace(['~', '～'], "..").replace(" .. ", "..");
    line.split(|c: char| c.is_whitespace() || ",;，；、\"".contains(c))
        .filter(|field| !field.is_empty())
        .map(String::from)
        .collect()
}

/// A date or a range a line. The rest of the line is a remark, and so are the lines above the first date.
fn of_file(path: &str) -> Result<Vec<Date>> {
    let (text, mut dates) = (files::read_text(Path::new(path), 1 << 20).map_err(|error| anyhow!(error))?, Vec::new());
    for (line, number) in text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let fields = fields(line.split('#').next().unwrap_or(line));
        let mut found = fields.iter().filter_map(|field| range(field).ok());
        let meant = || {
            fields
                .iter()
                .find(|field| field.chars().filter(char::is_ascii_digit).count() > 4 && !field.contains(':'))
                .and_then(|field| range(field).err())
        };
        match (found.next(), found.next(), meant()) {
            (Some(days), None, None) => dates.extend(days),
            // Two may be two days, or the first and the last of many.
            (Some(_), Some(_), _) => bail!(
                "{path}:{number}: there are several dates; write one a line, or a range as 2024-10-01..2024-10-07"
            ),
            (.., Some(error)) => bail!("{path}:{number}: {error}"),
            _ => ensure!(
                dates.is_empty() || fields.is_empty(),
                "{path}:{number}: `{}` has no date; write the year first, or `#` before a remark",
                shorten(line)
            ),
        }
    }
    ensure!(!dates.is_empty(), "{path} has no dates; write one a line with the year first, as in 2024-10-01");
    Ok(dates)
}

fn range(text: &str) -> Result<Vec<Date>> {
    let date = |text| {
        moment::parse(text, &TimeZone::UTC)
            .map(|time| moment::in_zone(time, &TimeZone::UTC).date())
            .map_err(|error| anyhow!(error))
    };
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (date(first)?, date(last)?);
    if !(0..=LONGEST_RANGE).contains(&(last - first).get_days()) {
        bail!("`{text}` is not a range of up to a year, from its first day to its last; check both");
    }
    Ok(first.series(jiff::Span::new().days(1)).take_while(|&day| day <= last).collect())
}
