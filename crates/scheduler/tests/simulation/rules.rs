//! What must hold, stated apart from the scheduler and judged by the disk and the machine alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sousa_model::{Attempt, Change, JobKey, JobState, Launch, Outcome, Run, RunState, Time, Work};
use sousa_workflow::Definition;

use crate::disk::{Disk, ROOT, key};
use crate::machine::Machine;
use crate::workflows::{Task, When, Workflows};

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

/// How a task looks to its children; of several the last here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    Absent,
    Skipped,
    Ran,
    Caught,
    Failed,
    Unended,
}

pub struct Rules {
    pub workflows: Workflows,
    definition: Arc<Definition>,
    pub slots: usize,
    /// Jobs whose success was committed, until someone asks for a rerun.
    acknowledged: BTreeSet<JobKey>,
    /// For each job since it was last asked for afresh: its failed attempts, and when the last one ended.
    failures: BTreeMap<JobKey, (u32, Time)>,
    /// Whether anyone has asked for failed work to be tried again.
    was_retried: bool,
    began: Vec<Attempt>,
    /// Failures that a rerun or a resume has left standing, and that stop nothing any more.
    old_failures: BTreeSet<JobKey>,
}

impl Rules {
    pub fn new(workflows: Workflows, definition: Arc<Definition>, slots: usize) -> Rules {
        Rules {
            workflows,
            definition,
            slots,
            acknowledged: BTreeSet::new(),
            failures: BTreeMap::new(),
            was_retried: false,
            began: Vec::new(),
            old_failures: BTreeSet::new(),
        }
    }

    /// A resume or rerun has made these changes.
    pub fn asked(&mut self, changes: &[Change], is_rerun: bool, tries_again: bool, disk: &Disk) {
        self.old_failures.extend(disk.jobs.keys().filter(|key| key.run == ROOT && (is_rerun || tries_again)).cloned());
        self.was_retried |= is_rerun || tries_again;
        for change in changes {
            if let Change::Job(job) = change {
                self.acknowledged.retain(|key| !is_rerun || *key != job.key);
                self.failures.retain(|key, _| !(is_rerun || tries_again) || *key != job.key);
            }
        }
    }

    /// An operator's remedy has made these changes.
    pub fn remedied(&mut self, changes: &[Change], disk: &Disk) {
        self.was_retried = true;
        for change in changes {
            match change {
                Change::Job(job) => _ = self.failures.remove(&job.key),
                Change::Run(run) => self.old_failures.extend(disk.jobs.keys().filter(|key| key.run == run.id).cloned()),
                _ => {}
            }
        }
    }

    /// Judges a change that is about to be committed, and names its kind.
    pub fn before(&mut self, change: &Change, disk: &Disk, machine: &Machine) -> Result<String, String> {
        match change {
            Change::Attempt(attempt) => self.attempt(attempt, disk, machine),
            Change::Job(job) => {
                let (run, task) = (&disk.runs[&job.key.run], position(&job.key));
                self.old_failures.remove(&job.key);
                let is_decision = job.key.item.is_none() && disk.state(&job.key) == JobState::Waiting;
                if is_decision
                    && matches!(job.state, JobState::Skipped | JobState::Blocked)
                    && !self.is_halted(run, disk)
                {
                    let verdict = self.verdict(run, task, disk);
                    ensure!(verdict == job.state, "{} is {}, and should be {verdict}", job.key, job.state);
                }
                // A sub-workflow that is retried is asked to try its own failed tasks again.
                if job.state == JobState::Waiting && run.id != ROOT && disk.state(&job.key) != JobState::Running {
                    self.failures.remove(&job.key);
                }
                self.acknowledged.extend((job.state == JobState::Succeeded).then(|| job.key.clone()));
                Ok(format!("job {}", job.state))
            }
            Change::Run(run) => {
                let open = disk.open_attempts().find(|attempt| attempt.job.run == run.id && run.state.is_ended());
                ensure!(open.is_none(), "run {} ended with an attempt open", run.id);
                for task in (0..self.tasks(run).len()).filter(|_| run.state == RunState::Succeeded) {
                    let caught_well = |catcher| disk.state(&key(run.id, catcher)) == JobState::Succeeded;
                    let is_fine = match disk.state(&key(run.id, task)) {
                        JobState::Failed => self.catchers(run, task).any(caught_well),
                        JobState::Waiting => self.is_passed_over(run, task),
                        state => matches!(state, JobState::Succeeded | JobState::Skipped),
                    };
                    ensure!(is_fine, "run {} succeeded, but t{task} did not", run.id);
                }
                Ok(format!("run {}", run.state))
            }
            Change::DropJob(key) => Err(format!("{key} was dropped from a list that never changes")),
        }
    }

