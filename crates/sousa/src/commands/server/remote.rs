//! Starts and steers runs on a server, and shows them as `sousa run` does.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::num::NonZeroU32;

use anyhow::{Result, bail};
use reqwest::Method;
use reqwest::blocking::Response;
use sousa_api::{
    EventQuery, JobChoice, LARGEST_PAGE, Rerun, Resume, ResumeMany, ResumedMany, RunSummary, Steered, WaitQuery,
};
use sousa_control::Observer;
use sousa_model::{AttemptId, Remedy, RunId, RunState, listed};

use crate::arguments::{Again, Part, Trigger, Watch};
use crate::client::{Client, patiently};
use crate::commands::logs::Follower;
use crate::commands::{outcome, remedy, run};
use crate::place::Place;
use crate::progress::Progress;
use crate::setup::Setup;
use crate::{Exit, FAILED, text};

/// Opened before a run is started, so that nothing of it is missed.
struct Watcher<'a> {
    setup: &'a Setup,
    client: &'a Client,
    watch: &'a Watch,
    events: Option<Response>,
    /// The attempts up to this one are of earlier starts.
    earlier: AttemptId,
}

impl<'a> Watcher<'a> {
    fn new(setup: &'a Setup, client: &'a Client, watch: &'a Watch, run: Option<RunId>) -> Result<Watcher<'a>> {
        let query = EventQuery { project: run.is_none().then(|| client.project().into()), run: run.map(|run| run.0) };
        let events = (!watch.quiet && !watch.detach)
            .then(|| client.send(client.request(Method::GET, "/events").query(&query)))
            .transpose()?;
        let mut earlier = AttemptId(0);
        let mut runs = Vec::from_iter(run.filter(|_| watch.logs));
        while let Some(run) = runs.pop() {
            for job in Place::Server(client.clone()).detail(run, None, false)?.jobs() {
                earlier = job.attempts.last().map_or(earlier, |attempt| attempt.id.max(earlier));
                runs.extend(job.run);
            }
        }
        Ok(Watcher { setup, client, watch, events, earlier })
    }

    /// Ends as `sousa run` does. The run goes on if this process is ended.
    fn see_through(self, run: &RunSummary, how: &str) -> Result<()> {
        let (place, watch) = (Place::Server(self.client.clone()), self.watch);
        run::say_start(run, watch, how);
        if watch.detach {
            return Ok(if watch.json { text::print_json(run) } else { writeln!(io::stdout(), "{}", run.id) }?);
        }
        if run.state == RunState::Queued && !watch.quiet {
            text::say(&outcome::summary(&place.detail(run.id, None, true)?));
        }
        let follower = watch.logs.then(|| Follower::start(Place::Server(self.client.clone()), run.id, self.earlier));
        if let Some(events) = self.events.filter(|_| !run.state.is_ended()) {
            let tasks = || {
                place
                    .detail(run.id, None, false)
                    .map(|detail| detail.tasks.into_iter().map(|task| (task.name, task.state)).collect())
                    .unwrap_or_default()
            };
            let mut progress = Progress::new(run, None, watch, tasks);
            // If the stream breaks off, the end is still waited for below.
            for event in BufReader::new(events)
                .lines()
                .map_while(Result::ok)
                .filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
            {
                progress.hear(event);
                if progress.has_ended() {
                    break;
                }
            }
        }
        wait_for_end(self.client, run.id)?;
        follower.into_iter().for_each(Follower::finish);
        outcome::print(self.setup, &place, run.id, watch.json)
    }
}

pub fn wait_for_end(client: &Client, run: RunId) -> Result<RunSummary> {
    loop {
        match patiently(|| {
            client.get::<RunSummary>(&format!("/runs/{run}/summary"), &WaitQuery { wait: Some("30s".into()) })
        }) {
            Ok(run) if run.state.is_ended() => return Ok(run),
            Ok(_) => {}
            Err(error) => {
                text::say(&format!("error: {error}\nRun {run} may go on; `sousa why {run}` says how it stands."));
                bail!(Exit(FAILED));
            }
        }
    }
}

fn slots(watch: &Watch) -> Option<NonZeroU32> {
    watch.slots.and_then(NonZeroU32::new)
}

pub fn trigger(
    setup: &Setup,
    client: &Client,
    Trigger { workflow, params, moment, part, wait, watch, once }: Trigger,
) -> Result<()> {
    let watch = Watch { detach: !wait && !watch.logs, ..watch };
    let request = sousa_api::Trigger {
        at: moment.at,
        zone: moment.zone,
        params: setup.params(&params)?,
        part: part.selection(),
        slots: slots(&watch),
    };
    client.announce(Some(client.project()));
    let watcher = Watcher::new(setup, client, &watch, None)?;
    let run: RunSummary =
        client.start(&client.of_workflow(&workflow, "/runs"), &request, once.idempotency_key.as_deref())?;
    // Its end may be long past, if the key was used before.
    let watcher = Watcher { events: watcher.events.filter(|_| once.idempotency_key.is_none()), ..watcher };
    watcher.see_through(
        &run,
        &run.reason
            .as_ref()
            .filter(|_| watch.detach)
            .map_or(String::new(), |reason| format!(" is {}: {reason}", run.state)),
    )
}

pub fn command(client: &Client, run: RunId, verb: &str) -> Result<Steered> {
    client.call(Method::POST, &format!("/runs/{run}/{verb}"), &())
}

/// Gives the run's states before and after.
pub fn stop(client: &Client, run: RunId) -> Result<(RunState, RunState)> {
    let Steered { was, run: now, .. } = command(client, run, "stop")?;
    Ok((was, if now.state.is_ended() { now } else { wait_for_end(client, run)? }.state))
}

fn start_again(client: &Client, run: RunId, verb: &str, request: &impl serde::Serialize) -> Result<Steered> {
    let steered: Steered = client.start(&format!("/runs/{run}/{verb}"), request, None)?;
    steered.notes.iter().for_each(|note| text::warn(note));
    Ok(steered)
}

fn resumption(setup: &Setup, again: &Again) -> Result<Resume> {
    Ok(Resume { latest: again.latest, params: setup.params(&again.params)?, slots: slots(&again.watch) })
}

pub fn resume(setup: &Setup, client: &Client, run: &RunSummary, again: &Again) -> Result<()> {
    let (request, watcher) = (resumption(setup, again)?, Watcher::new(setup, client, &again.watch, Some(run.id))?);
    let steered = start_again(client, run.id, "resume", &request)?;
    if steered.was == RunState::Succeeded {
        text::say(&format!(
            "Nothing is left to do. To run its tasks again: sousa rerun {}{}",
            run.id,
            setup.flags(false)
        ));
    }
    watcher.see_through(&steered.run, if steered.was == RunState::Succeeded { "" } else { ", resumed" })
}

/// Gives those that did not succeed or, when not waited for, were refused.
pub fn resume_many(setup: &Setup, client: &Client, runs: &[RunSummary], again: &Again) -> Result<Vec<RunId>> {
    client.announce(Some(&listed(runs.iter().filter_map(|run| run.project.as_ref()).collect::<BTreeSet<_>>())));
    let (request, mut resumed, mut failed) = (resumption(setup, again)?, Vec::new(), Vec::new());
    for part in runs.chunks(LARGEST_PAGE) {
        let many: ResumedMany = client.start(
            "/resume",
            &ResumeMany { runs: part.iter().map(|run| run.id).collect(), with: request.clone() },
            None,
        )?;
        for Steered { run, notes, .. } in many.resumed {
            run::say_start(&run, &again.watch, ", resumed");
            notes.iter().for_each(|note| text::warn(note));
            resumed.push(run.id);
        }
        for (run, refusal) in part.iter().filter_map(|run| Some((run, many.refused.get(&run.id.to_string())?))) {
            text::say(&format!("error: {refusal}"));
            failed.push(run.id);
        }
    }
    if !again.watch.detach {
        failed.extend(wait_for_all(client, &resumed, again.watch.json)?);
    }
    Ok(failed)
}

/// Says how each ends, and gives those that did not succeed.
pub fn wait_for_all(client: &Client, runs: &[RunId], json: bool) -> Result<Vec<RunId>> {
    let mut ended = Vec::new();
    for &id in runs {
        let run = wait_for_end(client, id)?;
        let reason = run.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        text::say(&format!(
            "Run {id} of {} for {} {}{reason}",
            run.workflow,
            text::logical_time(&run),
            text::state(run.state)
        ));
        ended.push(run);
    }
    if json {
        let _ = text::print_json(&ended);
    }
    Ok(ended.into_iter().filter(|run| run.state != RunState::Succeeded).map(|run| run.id).collect())
}

pub fn rerun(
    setup: &Setup,
    client: &Client,
    run: &RunSummary,
    again: &Again,
    part: &Part,
    downstream: bool,
) -> Result<()> {
    let (Resume { latest, params, slots }, watcher) =
        (resumption(setup, again)?, Watcher::new(setup, client, &again.watch, Some(run.id))?);
    let steered =
        start_again(client, run.id, "rerun", &Rerun { latest, params, slots, part: part.selection(), downstream })?;
    let after: Vec<RunId> =
        steered.downstream.iter().flat_map(|backfill| &backfill.runs).filter_map(|run| run.id).collect();
    match &steered.downstream {
        Some(sousa_api::Backfill { id: Some(id), runs, .. }) => {
            text::say(&format!("Downstream, as backfill {id}:"));
            super::backfill::preview(&mut io::stderr(), client, runs)?;
        }
        Some(_) => text::say("Nothing has waited for this run."),
        None => {}
    }
    watcher.see_through(&steered.run, ", again")?;
    if !again.watch.detach && !wait_for_all(client, &after, false)?.is_empty() {
        bail!(Exit(FAILED));
    }
    Ok(())
}

pub fn remedy(
    setup: &Setup,
    client: &Client,
    run: &RunSummary,
    label: &str,
    which: Remedy,
    watch: &Watch,
) -> Result<()> {
    let watcher = (which == Remedy::Retry).then(|| Watcher::new(setup, client, watch, Some(run.root))).transpose()?;
    let steered = start_again(
        client,
        run.id,
        if which == Remedy::Retry { "retry" } else { "mark-success" },
        &JobChoice { task: label.into() },
    )?;
    match watcher.filter(|_| steered.was.is_ended()) {
        Some(watcher) => watcher.see_through(&steered.run, ", resumed"),
        None => remedy::say_done(setup, label, which, run.root, steered.run.state),
    }
}
