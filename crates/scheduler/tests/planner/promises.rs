//! Random hourly workflows that wait for each other, with failures, operators, backfills, crashes and outages.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use sousa_model::{
    BackfillId, Batch, Change, Command, JobState, Outcome, Remedy, Run, RunId, RunState, Time, Trigger, Values,
};
use sousa_scheduler::{Ledger, Planner, Restart, Scope, remedy, restart};

use crate::world::{Disk, PROJECT, World, catalog, time};

const HOUR: Duration = Duration::from_hours(1);
const HOURS: u32 = 8;

struct Flow {
    is_serial: bool,
    /// The workflow that it waits for, and how many hours back.
    wait: Option<(usize, u32)>,
    text: String,
}

fn flow(random: &mut Rng, at: usize) -> Flow {
    let overlap = random.choice(["wait", "wait", "wait", "parallel", "skip", "replace"]).unwrap();
    let wait = (random.u8(..4) > 0)
        .then(|| random.usize(..=at))
        .map(|upstream| (upstream, if upstream == at { 1 } else { random.u32(..2) }));
    let first = wait.map_or("shell: x".into(), |(upstream, back)| {
        format!("wait_for: {{workflow: w{upstream}, period: {}}}", ["current_hour", "last_hour"][back as usize])
    });
    let beside = if random.bool() { ", c: {shell: x}" } else { "" };
    let text = format!(
        "schedule: {{cron: '{} * * * *', missed: all}}\noverlap: {overlap}\ntasks: {{a: {{{first}}}, \
            b: {{after: a, shell: x, pool: p, retries: 1}}{beside}}}",
        at * 7 % 20
    );
    Flow { is_serial: overlap != "parallel", wait, text }
}

fn resume(planner: &mut Planner, disk: &mut Disk, id: RunId, now: Time, retries: bool) {
    let mut tree = disk.tree(id).unwrap();
    let failed = disk.jobs.values().find(|job| retries && job.key.run == id && job.state == JobState::Failed);
    let mut changes = failed.and_then(|job| remedy(&mut tree, &job.key, Remedy::Retry, now).ok()).unwrap_or_default();
    changes.extend(
        restart(&mut tree, Restart { scope: Scope::Resume, definition: None, params: Values::new(), slots: None }, now)
            .unwrap(),
    );
    planner.amend(tree, changes, disk).unwrap();
}

fn backfill(planner: &mut Planner, workflow: usize, times: impl Iterator<Item = Time>, batch: Batch, now: Time) {
    let listed = planner.catalog().workflow(PROJECT, &format!("w{workflow}")).unwrap().clone();
    times.for_each(|time| {
        _ = planner.submit(listed.run(time, Trigger::Backfill(batch), now), listed.definition.clone())
    });
}

fn hour(time: Time) -> i64 {
    time.0 / 3_600_000_000
}

/// Written apart from the planner: what must hold after every commit.
fn judge(world: &World, flows: &[Flow], changes: &[Change]) -> Result<(), String> {
    let disk = &world.disk;
    let flow = |run: &Run| &flows[run.workflow[1..].parse::<usize>().unwrap()];
    let at_work: Vec<_> =
        world.processes.keys().map(|id| (&disk.attempts[id].job, &disk.runs[&disk.attempts[id].job.run])).collect();
    if at_work.len() > 4 || at_work.iter().filter(|(job, _)| &*job.task == "b").count() > 2 {
        return Err("a limit is passed".into());
    }
    for (_, run) in &at_work {
        let others: BTreeSet<_> = at_work
            .iter()
            .filter(|(_, other)| other.workflow == run.workflow && other.id != run.id)
            .map(|(_, other)| (other.id, other.batch()))
            .collect();
        let own = others.iter().filter(|(_, batch)| *batch == run.batch() && batch.is_some()).count();
        if flow(run).is_serial && own < others.len() || run.batch().is_some_and(|batch| own >= batch.parallel as usize)
        {
            return Err(format!("run {} is at work beside {others:?}", run.id));
        }
    }
    for change in changes {
        let Change::Job(job) = change else { continue };
        let run = &disk.runs[&job.key.run];
        let Some((upstream, back)) =
            flow(run).wait.filter(|_| &*job.key.task == "a" && job.state == JobState::Succeeded)
        else {
            continue;
        };
        let mut runs = disk.runs.values().filter(|other| other.workflow == format!("w{upstream}"));
        let had_begun = |other: &Run| {
            disk.attempts.values().any(|attempt| attempt.job.run == other.id && attempt.started < world.now)
        };
        let is_first = run.workflow == format!("w{upstream}")
            && !runs.clone().any(|other| other.logical_time < run.logical_time && had_begun(other));
        if !is_first
            && !runs.any(|other| {
                other.state == RunState::Succeeded
                    && hour(other.logical_time) == hour(run.logical_time) - i64::from(back)
            })
        {
            return Err(format!("run {} has gone on without its upstream", run.id));
        }
    }
    Ok(())
}

