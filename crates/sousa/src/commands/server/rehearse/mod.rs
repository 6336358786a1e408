mod cast;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Serialize;
use sousa_api::Stamp;
use sousa_model::{Settings, Time, counted, units};
use sousa_params::moment;
use sousa_scheduler::Listed;
use sousa_scheduler::rehearsal::{self, Played};

use crate::arguments::Rehearse;
use crate::setup::Setup;
use crate::{Exit, FAILED, text};

/// Each takes some microseconds and a hundred bytes.
const MOST_FIRES: usize = 10_000_000;

#[derive(Serialize)]
struct Report {
    workflows: Vec<Row>,
    cycles: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    zone: String,
    fires: usize,
    succeeded: usize,
    skipped: usize,
    first_fire: Option<Stamp>,
    last_fire: Option<Stamp>,
    /// From a logical time to its run's success.
    longest_seconds: f64,
    never_met: Vec<Finding>,
    /// Runs in line behind those.
    held_up: usize,
    missed_deadlines: Vec<Finding>,
    failed: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    logical_time: Stamp,
    reason: String,
}

pub fn rehearse(setup: &Setup, asked: &Rehearse) -> Result<()> {
    let (catalog, experience) = cast::assemble(setup, &asked.paths)?;
    let own: Vec<Arc<Listed>> = catalog.workflows().filter(|listed| listed.is_on).cloned().collect();
    // The dates are days where the schedules are, if they agree on that.
    let zones: BTreeSet<&str> =
        own.iter().filter(|listed| listed.workflow().schedule.is_some()).map(|listed| &*listed.zone).collect();
    let zone = moment::stored_zone(zones.first().filter(|_| zones.len() == 1).unwrap_or(&&*experience.zone));
    let from = moment::parse(&asked.range.from, &zone).map_err(|error| anyhow!("--from: {error}"))?;
    let to = moment::parse_end(&asked.range.to, &zone).map_err(|error| anyhow!("--to: {error}"))?;
    ensure!(from < to, "the range ends before it starts; swap --from and --to");
    let timetables: Vec<_> = own.iter().filter_map(|listed| catalog.timetable(listed)).collect();
    let fires = timetables.iter().flat_map(|timetable| timetable.between(from, to)).take(MOST_FIRES + 1).count();
    ensure!(fires <= MOST_FIRES, "that would be more than {MOST_FIRES} runs; take a shorter range");

    let known = |workflow: &str, task: &str| {
        experience.seconds.get(workflow)?.get(task).and_then(|&seconds| Duration::try_from_secs_f64(seconds).ok())
    };
    let tasks = || {
        own.iter().flat_map(|listed| {
            listed
                .workflow()
                .tasks
                .iter()
                .filter(|task| task.kind.takes_slot())
                .map(|task| known(listed.name(), &task.name))
        })
    };
    let worker_slots = asked.slots.map_or(experience.worker_slots, |slots| slots.get() as usize);
    text::say(&format!(
        "From {} to {}, on {}. Of {}, {} have past durations, and the others take {}.",
        moment::local(from, &zone),
        moment::named(to.just_before(), &zone),
        counted(worker_slots, "slot"),
        counted(tasks().count(), "task"),
        tasks().flatten().count(),
        units::duration(asked.assume)
    ));
    let settings = Settings { worker_slots, worker_groups: experience.worker_groups.clone(), ..setup.settings.clone() };
    let mut played = rehearsal::rehearse(catalog, (from, to), &settings, &|workflow, task| {
        known(workflow, task).unwrap_or(asked.assume)
    })
    .map_err(|error| anyhow!(error))?;
    let report = Report {
        workflows: own
            .iter()
            .map(|listed| row(listed, played.workflows.remove(&listed.id).unwrap_or_default()))
            .collect(),
        cycles: played.cycles,
    };
    let problems = problems(&report);
    // The exit code matters even if no one reads this.
    let _ = if asked.format.json { text::print_json(&report) } else { print(&report, &problems) };
    if !problems.is_empty() {
        bail!(Exit(FAILED));
    }
    Ok(())
}

fn row(listed: &Listed, played: Played) -> Row {
    let zone = listed.time_zone();
    let stamp = |time| Stamp::new(time, &zone);
    let finding = |(time, reason): (Time, String)| Finding { logical_time: stamp(time), reason };
    let late = |(time, deadline, ended): (Time, Time, Option<Time>)| {
        let how = ended
            .map_or("does not succeed".into(), |ended| format!("is {} late", units::duration(ended.since(deadline))));
        finding((time, format!("it is due by {}, and {how}", moment::local(deadline, &zone))))
    };
    // When a workflow that has no schedule is started cannot be known.
    let is_scheduled = listed.workflow().schedule.is_some();
    Row {
        name: listed.name().into(),
        zone: listed.zone.clone(),
        fires: played.fires,
        succeeded: played.succeeded,
        skipped: played.skipped,
        first_fire: played.first_fire.map(stamp),
        last_fire: played.last_fire.map(stamp),
        longest_seconds: played.longest.as_secs_f64(),
        never_met: played.stuck.into_iter().map(finding).collect(),
        held_up: played.held_up,
        missed_deadlines: played.late.into_iter().filter(|_| is_scheduled).map(late).collect(),
        failed: played.failed.into_iter().map(finding).collect(),
    }
}

/// The first of each kind in each workflow.
fn problems(report: &Report) -> Vec<String> {
    let mut lines: Vec<String> = report.cycles.iter().map(|cycle| format!("cycle: {cycle}")).collect();
    for row in &report.workflows {
        for (kind, findings, held_up) in [
            ("never met", &row.never_met, row.held_up),
            ("missed deadline", &row.missed_deadlines, 0),
            ("fails", &row.failed, 0),
        ] {
            let Some(first) = findings.first() else { continue };
            let more = [(findings.len() - 1, "like it"), (held_up, "in line behind")]
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("; {count} more {what}"));
            lines.push(format!(
                "{kind}: {} for {}: {}{}",
                row.name,
                moment::local(first.logical_time.0, &moment::stored_zone(&row.zone)),
                first.reason,
                more.collect::<String>()
            ));
        }
    }
    lines
}

fn print(report: &Report, problems: &[String]) -> io::Result<()> {
    let cells = |row: &Row| {
        let time = |stamp: Option<Stamp>| {
            stamp.map_or(String::new(), |stamp| moment::local(stamp.0, &moment::stored_zone(&row.zone)))
        };
        let longest = if row.succeeded == 0 {
            String::new()
        } else {
            units::duration(Duration::from_secs_f64(row.longest_seconds))
        };
        vec![
            row.name.clone(),
            row.fires.to_string(),
            row.succeeded.to_string(),
            row.skipped.to_string(),
            time(row.first_fire),
            time(row.last_fire),
            longest,
        ]
    };
    let (mut out, heading) = (
        BufWriter::new(io::stdout().lock()),
        text::heading(["WORKFLOW", "FIRES", "SUCCEED", "SKIPPED", "FIRST", "LAST", "LONGEST"]),
    );
    text::table(&mut out, &[heading].into_iter().chain(report.workflows.iter().map(cells)).collect::<Vec<_>>())?;
    writeln!(
        out,
        "\n{}",
        if problems.is_empty() { "Every dependency and every deadline is met.".into() } else { problems.join("\n") }
    )?;
    out.flush()
}
