//! The owner's loop, the user, and the accidents.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use sousa_model::{Change, Command, DefinitionId, Remedy, Run, RunState, Selection, Settings, Time, Values};
use sousa_scheduler::{Effect, Event, Holds, Restart, Scheduler, Scope, View, remedy, restart};
use sousa_workflow::Definition;

use crate::disk::{Disk, ROOT};
use crate::machine::Machine;
use crate::rules::Rules;
use crate::workflows::Workflows;

/// Ways to break the design, each of which the rules must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    ActBeforeCommit,
    LoseACommit,
    ForgetBeforeCommit,
    IgnoreTheSpool,
    TrustTheSpoolAfterARestart,
    LeaveOrphans,
    ReportStoppedAtOnce,
    CallSilenceDeath,
}

pub struct World {
    random: Rng,
    now: Time,
    /// How far the owner's clock is behind.
    skew: i64,
    /// One in this many chances of an accident is taken; none once things have calmed down.
    odds: Option<u32>,
    definition: Arc<Definition>,
    disk: Disk,
    machine: Machine,
    rules: Rules,
    owner: Option<Scheduler>,
    events: Vec<Event>,
    story: Vec<(Time, Told)>,
    pub seen: BTreeMap<String, usize>,
}

#[derive(Debug)]
#[allow(dead_code, reason = "read through Debug, when a seed fails")]
enum Told {
    Happened(String),
    Committed(Change),
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> World {
        let mut random = Rng::with_seed(seed);
        let workflows = Workflows::random(&mut random);
        let (now, mut disk, mut machine) = (Time(1_000_000_000), Disk::default(), Machine::default());
        machine.sabotage = sabotage;
        let selection = if random.u8(..8) == 0 { part(&mut random, &workflows) } else { Selection::default() };
        disk.apply(Change::Run(Run { selection, ..Run::new(ROOT, "w0", DefinitionId(1), "UTC", now) }.into()));
        let (definition, odds) = (Arc::new(workflows.definition()), Some(random.u32(6..60)));
        let rules = Rules::new(workflows, definition.clone(), random.usize(1..5));
        World {
            random,
            now,
            skew: 0,
            odds,
            definition,
            disk,
            machine,
            rules,
            owner: None,
            events: Vec::new(),
            story: Vec::new(),
            seen: BTreeMap::new(),
        }
    }

    pub fn story(&self) -> String {
        let files = self.rules.workflows.0.iter().map(|workflow| workflow.text.clone());
        files.chain(self.story.iter().map(|(at, told)| format!("{} {told:?}", at.0))).collect::<Vec<_>>().join("\n")
    }

    pub fn play(&mut self) -> Result<(), String> {
        let mut restarts = 0;
        for turn in 0..20_000 {
            // In the end nothing goes wrong any more, and the run must then come to an end.
            self.odds = self.odds.filter(|_| turn < 300);
            let state = self.disk.runs[&ROOT].state;
            if self.owner.is_none() {
                let again = state != RunState::Succeeded || self.random.u8(..4) == 0;
                if state.is_ended() && (restarts == 4 || !again) {
                    return self.rules.at_rest(&self.disk, &self.machine);
                }
                restarts += usize::from(state.is_ended());
                self.take_over();
            }
            if self.owner.is_some() {
                self.step()?;
            }
            self.meddle();
            self.pass_time()?;
        }
        Err("the run never ends".into())
    }

    fn chance(&mut self, rarity: u32, what: &str) -> bool {
        let happens = self.odds.is_some_and(|odds| self.random.u32(..odds * rarity) == 0);
        if happens {
            self.note(what.to_owned());
        }
        happens
    }

    fn note(&mut self, what: String) {
        *self.seen.entry(what.clone()).or_default() += 1;
        self.story.push((self.now, Told::Happened(what)));
    }

    fn clock(&self) -> Time {
        Time(self.now.0 - self.skew)
    }

    /// `retry` or `mark-success` of any job, which is mostly refused.
    fn try_remedy(&mut self) {
        let Some(job) = self.random.choice(self.disk.jobs.keys()).cloned() else { return };
        let (which, now) = (if self.random.bool() { Remedy::Retry } else { Remedy::MarkSuccess }, self.clock());
        let Ok(changes) = remedy(&mut self.disk.tree(&self.definition), &job, which, now) else { return };
        self.note("remedy".into());
        self.rules.remedied(&changes, &self.disk);
        self.commit_unjudged(changes);
    }

    fn commit_unjudged(&mut self, changes: Vec<Change>) {
        for change in changes {
            self.story.push((self.now, Told::Committed(change.clone())));
            self.disk.apply(change);
        }
    }

    fn take_over(&mut self) {
        if self.random.u8(..3) == 0 {
            self.try_remedy();
        }
        let state = self.disk.runs[&ROOT].state;
        let mut tree = self.disk.tree(&self.definition);
        let is_rerun = state == RunState::Succeeded || state.is_ended() && self.random.u8(..5) == 0;
        let selection =
            if self.random.bool() { part(&mut self.random, &self.rules.workflows) } else { Selection::default() };
        let scope = if is_rerun { Scope::Rerun(selection) } else { Scope::Resume };
        let is_corrected = !state.is_stopping() && self.random.u8(..8) == 0;
        let params = Values::from_iter(is_corrected.then(|| ("other".to_owned(), self.now.0.to_string())));
        let request = Restart { scope, definition: None, params, slots: None };
        let Ok(changes) = restart(&mut tree, request, self.clock()) else { return };
        self.note(if is_rerun { "rerun" } else { "resume" }.into());
        self.rules.asked(
            &changes,
            is_rerun,
            is_corrected || matches!(state, RunState::Failed | RunState::Stopped),
            &self.disk,
        );
        self.commit_unjudged(changes);
        self.owner = Some(Scheduler::new(
            Settings { slots: self.rules.slots, ..Settings::default() },
            &self.machine.boot.to_string(),
        ));
        self.events = vec![Event::Open(tree)];
    }

