//! The waits that are under way. Each is judged when it begins, and again only when something that it names has ended.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sousa_model::{AttemptId, Job, JobKey, Outcome, Run, RunId, Time};
use sousa_workflow::Wait;

use super::needs::{Callers, Gap, Judge, Waiter};
use super::{History, Ledger, Name, Planned, Planner, name_of};
use crate::live::LiveRun;
use crate::{Event, Scheduler};

#[derive(Default)]
pub struct Watches {
    /// Each with its outermost run, and the workflows that it names.
    all: BTreeMap<AttemptId, (RunId, Vec<Name>)>,
    /// For each workflow, who waits for it and between which logical times.
    by_upstream: HashMap<Name, BTreeMap<AttemptId, (Time, Time)>>,
    by_root: BTreeSet<(RunId, AttemptId)>,
    /// Those that are over, but whose run has given way to another of its workflow.
    held: BTreeSet<AttemptId>,
    news: BTreeSet<AttemptId>,
    /// The tasks that any wait has named.
    tasks: BTreeSet<String>,
    callers: Callers,
}

impl Watches {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub fn look_at_all(&mut self) {
        self.news.extend(self.all.keys());
    }

    /// Something of this run has ended.
    pub fn look_at(&mut self, run: &Run) {
        let waits = name_of(run).and_then(|name| self.by_upstream.get(&name)).into_iter().flatten();
        self.news.extend(
            waits.filter(|&(_, &(from, to))| (from..to).contains(&run.logical_time)).map(|(attempt, _)| attempt),
        );
        self.news.extend(&self.held);
    }

    pub fn remove(&mut self, attempt: AttemptId) {
        let Some((root, names)) = self.all.remove(&attempt) else { return };
        for name in names {
            if self.by_upstream.get_mut(&name).is_some_and(|waits| waits.remove(&attempt).is_some() && waits.is_empty())
            {
                self.by_upstream.remove(&name);
            }
        }
        self.by_root.remove(&(root, attempt));
        self.held.remove(&attempt);
        self.news.remove(&attempt);
    }

    fn of_root(&self, root: RunId) -> impl Iterator<Item = AttemptId> {
        self.by_root.range((root, AttemptId(i64::MIN))..=(root, AttemptId(i64::MAX))).map(|&(_, attempt)| attempt)
    }
}

impl Scheduler {
    fn waiter<'a>(&'a self, run: &'a LiveRun) -> Waiter<'a> {
        [&run.record, &self.runs[&run.record.root].record]
    }

    fn wait(&self, attempt: AttemptId) -> Option<(&LiveRun, &Wait)> {
        let job = self.open_attempts.get(&attempt)?;
        let run = &self.runs[&job.run];
        Some((run, run.task(job.task).kind.wait()?))
    }
}

impl Planner {
    pub(super) fn watch(&mut self, attempt: AttemptId) {
        self.index(attempt);
        if let Some((root, _)) = self.watches.all.get(&attempt) {
            self.watches.news.insert(attempt);
            self.may_give_way(*root);
        }
    }

    fn index(&mut self, attempt: AttemptId) {
        let Some((run, wait)) = self.scheduler.wait(attempt) else { return };
        let (watches, mut names) = (&mut self.watches, Vec::new());
        for wanted in wait.what.leaves() {
            let intervals = wanted.period.intervals(&run.time).unwrap_or_default();
            let project = run.record.project.and_then(|own| self.scheduler.catalog.project_of(wanted, own));
            let (Some(project), Some(&(from, _)), Some(&(_, to))) = (project, intervals.first(), intervals.last())
            else {
                continue;
            };
            let name = (project, wanted.workflow.clone());
            let callers = watches.callers.get(&name).into_iter().flatten().map(|caller| (project, caller.clone()));
            for name in callers.chain([name]) {
                let span = watches.by_upstream.entry(name.clone()).or_default().entry(attempt).or_insert((from, to));
                *span = (span.0.min(from), span.1.max(to));
                names.push(name);
            }
            watches.tasks.extend(wanted.task.clone());
        }
        watches.by_root.insert((run.record.root, attempt));
        watches.all.insert(attempt, (run.record.root, names));
    }

    /// After a change of the catalog.
    pub(super) fn index_all(&mut self) {
        self.watches.callers.clear();
        for listed in self.scheduler.catalog.workflows() {
            for callee in &listed.definition.workflows[1..] {
                self.watches
                    .callers
                    .entry((listed.project, callee.name.clone()))
                    .or_default()
                    .push(listed.name().into());
            }
        }
        for attempt in self.watches.all.keys().copied().collect::<Vec<_>>() {
            self.index(attempt);
        }
    }

