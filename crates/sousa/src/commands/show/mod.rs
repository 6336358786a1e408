mod timeline;

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::Result;
use sousa_model::{Attempt, Time, Values, shorten, units};

use super::outcome::summary;
use crate::report::{Entry, Reader, Report, attempt_state};
use crate::setup::{Setup, find_run};
use crate::{files, text};

pub fn show(setup: &Setup, run: &str, task: Option<&str>, all: bool, json: bool) -> Result<()> {
    let store = setup.store()?;
    let (id, mut reader) = (find_run(&store, run)?.id, Reader::new(&store, &setup.settings));
    let (report, place) = match task {
        Some(label) => reader.find(id, label).map(|(report, task, item)| (report, Some((task, item))))?,
        None => (reader.read(id)?, None),
    };
    if json {
        return Ok(text::print_json(&report.document(store.home(), place.map(|(task, _)| task)))?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match place.map(|(task, item)| report.entry(task, item)) {
        Some(entry) => job(&mut out, &report, entry)?,
        None => {
            header(&mut out, &report)?;
            timeline::print(&mut out, &mut reader, &report, all)?;
        }
    }
    Ok(out.flush()?)
}

fn header(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (run, zone) = (report.run(), text::zone_of(report.run()));
    writeln!(out, "{}", summary(report))?;
    let facts = [
        ("description", report.view.workflow().description.as_ref().map(|text| text.trim().replace('\n', " "))),
        ("file", Some(files::shown(&report.file))),
        ("called by", run.parent.as_ref().map(|job| format!("{job} in run {}", job.run))),
        ("logical time", Some(text::logical_time(run.logical_time, &zone))),
        ("started", Some(text::local(run.created, &zone))),
        ("restarted", (run.started != run.created).then(|| text::local(run.started, &zone))),
        ("parameters", (!run.params.is_empty()).then(|| pairs(&run.params).join(", "))),
        ("warning", run.warned.then(|| "it took longer than its timeout's `warn`".into())),
    ];
    let rows: Vec<_> = facts.into_iter().filter_map(|(name, value)| Some(vec![format!("  {name}"), value?])).collect();
    text::table(out, &rows)?;
    writeln!(out)
}

fn job(out: &mut impl Write, report: &Report, entry: Entry) -> io::Result<()> {
    writeln!(out, "{} {}", console::style(&entry.job.key).bold(), report.why(entry))?;
    if let Some(description) = &report.view.workflow().tasks[entry.task].description {
        writeln!(out, "{}", description.trim())?;
    }
    let zone = text::zone_of(report.run());
    let row = |attempt: &Attempt| {
        let end = attempt.end.as_ref();
        let notes = [
            attempt.child.map(|child| format!("run {child}")),
            attempt.warned.then(|| "passed its timeout's `warn`".into()),
            end.and_then(|end| end.reason.clone()),
        ];
        let name = if attempt.job == entry.job.key {
            attempt.number.to_string()
        } else {
            format!("{} {}", attempt.job, attempt.number)
        };
        let start = [name, text::state(attempt_state(attempt)), text::local(attempt.started, &zone)];
        let took = units::duration(end.map_or(Time::now(), |end| end.at).since(attempt.started));
        start
            .into_iter()
            .chain([took])
            .chain(usage(&[attempt]))
            .chain([notes.into_iter().flatten().collect::<Vec<_>>().join("; ")])
            .collect()
    };
    let rows: Vec<Vec<String>> = report.attempts_under(entry).into_iter().map(row).collect();
    if !rows.is_empty() {
        writeln!(out)?;
        text::table(
            out,
            &[vec![text::heading(["ATTEMPT", "STATE", "STARTED", "TOOK", "CPU", "MEMORY", ""])], rows].concat(),
        )?;
    }
    if !entry.job.outputs.is_empty() {
        writeln!(out, "\nOutputs:\n  {}", pairs(&entry.job.outputs).join("\n  "))?;
    }
    Ok(())
}

fn pairs(values: &Values) -> Vec<String> {
    values.iter().map(|(name, value)| format!("{name}={}", shorten(value))).collect()
}

/// The CPU time of all these attempts, and the memory of the largest.
fn usage(attempts: &[&Attempt]) -> [String; 2] {
    let usages = || attempts.iter().filter_map(|attempt| attempt.end.as_ref()?.usage);
    match usages().map(|usage| usage.peak_memory).max() {
        Some(peak) => [units::duration(usages().map(|usage| usage.cpu).sum::<Duration>()), units::size(peak)],
        None => Default::default(),
    }
}