    fn crash(&mut self) {
        self.owner = None;
        self.events.clear();
        self.machine.owner_died();
    }

    /// Decide, commit, act.
    fn step(&mut self) -> Result<(), String> {
        let mut reports = std::mem::take(&mut self.machine.reports);
        self.random.shuffle(&mut reports);
        if self.chance(1, "report held back") {
            self.machine.reports.extend(reports.pop());
        }
        if self.chance(1, "report repeated") {
            self.machine.reports.extend(reports.first().cloned());
        }
        let events: Vec<Event> = self.events.drain(..).chain(reports.into_iter().map(Event::Ended)).collect();
        let (now, ids) = (self.clock(), self.disk.next_ids());
        let step = self.owner.as_mut().unwrap().step(events, now, ids);

        match self.machine.sabotage {
            Some(Sabotage::ActBeforeCommit) => step.effects.iter().try_for_each(|effect| self.act(effect))?,
            Some(Sabotage::ForgetBeforeCommit) => {
                step.effects
                    .iter()
                    .filter(|effect| matches!(effect, Effect::Forget(_)))
                    .try_for_each(|effect| self.act(effect))?;
            }
            _ => {}
        }
        if self.chance(1, "crash before commit") {
            self.crash();
            return Ok(());
        }
        let is_dropped = self.machine.sabotage == Some(Sabotage::LoseACommit) && self.chance(1, "commit lost");
        for change in step.changes {
            self.story.push((self.now, Told::Committed(change.clone())));
            let what = self.rules.before(&change, &self.disk, &self.machine)?;
            *self.seen.entry(what).or_default() += 1;
            if !is_dropped {
                self.disk.apply(change);
            }
        }
        self.rules.after_commit(&self.disk)?;

        for effect in step.effects.iter().map(Some).chain([None]) {
            if self.chance(2, "crash between effects") {
                self.crash();
                return Ok(());
            }
            effect.map(|effect| self.act(effect)).transpose()?;
        }
        if self.owner.as_ref().unwrap().is_idle() {
            self.crash();
        }
        Ok(())
    }

    fn act(&mut self, effect: &Effect) -> Result<(), String> {
        let owner = self.owner.as_ref().unwrap();
        let (id, launch) = match *effect {
            Effect::Start(id) if owner.attempt(id).is_none() => return Ok(()),
            Effect::Start(id) => (id, Some(owner.launch(id, sousa_params::Secrets::Given(&Values::new()))?)),
            Effect::Stop(id) => (id, None),
            Effect::Forget(id) => {
                self.machine.forget(id);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let Some(attempt) = owner.attempt(id).cloned() else { return Ok(()) };
        let fails = self.odds.is_some() && self.random.u8(..6) == 0;
        let what = self.machine.order(&attempt, launch.as_ref(), self.now, fails, &mut self.random)?;
        if let (Some(launch), "started") = (launch, what)
            && self.rules.started(&attempt, &launch, &self.disk, &self.machine)?
        {
            self.note("output read".into());
        }
        self.note(what.into());
        Ok(())
    }

    fn meddle(&mut self) {
        for command in [Command::Stop, Command::Pause, Command::Continue, Command::Continue] {
            if self.owner.is_some() && self.chance(2, &format!("{command:?}")) {
                self.events.push(Event::Command(ROOT, command));
            }
        }
        if let Some(&id) = self.random.choice(self.machine.processes.keys())
            && self.chance(2, "supervisor killed")
        {
            self.machine.kill_supervisor(id, self.now);
        }
        if self.owner.is_some() && self.events.is_empty() && self.chance(2, "opened again") {
            self.try_remedy();
            self.events.push(Event::Open(self.disk.tree(&self.definition)));
        }
        if self.chance(3, "power cut") {
            self.crash();
            self.machine.cut_power(self.disk.open_attempts().map(|attempt| attempt.id), &mut self.random);
        }
        if self.chance(4, "clock set back") {
            self.skew += self.random.i64(0..3_000_000);
        }
    }

    /// Sleeps as the real loop does: until a report, a command or a timer. If there is none to come, it is stuck.
    fn pass_time(&mut self) -> Result<(), String> {
        let next = match &self.owner {
            None => self.now + Duration::from_millis(self.random.u64(..3000)),
            Some(_) if !self.events.is_empty() || !self.machine.reports.is_empty() => self.now,
            Some(owner) => {
                let due = owner.next_due().map(|due| Time(due.0 + self.skew));
                self.machine
                    .processes
                    .values()
                    .map(|process| process.ends)
                    .chain(due)
                    .min()
                    .ok_or("the run waits for nothing")?
            }
        };
        self.now = next.max(self.now) + Duration::from_millis(1);
        self.machine.advance(self.now);
        // Whatever is stored can be shown and explained.
        if self.random.u8(..20) == 0 {
            for stored in self.disk.tree(&self.definition).runs.into_values() {
                let view = View::new(stored, self.definition.clone());
                (0..view.workflow().tasks.len())
                    .for_each(|task| _ = view.why(task, None, 1, &Holds::default(), self.now));
            }
        }
        Ok(())
    }
}

fn part(random: &mut Rng, workflows: &Workflows) -> Selection {
    let count = workflows.0[0].tasks.len();
    let names = vec![format!("t{}", random.usize(..count)), format!("t{}", random.usize(..count))];
    match random.u8(..3) {
        0 => Selection { only: names, ..Selection::default() },
        1 => Selection { from: names, ..Selection::default() },
        _ => Selection { to: names, ..Selection::default() },
    }
}