    fn attempt(&mut self, attempt: &Attempt, disk: &Disk, machine: &Machine) -> Result<String, String> {
        let (id, job, run) = (attempt.id, &attempt.job, &disk.runs[&attempt.job.run]);
        let task = &self.workflows.0[run.file].tasks[position(job)];
        let earlier = disk.attempts.get(&id);
        ensure!(earlier.is_none_or(|earlier| earlier.end.is_none()), "the end of attempt {id} was written over");
        if let Some(end) = &attempt.end {
            ensure!(
                !machine.processes.contains_key(&id)
                    || end.outcome == Outcome::Lost && !machine.may_be_lost.contains(&id),
                "attempt {id} is {}, but still runs",
                end.outcome
            );
            ensure!(
                end.outcome != Outcome::Lost || machine.may_be_lost.contains(&id),
                "attempt {id} was lost for no reason"
            );
            ensure!(
                attempt.child.is_some() || machine.outcomes.get(&id) == Some(&end.outcome),
                "attempt {id} has the wrong outcome"
            );
            if !matches!(end.outcome, Outcome::Succeeded | Outcome::Paused) {
                let failures = self.failures.entry(job.clone()).or_default();
                *failures = (failures.0 + 1, end.at);
            }
            return Ok(format!("attempt {}", end.outcome));
        }
        if earlier.is_some() {
            return Ok("attempt warned".into());
        }

        ensure!(run.state == RunState::Running, "{job} started in a run that is {}", run.state);
        ensure!(!self.acknowledged.contains(job), "{job} started again after its success was acknowledged");
        ensure!(disk.open_attempts().all(|open| open.job != *job), "{job} has two open attempts");
        let (failures, _) = self.failures.get(job).copied().unwrap_or_default();
        ensure!(failures <= task.retries, "{job} is tried again unasked after {failures} failures");
        if let Some(due) = disk.jobs.get(job).filter(|job| job.state == JobState::Retrying).and_then(|job| job.at) {
            ensure!(attempt.started >= due, "{job} was retried early");
        }
        let verdict = self.verdict(run, position(job), disk);
        ensure!(
            verdict == JobState::Running
                || self.was_retried && attempt.number > 1
                || job.item.is_some() && self.was_retried,
            "{job} started, and should be {verdict}"
        );
        let cleans_up = matches!(task.when, Some(When::Always | When::Failed(_) | When::Succeeded(_)));
        ensure!(cleans_up || !self.is_halted(run, disk), "{job} started after a failure that stops the run");
        let siblings = disk.open_attempts().filter(|open| open.job.run == job.run && open.job.task == job.task).count();
        ensure!(
            job.item.is_none() || task.parallel.is_none_or(|limit| siblings < limit),
            "{job} is past its `parallel`"
        );
        self.began.push(attempt.clone());
        Ok("attempt began".into())
    }

    pub fn after_commit(&mut self, disk: &Disk) -> Result<(), String> {
        for job in &self.acknowledged {
            ensure!(disk.state(job) == JobState::Succeeded, "{job} was acknowledged, and is now {}", disk.state(job));
        }
        let busy = disk.open_attempts().filter(|attempt| attempt.child.is_none()).count();
        ensure!(busy <= self.slots, "{busy} attempts hold {} slots", self.slots);

        // Among the root's plain tasks, none that is ready may be left behind a free slot or a worse claim.
        let (root, began) = (&disk.runs[&ROOT], std::mem::take(&mut self.began));
        let claim = |at: usize| (self.tasks(root)[at].priority, self.ready_at(root, at, disk).max(root.created));
        for (at, task) in self.tasks(root).iter().enumerate().filter(|_| root.state == RunState::Running) {
            if task.calls
                || task.items.is_some()
                || disk.state(&key(ROOT, at)) != JobState::Waiting
                || self.is_passed_over(root, at)
            {
                continue;
            }
            let verdict = self.verdict(root, at, disk);
            ensure!(
                matches!(verdict, JobState::Waiting | JobState::Running),
                "t{at} was left undecided, and should be {verdict}"
            );
            if verdict == JobState::Running {
                ensure!(busy == self.slots, "t{at} is ready, and a slot is free");
                for other in began.iter().filter(|other| {
                    other.job.run == ROOT && other.child.is_none() && !self.failures.contains_key(&other.job)
                }) {
                    // The scheduler tells apart what happened in one step by a few microseconds.
                    let (priority, ready) = claim(position(&other.job));
                    ensure!((priority, Time(ready.0 - 100)) <= claim(at), "{} went before t{at}", other.job);
                }
            }
        }
        Ok(())
    }

    /// Judges a process that has just been started. Tells whether it saw an upstream output.
    pub fn started(&self, attempt: &Attempt, launch: &Launch, disk: &Disk, machine: &Machine) -> Result<bool, String> {
        let job = &attempt.job;
        ensure!(disk.attempts.contains_key(&attempt.id), "{job} started before it was stored");
        ensure!(
            machine.processes.values().filter(|process| process.job == *job).count() == 1,
            "{job} started while it still runs"
        );
        let Work::Script(script) = &launch.work else { return Err("not a script".into()) };
        let (run, seen) = (&disk.runs[&job.run], &script.variables[0].value);
        let ancestors = self.definition.workflows[run.file]
            .reach(self.tasks(run)[position(job)].parents.clone(), |task| &task.parents);
        let jobs =
            (0..ancestors.len()).filter(|&task| ancestors[task]).filter_map(|task| disk.jobs.get(&key(run.id, task)));
        let setters: Vec<_> = jobs
            .filter(|job| job.state == JobState::Succeeded)
            .filter_map(|job| Some((job.at, job.outputs.get("x")?)))
            .collect();
        let expected =
            setters.iter().max().map(|(_, value)| *value).or(run.inherited.get("x")).map_or("unset", |value| value);
        // After a resume, an ancestor may have ended later than its descendant, whose value still hides its own.
        let is_possible = self.was_retried || run.id != ROOT;
        ensure!(
            seen == expected || is_possible && setters.iter().any(|(_, value)| *value == seen),
            "{job} sees x={seen}, not {expected}"
        );
        Ok(!setters.is_empty())
    }

