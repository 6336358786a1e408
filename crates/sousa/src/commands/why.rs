use std::io::{self, Write};

use anyhow::Result;
use sousa_model::JobState;

use super::outcome::summary;
use crate::report::{Entry, Reader, Report};
use crate::setup::{Setup, find_run};

/// How many jobs in one state are told of, before the rest are only counted.
const MOST_ALIKE: usize = 10;

pub fn why(setup: &Setup, run: &str, task: Option<&str>) -> Result<()> {
    let store = setup.store()?;
    let (id, mut reader, mut out) =
        (find_run(&store, run)?.id, Reader::new(&store, &setup.settings), io::stdout().lock());
    let report = match task {
        Some(label) => {
            let (report, task, item) = reader.find(id, label)?;
            let own = report.entries_of(task).filter(|entry| item.is_none() || entry.item == item);
            let own = own.enumerate().filter(|(at, entry)| *at == 0 || entry.job.state != JobState::Succeeded);
            explain(&mut out, &mut reader, &report, own.map(|(_, entry)| entry).collect(), "")?;
            report
        }
        None => {
            let report = reader.read(id)?;
            writeln!(out, "{}", summary(&report))?;
            explain(&mut out, &mut reader, &report, unsuccessful(&report), "  ")?;
            report
        }
    };
    if report.state == "interrupted" {
        writeln!(
            out,
            "The process that ran it is gone. Tasks that were running go on, and `sousa resume {}` takes over.",
            report.run().root
        )?;
    }
    Ok(())
}

/// Causes first, then what they hold up.
fn unsuccessful(report: &Report) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = report.entries().filter(|entry| entry.job.state != JobState::Succeeded).collect();
    entries.sort_by_key(|entry| entry.job.state);
    entries
}

fn explain(
    out: &mut impl Write,
    reader: &mut Reader,
    report: &Report,
    entries: Vec<Entry>,
    indent: &str,
) -> Result<()> {
    for alike in entries.chunk_by(|one, other| one.job.state == other.job.state) {
        for &entry in alike.iter().take(MOST_ALIKE) {
            writeln!(out, "{indent}{} {}", console::style(&entry.job.key).bold(), report.why(entry))?;
            if let Some(child) = entry.job.child.filter(|_| entry.job.state != JobState::Succeeded) {
                let child = reader.read(child)?;
                explain(out, reader, &child, unsuccessful(&child), &format!("{indent}  "))?;
            }
        }
        if alike.len() > MOST_ALIKE {
            writeln!(out, "{indent}and {} more are {}", alike.len() - MOST_ALIKE, alike[0].job.state)?;
        }
    }
    Ok(())
}
