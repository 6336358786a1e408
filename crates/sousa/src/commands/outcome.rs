//! What is said when a run has ended.

use std::io::{self, Write};

use anyhow::{Result, bail};
use sousa_api::{AttemptDetail, JobDetail, RunDetail};
use sousa_model::{JobState, RunId, RunState, counted, units};

use crate::place::Place;
use crate::setup::Setup;
use crate::{Exit, FAILED, text};

const MOST_FAILURES: usize = 3;
const LOG_LINES: usize = 20;

pub fn print(setup: &Setup, place: &Place, id: RunId, json: bool) -> Result<()> {
    let detail = place.detail(id, None, !json)?;
    // The exit code tells of the run, whether or not anyone reads this.
    let _ = if json { text::print_json(&detail) } else { writeln!(io::stdout(), "{}", summary(&detail)) };
    if detail.run.state == RunState::Succeeded {
        return Ok(());
    }
    let (mut shown, flags) = (0, setup.flags(matches!(place, Place::Here(_))));
    failures(place, &detail, "", &mut shown)?;
    if shown > MOST_FAILURES {
        text::say(&format!("\nMore failed; `sousa why {id}{flags}` lists them."));
    }
    let advice = match detail.run.state {
        RunState::Failed => "To run what did not succeed (with --latest, from a corrected file):",
        RunState::Skipped => "To run it after all:",
        _ => "To carry on:",
    };
    text::say(&format!("\n{advice}\n\n  sousa resume {id}{flags}"));
    bail!(Exit(FAILED))
}

pub fn state_name(state: JobState, detail: &RunDetail) -> &'static str {
    if state == JobState::Waiting && detail.run.state.is_ended() { "not run" } else { state.into() }
}

/// Such as `Run 3 of daily failed after 2s: …`, with how many tasks ended how.
pub fn summary(detail: &RunDetail) -> String {
    let run = &detail.run;
    let counts = match detail.counts.get(&JobState::Succeeded) {
        Some(&count) if detail.counts.len() == 1 => counted(count, "task"),
        _ => detail
            .counts
            .iter()
            .map(|(&state, count)| format!("{count} {}", state_name(state, detail)))
            .collect::<Vec<_>>()
            .join(", "),
    };
    let (state, took) = (text::state(run.state), units::duration(run.took()));
    let how = match run.state {
        RunState::Interrupted | RunState::Queued => format!("is {state}"),
        RunState::Skipped => format!("was {state}"),
        RunState::Succeeded => format!("{state} in {took}"),
        RunState::Failed => format!("{state} after {took}"),
        RunState::Stopped | RunState::Paused => format!("was {state} after {took}"),
        _ => format!("is {state}, {took} in"),
    };
    let reason = run.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
    format!("Run {} of {} {how}{reason} ({counts})", run.id, run.workflow)
}

/// Shows the ends of the logs of the jobs that failed themselves, and not just because a part of them did.
fn failures(place: &Place, detail: &RunDetail, prefix: &str, shown: &mut usize) -> Result<()> {
    let timed_out = detail.run.state == RunState::Failed && detail.jobs().all(|job| job.state != JobState::Failed);
    let wanted = if timed_out || detail.run.state == RunState::Stopped && !prefix.is_empty() {
        JobState::Stopped
    } else {
        JobState::Failed
    };
    for job in detail.jobs().filter(|job| job.state == wanted && !job.handled) {
        if *shown > MOST_FAILURES {
            break;
        }
        let (label, before) = (format!("{prefix}{}", job.label), *shown);
        if let Some(child) = job.run {
            failures(place, &place.detail(child, None, true)?, &format!("{label}/"), shown)?;
        }
        if *shown > before || job.items.iter().any(|item| item.state == wanted) {
            continue;
        }
        *shown += 1;
        if *shown <= MOST_FAILURES {
            let attempt = job.attempts.last().filter(|attempt| is_to_blame(attempt, job));
            let lines = attempt.map(|attempt| place.last_lines(detail.run.id, &job.label, attempt.number, LOG_LINES));
            let lines: String = lines.iter().flatten().map(|line| format!("\n  | {line}")).collect();
            let sentence = format!("{} {}", console::style(label).for_stderr().red().bold(), job.why());
            text::say(&format!("\n{sentence}{}{lines}", if lines.is_empty() { "" } else { ". Its log ends:" }));
        }
    }
    Ok(())
}

/// A job can fail without an attempt, in its `when` for one, and its last log is then of an earlier time.
fn is_to_blame(attempt: &AttemptDetail, job: &JobDetail) -> bool {
    attempt.run.is_none()
        && (job.state == JobState::Stopped
            || attempt.reason.as_ref().is_some_and(|reason| job.why().starts_with(reason)))
}
