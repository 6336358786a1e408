//! Whether what a `wait_for` asks for has happened.
//!
//! Runs count by their logical time. In an interval, any run that has not ended is waited for; otherwise the one that
//! ended last decides.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
use sousa_model::{JobState, Past, ProjectId, Run, RunState, Time, counted};
use sousa_params::moment;
use sousa_workflow::{WaitFor, Wanted};

use super::{History, Name, Planned};
use crate::Catalog;

/// The first interval that lacks a success.
#[derive(Clone, Debug)]
pub struct Gap<'a> {
    pub wanted: &'a Wanted,
    pub interval: (Time, Time),
    /// The run that is waited for or, if this is a failure, that went wrong.
    pub run: Option<Past>,
    pub is_failure: bool,
    /// Other intervals that lack one.
    pub more: usize,
}

/// For each workflow, those that have it as a sub-workflow.
pub type Callers = HashMap<Name, Vec<String>>;

/// The run that has the wait, and the outermost one that it is a part of.
pub type Waiter<'a> = [&'a Run; 2];

pub struct Judge<'a> {
    catalog: &'a Catalog,
    callers: &'a Callers,
    history: &'a dyn History,
    /// Thousands of runs may wait for the same thing.
    known: HashMap<(ProjectId, &'a str, Time, Time), Rc<[Past]>>,
}

