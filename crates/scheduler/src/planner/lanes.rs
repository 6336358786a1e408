//! Whose turn it is among the runs of one workflow.
//!
//! Unless the workflow says `overlap: parallel`, two runs never have work under way at once, but for those of one
//! backfill. A run that only waits gives way to those that it may be waiting for, or it could wait for ever.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use sousa_model::{Batch, Change, Run, RunId, RunState, Time};
use sousa_workflow::Overlap;

use super::{Ledger, Name, Planned, Planner, name_of};
use crate::{Event, Tree};

/// A run's place in line, or among those under way.
type Place = (Time, RunId);
/// By backfill. The runs of none come first.
type Groups = BTreeMap<Option<Batch>, BTreeSet<Place>>;

#[derive(Default)]
struct Lane {
    queued: Groups,
    active: Groups,
}

#[derive(Default)]
pub struct Lanes {
    all: HashMap<Name, Lane>,
    /// Those in which a run may now have its turn.
    news: BTreeSet<Name>,
    /// Runs in line that a newer one has replaced.
    replaced: Vec<(RunId, String)>,
}

fn take(groups: &mut Groups, batch: Option<Batch>, place: Place) {
    if groups.get_mut(&batch).is_some_and(|group| group.remove(&place) && group.is_empty()) {
        groups.remove(&batch);
    }
}

impl Lanes {
    pub fn add(&mut self, run: &Run) {
        let Some(name) = name_of(run) else { return };
        let lane = self.all.entry(name.clone()).or_default();
        let groups = if run.state == RunState::Queued { &mut lane.queued } else { &mut lane.active };
        groups.entry(run.batch()).or_default().insert((run.logical_time, run.id));
        self.news.insert(name);
    }

    pub fn remove(&mut self, run: &Run) {
        let Some((lane, name)) = name_of(run).and_then(|name| Some((self.all.get_mut(&name)?, name))) else { return };
        take(&mut lane.queued, run.batch(), (run.logical_time, run.id));
        take(&mut lane.active, run.batch(), (run.logical_time, run.id));
        if !lane.queued.is_empty() {
            self.news.insert(name);
        } else if lane.active.is_empty() {
            self.all.remove(&name);
        }
    }

    pub fn look_at(&mut self, run: &Run) {
        self.news.extend(name_of(run).filter(|name| self.all.get(name).is_some_and(|lane| !lane.queued.is_empty())));
    }

    pub fn look_at_all(&mut self) {
        self.news.extend(self.all.keys().cloned());
    }

    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    /// How many runs are in line, and how many under way.
    pub fn counts(&self) -> (usize, usize) {
        let count = |groups: &Groups| groups.values().map(BTreeSet::len).sum::<usize>();
        self.all
            .values()
            .fold((0, 0), |(queued, active), lane| (queued + count(&lane.queued), active + count(&lane.active)))
    }
}

impl Planner {
    fn overlap(&self, (project, workflow): &Name) -> Overlap {
        self.catalog().workflow(*project, workflow).map(|listed| listed.workflow().overlap).unwrap_or_default()
    }

    /// Puts a new run in line, or skips it. Backfills neither skip nor replace, and are not replaced.
    pub(super) fn meet_overlap(&mut self, run: &mut Run) {
        let Some(name) = name_of(run) else { return };
        let lane = self.lanes.all.get(&name).filter(|_| run.batch().is_none());
        let others = lane
            .into_iter()
            .flat_map(|lane| [&lane.active, &lane.queued])
            .filter_map(|groups| groups.get(&None))
            .flatten()
            .map(|&(_, id)| id);
        let overlap = self.overlap(&name);
        let others: Vec<RunId> = others.take(if overlap == Overlap::Replace { usize::MAX } else { 1 }).collect();
        match overlap {
            Overlap::Skip => {
                if let Some(other) = others.first() {
                    (run.state, run.ended, run.reason) =
                        (RunState::Skipped, Some(self.now), Some(format!("run {other} had not ended")));
                    return;
                }
            }
            Overlap::Replace => self
                .lanes
                .replaced
                .extend(others.into_iter().map(|other| (other, format!("run {} replaced it", run.id)))),
            Overlap::Wait | Overlap::Parallel => {}
        }
        self.lanes.add(run);
    }

    /// The runs under way that must not have work beside this one.
    fn rivals(&self, name: &Name, batch: Option<Batch>) -> impl Iterator<Item = (Option<Batch>, Place)> {
        let lane = self.lanes.all.get(name).filter(|_| self.overlap(name) != Overlap::Parallel);
        let groups = lane
            .into_iter()
            .flat_map(|lane| &lane.active)
            .filter(move |(other, _)| batch.is_none() || **other != batch);
        groups.flat_map(|(&other, places)| places.iter().map(move |&place| (other, place)))
    }

    /// The first of a backfill's runs under way that `count`, if there are as many of those as it runs at once.
    fn fills_backfill(&self, name: &Name, batch: Option<Batch>, count: impl Fn(Place) -> bool + Copy) -> Option<Place> {
        let mut own = self.lanes.all.get(name)?.active.get(&batch)?.iter().copied().filter(move |&place| count(place));
        own.clone().nth(batch?.parallel as usize - 1).and_then(|_| own.next())
    }

