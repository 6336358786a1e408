//! Plays a catalog on a virtual clock, with the planner that a server has and a worker that only takes time.

mod memory;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sousa_model::{
    AttemptId, Change, End, Outcome, Report, RunState, Settings, Time, Trigger, Values, WorkflowId, units,
};
use sousa_params::moment;
use sousa_workflow::{show_cycle, sort};

use crate::{Catalog, Effect, History, Listed, Planned, Planner};
use memory::Memory;

/// What became of one workflow.
#[derive(Debug, Default)]
pub struct Played {
    pub fires: usize,
    pub succeeded: usize,
    pub skipped: usize,
    pub first_fire: Option<Time>,
    pub last_fire: Option<Time>,
    /// From a logical time to its run's success.
    pub longest: Duration,
    /// Each logical time whose deadline was missed, that deadline, and when the run succeeded.
    pub late: Vec<(Time, Time, Option<Time>)>,
    /// Each logical time whose run failed or was replaced, and why.
    pub failed: Vec<(Time, String)>,
    /// Each logical time that waits for what will never happen, and the sentence that says so.
    pub stuck: Vec<(Time, String)>,
    /// How many runs never get their turn.
    pub held_up: usize,
}

#[derive(Debug, Default)]
pub struct Rehearsal {
    pub workflows: BTreeMap<WorkflowId, Played>,
    pub cycles: Vec<String>,
}

/// Fires the workflows that are on from `from` until before `to`, and lets their runs finish. `takes` says how long a
/// task of a workflow does.
pub fn rehearse(
    catalog: Catalog,
    (from, to): (Time, Time),
    settings: &Settings,
    takes: &dyn Fn(&str, &str) -> Duration,
) -> Planned<Rehearsal> {
    let catalog = Arc::new(catalog);
    let (mut memory, mut planner) =
        (Memory::new(catalog.clone(), from), Planner::new(settings, "", BTreeMap::new()).rehearsing());
    let mut rehearsal = Rehearsal::default();
    rehearsal
        .workflows
        .extend(catalog.workflows().filter(|listed| listed.is_on).map(|listed| (listed.id, Played::default())));
    planner.begin(from.just_before(), memory.ids);
    planner.end_clocks_at(to);
    planner.set_catalog(catalog.clone(), &mut memory)?;
    // When each attempt ends, and whether by its timeout.
    let mut ends: BinaryHeap<Reverse<(Time, AttemptId, Option<Duration>)>> = BinaryHeap::new();
    let (mut stops, mut newest) = (Vec::new(), 0);
    let mut now = from;
    while let Some(due) =
        planner.next_due().into_iter().chain(ends.peek().map(|end| end.0.0)).chain(stops.first().map(|_| now)).min()
    {
        now = now.max(due);
        planner.begin(now, memory.ids);
        let report = |attempt, outcome, reason| Report {
            attempt,
            started: None,
            end: End::new(now, outcome, reason),
            outputs: Values::new(),
        };
        stops.drain(..).for_each(|attempt| planner.report(report(attempt, Outcome::Stopped, None)));
        while let Some(&Reverse((_, attempt, limit))) = ends.peek().filter(|end| end.0.0 <= now) {
            ends.pop();
            let reason = limit.map(|limit| format!("timed out after {}", units::duration(limit)));
            planner.report(report(
                attempt,
                if limit.is_some() { Outcome::TimedOut } else { Outcome::Succeeded },
                reason,
            ));
        }
        planner.settle(&mut memory)?;
        let step = planner.end();
        for effect in step.effects {
            match effect {
                Effect::Start(attempt) => {
                    let Some(&job) = planner.scheduler().open_attempts.get(&attempt) else { continue };
                    let run = &planner.scheduler().runs[&job.run];
                    let task = run.task(job.task);
                    let took = takes(&run.record.workflow, &task.name);
                    let limit = task.timeout.fail().filter(|&limit| limit < took);
                    ends.push(Reverse((now + limit.unwrap_or(took), attempt, limit)));
                }
                Effect::Stop(attempt) => stops.push(attempt),
                Effect::Late { workflow, logical_time, deadline, .. } => {
                    rehearsal.workflows.entry(workflow).or_default().late.push((logical_time, deadline, None))
                }
                _ => {}
            }
        }
        let known = newest;
        let mut counted = BTreeSet::new();
        for run in step.changes.iter().filter_map(|change| if let Change::Run(run) = change { Some(run) } else { None })
        {
            let Some(listed) = run
                .project
                .and_then(|project| catalog.workflow(project, &run.workflow))
                .filter(|_| run.id == run.root && run.trigger == Trigger::Schedule)
            else {
                continue;
            };
            let played = rehearsal.workflows.entry(listed.id).or_default();
            if run.id.0 > known && counted.insert(run.id) {
                newest = newest.max(run.id.0);
                played.fires += 1;
                (played.first_fire, played.last_fire) =
                    (played.first_fire.or(Some(run.logical_time)), Some(run.logical_time));
            }
            match run.state {
                RunState::Succeeded => {
                    played.succeeded += 1;
                    played.longest = played.longest.max(now.since(run.logical_time));
                    if let Ok(at) = played.late.binary_search_by_key(&run.logical_time, |late| late.0) {
                        played.late[at].2 = Some(now);
                    }
                }
                RunState::Skipped => played.skipped += 1,
                RunState::Failed | RunState::Stopped => {
                    played.failed.push((run.logical_time, run.reason.clone().unwrap_or_default()))
                }
                _ => {}
            }
        }
    }
    find_stuck(&planner, &memory, to, &mut rehearsal)?;
    Ok(rehearsal)
}

