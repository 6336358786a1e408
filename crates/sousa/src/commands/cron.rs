use std::io::{self, BufWriter, Write};

use anyhow::{Result, anyhow};
use sousa_params::Cron;

use crate::arguments::Moment;
use crate::text;

pub fn cron(expression: &str, after: &Moment, count: usize) -> Result<()> {
    let cron = Cron::parse(expression).map_err(|error| anyhow!(error))?;
    let (after, zone, _) = after.resolve(None)?;
    if cron.next(after, &zone).is_none() {
        text::say("It never fires after that time.");
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for fire in std::iter::successors(Some(after), |&last| cron.next(last, &zone)).skip(1).take(count) {
        writeln!(out, "{}", sousa_api::Stamp::new(fire, &zone))?;
    }
    Ok(out.flush()?)
}
