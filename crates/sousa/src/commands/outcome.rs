//! What is said when a run has ended.

use std::io::{self, Write};

use anyhow::{Result, bail};
use sousa_model::{Attempt, Job, JobState, RunId, RunState, counted, units};

use crate::report::{self, Reader, Report};
use crate::{Exit, FAILED, tail, text};

const MOST_FAILURES: usize = 3;
const LOG_LINES: usize = 20;

pub fn print(mut reader: Reader, id: RunId, json: bool) -> Result<()> {
    let report = reader.read(id)?;
    // The exit code tells of the run, whether or not anyone reads this.
    let _ = if json {
        text::print_json(&report.document(reader.store.home(), None))
    } else {
        writeln!(io::stdout(), "{}", summary(&report))
    };
    if report.run().state == RunState::Succeeded {
        return Ok(());
    }
    let mut shown = 0;
    failures(&mut reader, &report, "", &mut shown)?;
    if shown > MOST_FAILURES {
        text::say(&format!("\nMore failed; `sousa why {id}` lists them."));
    }
    let advice = match report.run().state {
        RunState::Failed => "To run what did not succeed (with --latest, from a corrected file):",
        _ => "To carry on:",
    };
    text::say(&format!("\n{advice}\n\n  sousa resume {id}"));
    bail!(Exit(FAILED))
}

/// Such as `Run 3 of daily failed after 2s: …`, with how many tasks ended how.
pub fn summary(report: &Report) -> String {
    let run = report.run();
    let mut states: Vec<JobState> =
        report.entries().filter(|entry| entry.item.is_none()).map(|entry| entry.job.state).collect();
    states.sort();
    let name =
        |state: JobState| if state == JobState::Waiting && run.state.is_ended() { "not run" } else { state.into() };
    let counts: Vec<String> =
        states.chunk_by(PartialEq::eq).map(|same| format!("{} {}", same.len(), name(same[0]))).collect();
    let counts = if counts.len() == 1 && states[0] == JobState::Succeeded {
        counted(states.len(), "task")
    } else {
        counts.join(", ")
    };
    let (state, took) = (text::state(report.state), units::duration(report::took(run)));
    let how = match run.state {
        _ if report.state == "interrupted" => format!("is {state}"),
        RunState::Succeeded => format!("{state} in {took}"),
        RunState::Failed => format!("{state} after {took}"),
        RunState::Stopped | RunState::Paused => format!("was {state} after {took}"),
        _ => format!("is {state}, {took} in"),
    };
    let reason = run.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
    format!("Run {} of {} {how}{reason} ({counts})", run.id, run.workflow)
}

/// Shows the ends of the logs of the jobs that failed themselves, and not just because a part of them did.
fn failures(reader: &mut Reader, report: &Report, prefix: &str, shown: &mut usize) -> Result<()> {
    let timed_out =
        report.run().state == RunState::Failed && report.entries().all(|entry| entry.job.state != JobState::Failed);
    let wanted = if timed_out || report.run().state == RunState::Stopped && !prefix.is_empty() {
        JobState::Stopped
    } else {
        JobState::Failed
    };
    for entry in report.entries().filter(|entry| entry.job.state == wanted && !report.view.is_handled(entry.task)) {
        if *shown > MOST_FAILURES {
            break;
        }
        let (label, before) = (format!("{prefix}{}", entry.job.key), *shown);
        if let Some(child) = entry.job.child {
            let child = reader.read(child)?;
            failures(reader, &child, &format!("{label}/"), shown)?;
        }
        if *shown > before || entry.item.is_none() && report.view.items(entry.task).any(|item| item.state == wanted) {
            continue;
        }
        *shown += 1;
        if *shown <= MOST_FAILURES {
            let attempt = report.attempts(entry.job).last().filter(|attempt| is_to_blame(attempt, entry.job));
            let lines = attempt
                .map(|attempt| tail::last_lines(&reader.store.home().log(attempt.job.run, attempt.id), LOG_LINES));
            let lines: String = lines.iter().flatten().map(|line| format!("\n  | {line}")).collect();
            let sentence = format!("{} {}", console::style(label).for_stderr().red().bold(), report.why(entry));
            text::say(&format!("\n{sentence}{}{lines}", if lines.is_empty() { "" } else { ". Its log ends:" }));
        }
    }
    Ok(())
}

/// A job can fail without an attempt, in its `when` for one, and its last log is then of an earlier time.
fn is_to_blame(attempt: &Attempt, job: &Job) -> bool {
    job.state == JobState::Stopped || attempt.end.as_ref().is_some_and(|end| end.reason == job.reason)
}