impl<'a> Judge<'a> {
    pub fn new(catalog: &'a Catalog, callers: &'a Callers, history: &'a dyn History) -> Judge<'a> {
        Judge { catalog, callers, history, known: HashMap::new() }
    }

    /// Nothing, if the wait is over. Under `all` a failure comes before what is pending, and under `any` after it.
    pub fn gap(&mut self, wait: &'a WaitFor, waiter: Waiter, time: &ZonedDateTime) -> Planned<Option<Gap<'a>>> {
        let (parts, is_all) = match wait {
            WaitFor::One(wanted) => return self.leaf(wanted, waiter, time),
            WaitFor::All(parts) => (parts, true),
            WaitFor::Any(parts) => (parts, false),
        };
        let gaps: Vec<Option<Gap>> = parts.iter().map(|part| self.gap(part, waiter, time)).collect::<Planned<_>>()?;
        if !is_all && gaps.iter().any(Option::is_none) {
            return Ok(None);
        }
        let gaps = gaps.into_iter().flatten();
        Ok(if is_all { together(gaps) } else { gaps.min_by_key(|gap| gap.is_failure) })
    }

    fn leaf(&mut self, wanted: &'a Wanted, [waiter, root]: Waiter, time: &ZonedDateTime) -> Planned<Option<Gap<'a>>> {
        let gap = |interval, run, is_failure| Gap { wanted, interval, run, is_failure, more: 0 };
        let intervals = wanted.period.intervals(time).unwrap_or_default();
        let project = waiter.project.and_then(|own| self.catalog.project_of(wanted, own));
        let (Some(project), Some(&(from, _)), Some(&(_, to))) = (project, intervals.first(), intervals.last()) else {
            return Ok(Some(gap(intervals.first().copied().unwrap_or_default(), None, false)));
        };
        let is_own = Some(project) == waiter.project && [&waiter.workflow, &root.workflow].contains(&&wanted.workflow);
        let to = if is_own { to.min(waiter.logical_time) } else { to };
        let runs = self.runs(project, &wanted.workflow, from, to)?;
        let callers = self.callers.get(&(project, wanted.workflow.clone())).into_iter().flatten();
        let callers: Vec<_> = callers.map(|caller| self.runs(project, caller, from, to)).collect::<Planned<_>>()?;
        // A workflow does not wait for itself at times before its first run, nor from its own time on.
        let first = if is_own {
            self.history.earliest(project, &wanted.workflow)?.unwrap_or(Time::MAX).min(waiter.logical_time)
        } else {
            Time::MIN
        };
        let mut gaps = Vec::new();
        for &(start, end) in
            intervals.iter().filter(|&&(start, end)| start < to && end > first && first != waiter.logical_time)
        {
            let within = &runs[runs.partition_point(|run| run.logical_time < start)
                ..runs.partition_point(|run| run.logical_time < end)];
            let mut verdicts = Vec::new();
            for run in within.iter().filter(|run| run.root != waiter.root) {
                verdicts.extend(self.verdict(wanted, project, run)?.map(|verdict| (verdict, *run)));
            }
            // A caller that is under way has yet to make the run that will count.
            let has_called = |caller: &Past| {
                within.iter().any(|run| run.root == caller.id && (run.is_open() || run.started >= caller.started))
            };
            let coming = callers.iter().flat_map(|runs| runs.iter()).filter(|run| {
                (start..end).contains(&run.logical_time)
                    && run.is_open()
                    && run.id == run.root
                    && run.id != root.id
                    && !has_called(run)
            });
            verdicts.extend(coming.map(|run| (Verdict::Pending, *run)));
            let decisive = verdicts
                .into_iter()
                .max_by_key(|(verdict, run)| (run.is_open(), run.is_open().then_some(*verdict), run.ended, run.id));
            gaps.extend(match decisive {
                Some((Verdict::Met, _)) => None,
                other => {
                    Some(gap((start, end), other.map(|(_, run)| run), matches!(other, Some((Verdict::Failed, _)))))
                }
            });
        }
        Ok(together(gaps.into_iter()))
    }

    fn runs(&mut self, project: ProjectId, workflow: &'a str, from: Time, to: Time) -> Planned<Rc<[Past]>> {
        Ok(match self.known.entry((project, workflow, from, to)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(self.history.runs(project, workflow, from, to)?.into()).clone(),
        })
    }

    /// Nothing for a run that has no bearing, as it covers another part of the graph.
    fn verdict(&self, wanted: &Wanted, project: ProjectId, run: &Past) -> Planned<Option<Verdict>> {
        let unmet = if run.is_open() { Verdict::Pending } else { Verdict::Failed };
        let Some(task) = &wanted.task else {
            return Ok(run.is_whole.then_some(if run.state == RunState::Succeeded { Verdict::Met } else { unmet }));
        };
        let workflow = self.catalog.workflow(project, &wanted.workflow).map(|listed| listed.workflow());
        let is_disabled =
            || workflow.and_then(|workflow| Some(!workflow.tasks[workflow.position(task)?].enabled)).unwrap_or(false);
        Ok(match self.history.task_state(run.id, task)? {
            Some(JobState::Succeeded) => Some(Verdict::Met),
            Some(state) if state.is_ended() => Some(Verdict::Failed),
            _ if is_disabled() => Some(Verdict::Met),
            state => (run.is_whole || state.is_some()).then_some(unmet),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Met,
    Pending,
    Failed,
}

fn together<'a>(gaps: impl Iterator<Item = Gap<'a>>) -> Option<Gap<'a>> {
    gaps.reduce(|one, other| Gap {
        more: one.more + other.more + 1,
        ..if other.is_failure && !one.is_failure { other } else { one }
    })
}

impl Gap<'_> {
    /// Such as "`stock` for 2024-03-01, whose run 7 failed".
    pub fn describe(&self, catalog: &Catalog, own: ProjectId, zone: &TimeZone) -> String {
        let Wanted { workflow, task, project, .. } = self.wanted;
        let task = task.as_ref().map_or(String::new(), |task| format!("`{task}` of "));
        let project = project.as_ref().map_or(String::new(), |project| format!(" in project {project}"));
        let upstream = catalog.project_of(self.wanted, own).and_then(|project| catalog.workflow(project, workflow));
        let how = match (self.run, upstream) {
            (Some(run), _) if self.is_failure && !task.is_empty() => format!("which did not succeed in run {}", run.id),
            (Some(Past { id, state: RunState::Failed, .. }), _) => format!("whose run {id} failed"),
            (Some(run), _) => format!("whose run {} is {}", run.id, run.state),
            (None, None) => "but there is no such workflow".into(),
            (None, Some(listed)) => match catalog
                .timetable(listed)
                .map(|timetable| timetable.between(self.interval.0, self.interval.1).next())
            {
                None => "which has no run then, and no schedule".into(),
                Some(None) => "which has no run then, and is not scheduled then".into(),
                Some(Some(_)) if !catalog.is_on(listed) => "which has no run then, and whose schedule is off".into(),
                Some(Some(fire)) => format!("which has no run then (its schedule says {})", moment::local(fire, zone)),
            },
        };
        let more = if self.more == 0 { String::new() } else { format!(", and for {}", counted(self.more, "more run")) };
        format!("{task}`{workflow}`{project} for {}, {how}{more}", self.when(zone))
    }

    /// A day, or an hour of one.
    pub fn when(&self, zone: &TimeZone) -> String {
        let is_hour = self.interval.1.since(self.interval.0).as_secs() <= 3600;
        moment::in_zone(self.interval.0, zone).strftime(if is_hour { "%F %H:%M" } else { "%F" }).to_string()
    }
}