    /// The run that keeps one in line from starting.
    fn blocker(&self, name: &Name, batch: Option<Batch>, (time, _): Place) -> Option<RunId> {
        let gives_way = |other: Option<Batch>, (own_time, id): Place| {
            (other != batch || time < own_time) && self.scheduler.is_only_waiting(id)
        };
        let rival =
            || self.rivals(name, batch).find(|&(other, place)| !gives_way(other, place)).map(|(_, place)| place);
        // The runs of a parallel backfill would otherwise hand over to each other, and never let a scheduled one in.
        let ahead = || {
            let first = batch
                .and(self.lanes.all[name].queued.get(&None)?.first())
                .filter(|_| self.overlap(name) != Overlap::Parallel)?;
            self.rivals(name, None).all(|(other, _)| other.is_some()).then_some(*first)
        };
        self.fills_backfill(name, batch, |place| !gives_way(batch, place))
            .or_else(rival)
            .or_else(ahead)
            .map(|(_, id)| id)
    }

    /// The run that this one has given way to, and that is at work, or is about to be.
    pub(super) fn gave_way_to(&self, root: RunId, released: &BTreeSet<RunId>) -> Option<RunId> {
        let run = self.scheduler.live(root)?;
        let name = name_of(run)?;
        let is_at_work = |(_, id): Place| id != root && (released.contains(&id) || !self.scheduler.is_only_waiting(id));
        let rival = self.rivals(&name, run.batch()).map(|(_, place)| place).find(|&place| is_at_work(place));
        let other = rival.or_else(|| self.fills_backfill(&name, run.batch(), is_at_work));
        other.map(|(_, id)| id).filter(|_| self.scheduler.is_only_waiting(root))
    }

    /// The run that must end before this one may have work again.
    pub fn ahead_of(&self, root: RunId) -> Option<RunId> {
        self.gave_way_to(root, &BTreeSet::new())
    }

    pub(super) fn admit(&mut self, ledger: &mut dyn Ledger) -> Planned<()> {
        let mut changes = Vec::new();
        for (id, reason) in std::mem::take(&mut self.lanes.replaced) {
            if self.scheduler.live(id).is_some() {
                self.events.push(Event::Displace(id, reason));
                continue;
            }
            let run =
                self.tree(id, ledger)?.runs.remove(&id).map(|stored| stored.run).filter(|run| !run.state.is_ended());
            let stopped = run.map(|run| {
                Change::Run(Run { state: RunState::Stopped, ended: Some(self.now), reason: Some(reason), ..run }.into())
            });
            self.record(stopped.into_iter().collect(), ledger)?;
        }
        for name in std::mem::take(&mut self.lanes.news) {
            while let Some((batch, place)) = self.next_in_line(&name) {
                let mut tree = self.tree(place.1, ledger)?;
                let run = &mut tree.runs.get_mut(&place.1).expect("a tree holds its root").run;
                (run.state, run.started, run.begun) = (RunState::Running, self.now, true);
                let lane = self.lanes.all.entry(name.clone()).or_default();
                take(&mut lane.queued, batch, place);
                lane.active.entry(batch).or_default().insert(place);
                changes.push(Change::Run(run.clone().into()));
                self.events.push(Event::Open(tree));
            }
        }
        changes.extend(std::mem::take(&mut self.fresh).into_values().map(|(run, _)| Change::Run(run.into())));
        self.record(changes, ledger)
    }

    fn next_in_line(&self, name: &Name) -> Option<(Option<Batch>, Place)> {
        let head = |(&batch, places): (&Option<Batch>, &BTreeSet<Place>)| {
            Some((batch, *if batch.is_some_and(|batch| batch.newest_first) { places.last() } else { places.first() }?))
        };
        self.lanes
            .all
            .get(name)?
            .queued
            .iter()
            .filter_map(head)
            .find(|&(batch, place)| self.blocker(name, batch, place).is_none())
    }

    fn tree(&mut self, root: RunId, ledger: &mut dyn Ledger) -> Planned<Tree> {
        self.fresh.remove(&root).map_or_else(|| ledger.tree(root), |(run, definition)| Ok(Tree::new(run, definition)))
    }

    pub(super) fn why_in_line(&self, run: &Run) -> Option<String> {
        let (name, place) = (name_of(run)?, (run.logical_time, run.id));
        let line = self.lanes.all.get(&name)?.queued.get(&run.batch()).filter(|line| line.contains(&place))?;
        let ahead = match run.batch() {
            Some(batch) if batch.newest_first => line.range((Bound::Excluded(place), Bound::Unbounded)),
            _ => line.range(..place),
        };
        let behind = match ahead.count() {
            0 => String::new(),
            count => format!(", with {count} more in line before it"),
        };
        let rule = run.batch().map_or("overlapping runs wait".into(), |batch| {
            format!("backfill {} runs {} at a time", batch.id, batch.parallel)
        });
        Some(match self.blocker(&name, run.batch(), place) {
            Some(other) => format!("it waits for run {other} to end{behind}, as {rule}"),
            None => format!("it waits for its turn{behind}, as {rule}"),
        })
    }
}