/// Of the waits that are left, those that only a fire after the rehearsal would end are no fault.
fn find_stuck(planner: &Planner, memory: &Memory, to: Time, rehearsal: &mut Rehearsal) -> Planned<()> {
    let catalog = planner.catalog();
    let listed_of = |run: sousa_model::RunId| {
        planner
            .scheduler()
            .live(run)
            .or(memory.queued.get(&run))
            .and_then(|run| catalog.workflow(run.project?, &run.workflow))
    };
    let all: Vec<&Arc<Listed>> = catalog.workflows().collect();
    let positions: HashMap<WorkflowId, usize> = all.iter().enumerate().map(|(at, listed)| (listed.id, at)).collect();
    let (mut upstreams, mut waiters) = (vec![Vec::new(); all.len()], vec![Vec::new(); all.len()]);
    let (mut waits, mut doomed) = (Vec::new(), vec![false; all.len()]);
    for (job, run, gap) in planner.gaps(memory as &dyn History)? {
        let (Some(own), Some(project)) = (listed_of(run.root), run.project) else { continue };
        let upstream =
            catalog.project_of(gap.wanted, project).and_then(|project| catalog.workflow(project, &gap.wanted.workflow));
        let (at, pending) = (
            positions[&own.id],
            gap.run.filter(|_| !gap.is_failure).and_then(|run| listed_of(run.root)).map(|listed| positions[&listed.id]),
        );
        let will_fire = upstream
            .filter(|upstream| upstream.id != own.id)
            .and_then(|listed| catalog.timetable(listed))
            .is_some_and(|timetable| timetable.between(gap.interval.0.max(to), gap.interval.1).next().is_some());
        if let Some(other) = pending.filter(|&other| other != at && !upstreams[at].contains(&other)) {
            upstreams[at].push(other);
            waiters[other].push(at);
        }
        doomed[at] |= pending.is_none() && !will_fire;
        let sentence = format!("`{job}` waits for {}", gap.describe(catalog, project, &moment::stored_zone(&run.zone)));
        waits.push((at, run.logical_time, sentence));
    }
    let (order, cycles) = sort(all.len(), |at| &upstreams[at], |at| &waiters[at]);
    rehearsal.cycles = cycles.iter().map(|cycle| show_cycle(cycle, |at| all[at].name())).collect();
    let mut is_free = vec![false; all.len()];
    for at in order {
        is_free[at] = !doomed[at] && upstreams[at].iter().all(|&other| is_free[other]);
    }
    // Nor is a run late that is only cut off.
    let queued = memory.queued.values().filter_map(|run| Some((positions[&listed_of(run.id)?.id], run.logical_time)));
    for (at, time) in waits.iter().map(|&(at, time, _)| (at, time)).chain(queued).filter(|&(at, _)| is_free[at]) {
        rehearsal.workflows.entry(all[at].id).or_default().late.retain(|late| late.0 != time);
    }
    waits.sort();
    for (at, logical_time, sentence) in waits.into_iter().filter(|(at, ..)| !is_free[*at]) {
        rehearsal.workflows.entry(all[at].id).or_default().stuck.push((logical_time, sentence));
    }
    for listed in
        memory.queued.keys().filter_map(|&run| listed_of(run)).filter(|listed| !is_free[positions[&listed.id]])
    {
        rehearsal.workflows.entry(listed.id).or_default().held_up += 1;
    }
    Ok(())
}