fn play(seed: u64) -> Result<(), String> {
    let (mut random, start) = (Rng::with_seed(seed), time("2024-03-01T00:30:00Z"));
    let flows: Vec<Flow> = (0..random.usize(1..5)).map(|at| flow(&mut random, at)).collect();
    let texts: Vec<String> = flows.iter().map(|flow| flow.text.clone()).collect();
    let (mut world, end, mut batches) = (World::new(&texts, start), start + HOUR * HOURS, 0);
    let mut fate = random.fork();
    world.fate = Box::new(move || {
        (Duration::from_mins(fate.u64(1..50)), if fate.u8(..4) == 0 { Outcome::Failed } else { Outcome::Succeeded })
    });
    while world.now < end {
        let now = world.next().unwrap_or(end).min(world.now + Duration::from_mins(random.u64(1..40))).min(end);
        world.now = now;
        let changes = world.turn(random.u8(..15) > 0, |planner, disk| {
            let Some(run) = random.choice(disk.runs.values().cloned().collect::<Vec<_>>()) else { return };
            match (random.u8(..12), run.state) {
                (..4, RunState::Succeeded) => {}
                (..4, state) if state.is_ended() => resume(planner, disk, run.id, now, random.bool()),
                (4..6, state) if !state.is_ended() => {
                    planner.command(run, if random.bool() { Command::Stop } else { Command::Pause }, disk).unwrap()
                }
                (6, _) if batches < 3 => {
                    batches += 1;
                    let batch = Batch { id: BackfillId(batches), parallel: random.u32(1..4), newest_first: false };
                    backfill(
                        planner,
                        run.workflow[1..].parse().unwrap(),
                        (0..3).map(|back| run.logical_time - HOUR * back),
                        batch,
                        now,
                    );
                }
                _ => {}
            }
        });
        judge(&world, &flows, &changes)?;
        if random.u8(..25) == 0 {
            world.down_until((now + Duration::from_mins(random.u64(..150))).min(end));
        }
    }

    // The operator puts everything right, and all of it must then get through with no one's help.
    world.fate = Box::new(|| (Duration::from_mins(1), Outcome::Succeeded));
    world.set_catalog(catalog(&texts, false));
    for (at, _) in flows.iter().enumerate() {
        let times: Vec<i64> = world
            .disk
            .runs
            .values()
            .filter(|run| run.trigger == Trigger::Schedule && run.workflow == format!("w{at}"))
            .map(|run| hour(run.logical_time) - hour(start))
            .collect();
        if times != (1..=i64::from(HOURS)).collect::<Vec<_>>() {
            return Err(format!("w{at} has fired for the hours {times:?}"));
        }
        let from = start - HOUR * (8 - at as u32) - Duration::from_mins(29);
        let batch = Batch { id: BackfillId(10 + at as i64), parallel: 1, newest_first: false };
        world.turn(true, |planner, _| {
            backfill(planner, at, (0..9 - at as u32).map(|ahead| from + HOUR * ahead), batch, end)
        });
    }
    for _ in 0..HOURS {
        let (broken, now) = (
            world
                .disk
                .runs
                .values()
                .filter(|run| run.state.is_ended() && run.state != RunState::Succeeded)
                .map(|run| run.id)
                .collect::<Vec<_>>(),
            world.now,
        );
        let changes =
            world.turn(true, |planner, disk| broken.into_iter().for_each(|id| resume(planner, disk, id, now, false)));
        judge(&world, &flows, &changes)?;
        while let Some(due) = world.next() {
            world.now = due;
            let changes = world.turn(true, |_, _| {});
            judge(&world, &flows, &changes)?;
        }
    }
    let left: Vec<_> = world
        .disk
        .runs
        .values()
        .filter(|run| run.state != RunState::Succeeded)
        .map(|run| {
            format!(
                "{} {} {} {:?} {}",
                run.id,
                run.workflow,
                hour(run.logical_time) - hour(start),
                run.batch().map(|batch| batch.id.0),
                run.state
            )
        })
        .collect();
    if left.is_empty() { Ok(()) } else { Err(format!("these never end: {left:#?}\n{}", texts.join("\n\n"))) }
}

#[test]
fn each_time_fires_once_runs_take_turns_and_no_wait_ends_early_or_hangs() {
    let seeds = std::env::var("PLANNER_SEEDS").map_or(500, |count| count.parse().unwrap());
    for seed in 0..seeds {
        play(seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
}