    /// A run with a wait may have come to have nothing else to do.
    fn may_give_way(&mut self, root: RunId) {
        if let Some(run) = self.scheduler.live(root).filter(|_| self.watches.of_root(root).next().is_some()) {
            self.lanes.look_at(run);
            self.watches.news.extend(&self.watches.held);
        }
    }

    pub(super) fn job_ended(&mut self, job: &Job) {
        let Some(run) = self.scheduler.live(job.key.run) else { return };
        if self.watches.tasks.contains(&*job.key.task) {
            self.watches.look_at(run);
        }
        self.may_give_way(run.root);
    }

    pub(super) fn judge_waits(&mut self, ledger: &mut dyn Ledger) -> Planned<()> {
        let news = std::mem::take(&mut self.watches.news);
        let mut waits: Vec<_> =
            news.into_iter().filter_map(|attempt| Some((attempt, self.scheduler.wait(attempt)?))).collect();
        waits.sort_by_key(|(_, (run, _))| (run.record.batch(), run.record.logical_time));
        let (mut judge, mut released) =
            (Judge::new(&self.scheduler.catalog, &self.watches.callers, ledger), BTreeSet::new());
        for (attempt, (run, wait)) in waits {
            self.watches.held.remove(&attempt);
            let (outcome, reason) = match judge.gap(&wait.what, self.scheduler.waiter(run), &run.time)? {
                None => (Outcome::Succeeded, None),
                Some(gap) if gap.is_failure && wait.fails_with_upstream => {
                    (Outcome::Failed, Some(format!("needs {}", self.describe(&gap, run))))
                }
                Some(_) => continue,
            };
            if self.gave_way_to(run.record.root, &released).is_some() {
                self.watches.held.insert(attempt);
            } else {
                released.insert(run.record.root);
                self.events.push(Event::Ended(self.scheduler.wait_report(attempt, outcome, reason)));
            }
        }
        Ok(())
    }

    fn describe(&self, gap: &Gap, run: &LiveRun) -> String {
        run.record.project.map(|own| gap.describe(self.catalog(), own, run.time.time_zone())).unwrap_or_default()
    }

    pub(super) fn why_waiting(&self, attempt: AttemptId, history: &dyn History) -> Planned<String> {
        let Some((run, wait)) = self.scheduler.wait(attempt) else { return Ok(String::new()) };
        Ok(
            match (
                Judge::new(self.catalog(), &self.watches.callers, history).gap(
                    &wait.what,
                    self.scheduler.waiter(run),
                    &run.time,
                )?,
                self.ahead_of(run.record.root),
            ) {
                (Some(gap), _) => format!("waits for {}", self.describe(&gap, run)),
                (None, Some(other)) => format!("has what it waited for, and goes on when run {other} has ended"),
                (None, None) => "has what it waited for".into(),
            },
        )
    }

    /// Every wait under way, with its job, its run and what it lacks.
    pub(crate) fn gaps<'a>(&'a self, history: &'a dyn History) -> Planned<Vec<(&'a JobKey, &'a Run, Gap<'a>)>> {
        let (mut judge, mut gaps) = (Judge::new(self.catalog(), &self.watches.callers, history), Vec::new());
        for (attempt, (run, wait)) in self
            .watches
            .all
            .keys()
            .filter_map(|&attempt| self.scheduler.attempt(attempt).zip(self.scheduler.wait(attempt)))
        {
            gaps.extend(
                judge
                    .gap(&wait.what, self.scheduler.waiter(run), &run.time)?
                    .map(|gap| (&attempt.job, &run.record, gap)),
            );
        }
        Ok(gaps)
    }

    /// Counts a wait as over, if this job is one that is under way.
    pub fn waive(&mut self, root: RunId, job: &JobKey) -> bool {
        let attempt = self
            .watches
            .of_root(root)
            .find(|&attempt| self.scheduler.attempt(attempt).is_some_and(|attempt| attempt.job == *job));
        let report = attempt
            .map(|attempt| self.scheduler.wait_report(attempt, Outcome::Succeeded, Some(crate::remedy::MARKED.into())));
        self.events.extend(report.map(Event::Ended));
        attempt.is_some()
    }
}