    pub fn at_rest(&self, disk: &Disk, machine: &Machine) -> Result<(), String> {
        ensure!(machine.processes.is_empty(), "the run has ended, but something of it still runs");
        ensure!(disk.runs.values().all(|run| run.state.is_ended()), "a sub-workflow was left unended");
        ensure!(disk.jobs.values().all(|job| job.state != JobState::Running), "a job was left running");
        Ok(())
    }

    fn tasks(&self, run: &Run) -> &[Task] {
        &self.workflows.0[run.file].tasks
    }

    fn is_selected(&self, run: &Run, task: usize) -> bool {
        run.selection.is_all() || self.definition.workflows[0].select(&run.selection).unwrap()[task]
    }

    fn is_passed_over(&self, run: &Run, task: usize) -> bool {
        !self.tasks(run)[task].enabled || !self.is_selected(run, task)
    }

    fn catchers(&self, run: &Run, task: usize) -> impl Iterator<Item = usize> {
        let tasks = self.tasks(run);
        (0..tasks.len()).filter(move |&at| tasks[at].when == Some(When::Failed(task)) && !self.is_passed_over(run, at))
    }

    fn is_halted(&self, run: &Run, disk: &Disk) -> bool {
        let mut failed = disk.jobs.values().filter(|job| {
            job.key.run == run.id && job.state == JobState::Failed && !self.old_failures.contains(&job.key)
        });
        self.workflows.0[run.file].stops_on_failure
            && failed.any(|job| self.catchers(run, position(&job.key)).next().is_none())
    }

    fn ready_at(&self, run: &Run, task: usize, disk: &Disk) -> Time {
        let ended = |&parent: &usize| {
            disk.jobs.get(&key(run.id, parent)).and_then(|job| job.at).max(Some(self.ready_at(run, parent, disk)))
        };
        self.tasks(run)[task].parents.iter().filter_map(ended).max().unwrap_or_default()
    }

    fn seen(&self, run: &Run, task: usize, disk: &Disk) -> Seen {
        let before = self.tasks(run)[task]
            .parents
            .iter()
            .map(|&parent| self.seen(run, parent, disk))
            .max()
            .unwrap_or(Seen::Absent);
        match disk.state(&key(run.id, task)) {
            _ if before == Seen::Unended || self.is_passed_over(run, task) => before,
            JobState::Succeeded => Seen::Ran,
            JobState::Skipped => Seen::Skipped,
            JobState::Failed if self.catchers(run, task).next().is_some() => Seen::Caught,
            JobState::Failed | JobState::Stopped | JobState::Blocked => Seen::Failed,
            _ => Seen::Unended,
        }
    }

    /// What should become of a waiting task, by the manual.
    fn verdict(&self, run: &Run, at: usize, disk: &Disk) -> JobState {
        let task = &self.tasks(run)[at];
        let seen = |parent: usize| self.seen(run, parent, disk);
        let watches = |parent| {
            matches!(task.when, Some(When::Always))
                || matches!(task.when, Some(When::Failed(own) | When::Succeeded(own)) if own == parent)
        };
        let any = |wanted: Seen| task.parents.iter().any(|&parent| seen(parent) == wanted);
        let any_unwatched =
            |wanted: Seen| task.parents.iter().any(|&parent| seen(parent) == wanted && !watches(parent));
        let all_skipped = any(Seen::Skipped) && task.parents.iter().all(|&parent| seen(parent) <= Seen::Skipped);
        let holds = match task.when {
            _ if self.is_passed_over(run, at) => return JobState::Disabled,
            _ if any(Seen::Unended) => return JobState::Waiting,
            _ if any_unwatched(Seen::Failed) => return JobState::Blocked,
            _ if any_unwatched(Seen::Caught) => return JobState::Skipped,
            Some(When::Always) => true,
            Some(When::Failed(parent)) => disk.state(&key(run.id, parent)) == JobState::Failed,
            Some(When::Succeeded(parent)) => matches!(seen(parent), Seen::Ran | Seen::Absent),
            _ if all_skipped => false,
            Some(When::Constant(truth)) => truth,
            Some(When::Unanswerable) => return JobState::Failed,
            None => true,
        };
        match holds {
            true => JobState::Running,
            false if any(Seen::Failed) => JobState::Blocked,
            false => JobState::Skipped,
        }
    }
}

fn position(job: &JobKey) -> usize {
    job.task[1..].parse().unwrap()
}
