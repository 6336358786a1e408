mod timeline;

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::Result;
use sousa_api::{AttemptDetail, JobDetail, RunDetail};
use sousa_model::{Time, Values, shorten, units};
use sousa_params::moment;

use super::outcome::summary;
use crate::place::Place;
use crate::setup::Setup;
use crate::{files, text};

pub fn show(setup: &Setup, run: &str, task: Option<&str>, all: bool, json: bool) -> Result<()> {
    let place = Place::find(setup)?;
    let detail = place.detail(place.run(run)?.id, task, false)?;
    if json {
        return Ok(text::print_json(&detail)?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match detail.focused() {
        Some(focus) => job(&mut out, &detail, focus)?,
        None => {
            header(&mut out, &detail)?;
            timeline::print(&mut out, &place, &detail, all)?;
        }
    }
    Ok(out.flush()?)
}

fn header(out: &mut impl Write, detail: &RunDetail) -> io::Result<()> {
    let (run, zone) = (&detail.run, moment::stored_zone(&detail.run.zone));
    writeln!(out, "{}", summary(detail))?;
    let (is_served, is_later) = (run.project.is_some(), run.started.0 != run.created.0);
    let facts = [
        ("description", detail.description.as_ref().map(|text| text.trim().replace('\n', " "))),
        ("file", (!is_served).then(|| files::shown(&detail.file))),
        ("project", run.project.clone()),
        ("version", run.version.map(|version| version.to_string())),
        ("trigger", is_served.then(|| run.backfill.map_or(run.trigger.to_string(), |id| format!("backfill {id}")))),
        ("called by", run.caller.as_ref().zip(run.parent).map(|(job, parent)| format!("{job} in run {parent}"))),
        ("logical time", Some(text::logical_time(run))),
        (if is_served { "created" } else { "started" }, Some(moment::local(run.created.0, &zone))),
        (if is_served { "started" } else { "restarted" }, is_later.then(|| moment::local(run.started.0, &zone))),
        ("parameters", (!run.params.is_empty()).then(|| pairs(&run.params).join(", "))),
        ("warning", run.slow.then(|| "it took longer than its timeout's `warn`".into())),
    ];
    let rows: Vec<_> = facts.into_iter().filter_map(|(name, value)| Some(vec![format!("  {name}"), value?])).collect();
    text::table(out, &rows)?;
    writeln!(out)
}

fn job(out: &mut impl Write, detail: &RunDetail, job: &JobDetail) -> io::Result<()> {
    writeln!(out, "{} {}", console::style(&job.label).bold(), job.why())?;
    if let Some(description) = &job.description {
        writeln!(out, "{}", description.trim())?;
    }
    let zone = moment::stored_zone(&detail.run.zone);
    let row = |(owner, attempt): (&JobDetail, &AttemptDetail)| {
        let notes = [
            attempt.run.map(|child| format!("run {child}")),
            attempt.slow.then(|| "passed its timeout's `warn`".into()),
            attempt.reason.clone(),
        ];
        let name = if owner.label == job.label {
            attempt.number.to_string()
        } else {
            format!("{} {}", owner.label, attempt.number)
        };
        let start = [name, text::state(&*attempt.state), moment::local(attempt.started.0, &zone)];
        let took = units::duration(attempt.end_or(Time::now()).since(attempt.started.0));
        start
            .into_iter()
            .chain([took])
            .chain(usage(&[attempt]))
            .chain([notes.into_iter().flatten().collect::<Vec<_>>().join("; ")])
            .collect()
    };
    let rows: Vec<Vec<String>> = job.attempts_under().map(row).collect();
    if !rows.is_empty() {
        writeln!(out)?;
        text::table(
            out,
            &[vec![text::heading(["ATTEMPT", "STATE", "STARTED", "TOOK", "CPU", "MEMORY", ""])], rows].concat(),
        )?;
    }
    if !job.outputs.is_empty() {
        writeln!(out, "\nOutputs:\n  {}", pairs(&job.outputs).join("\n  "))?;
    }
    Ok(())
}

fn pairs(values: &Values) -> Vec<String> {
    values.iter().map(|(name, value)| format!("{name}={}", shorten(value))).collect()
}

/// The CPU time of all these attempts, and the memory of the largest.
fn usage(attempts: &[&AttemptDetail]) -> [String; 2] {
    let cpu = Duration::try_from_secs_f64(attempts.iter().filter_map(|attempt| attempt.cpu_seconds).sum())
        .unwrap_or_default();
    attempts
        .iter()
        .filter_map(|attempt| attempt.peak_memory_bytes)
        .max()
        .map(|peak| [units::duration(cpu), units::size(peak)])
        .unwrap_or_default()
}
