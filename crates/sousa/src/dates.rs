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

/// Each text is dates and ranges, or the name of a file of them. What follows the dates of a line is a remark, and so
/// is a first line that has none.
pub fn read(texts: &[String]) -> Result<BTreeSet<Date>> {
    let mut dates = BTreeSet::new();
    for given in texts {
        let is_file = Path::new(given).is_file() || !given.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let text = if is_file {
            files::read_text(Path::new(given), 1 << 20).map_err(|error| anyhow!(error))?
        } else {
            given.clone()
        };
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(|line| line.split('#').next().unwrap_or(line).replace(['~', '～'], "..").replace(" .. ", ".."));
        let (mut may_be_heading, before) = (is_file, dates.len());
        for (number, line) in lines.enumerate() {
            let place = |error| if is_file { anyhow!("{given}:{}: {error}", number + 1) } else { error };
            let fields: Vec<&str> = line
                .split(|c: char| c.is_whitespace() || ",;，；、\"".contains(c))
                .filter(|field| !field.is_empty())
                .collect();
            let count = fields.iter().take_while(|field| field.starts_with(|c: char| c.is_ascii_digit())).count();
            match fields[count..].iter().find(|field| range(field).is_ok()) {
                _ if fields.is_empty() => continue,
                Some(_) if count > 0 => {
                    return Err(place(anyhow!(
                        "a date comes after a remark; write a range as 2024-10-01..2024-10-07, and remarks last"
                    )));
                }
                None if count == 0 && may_be_heading => {}
                _ if count == 0 => {
                    return Err(place(anyhow!(
                        "`{}` does not start with a date; put the date first, or `#` before a remark",
                        shorten(&line)
                    )));
                }
                // A spreadsheet writes a date with its midnight.
                _ => {
                    for field in fields[..count].iter().filter(|field| !field.chars().all(|c| "0:".contains(c))) {
                        dates.extend(range(field).map_err(place)?);
                    }
                }
            }
            may_be_heading = false;
        }
        ensure!(dates.len() > before || before > 0, "{given} has no dates; write one a line, as in 2024-10-01");
    }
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
