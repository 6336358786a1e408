//! What must run again because something that it waited for does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use sousa_model::{RunState, Time, WorkflowId};
use sousa_params::moment;

use super::{History, Name, Planned, Planner};
use crate::Listed;

/// Logical times by workflow.
pub type Times = BTreeMap<WorkflowId, (Arc<Listed>, BTreeSet<Time>)>;

/// Which logical times of a workflow downstream are considered.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Those that it has run for.
    Ran,
    /// Those, and the past times of its schedule unless that is off.
    Scheduled,
}

impl Planner {
    /// Adds to `times` every workflow and logical time that waits for one of them, directly or not. Gives up once
    /// there are more than `most`.
    pub fn add_downstream(&self, times: &mut Times, reach: Reach, most: usize, history: &dyn History) -> Planned<()> {
        let catalog = self.catalog();
        let mut waiters: HashMap<Name, Vec<_>> = HashMap::new();
        for (listed, (wanted, zone)) in
            catalog.workflows().flat_map(|listed| listed.upstreams().map(move |upstream| (listed, upstream)))
        {
            if let Some(project) = catalog.project_of(wanted, listed.project) {
                waiters.entry((project, wanted.workflow.clone())).or_default().push((
                    listed,
                    wanted.period,
                    moment::stored_zone(zone),
                ));
            }
        }
        let mut open: Vec<(Arc<Listed>, BTreeSet<Time>)> = times.values().cloned().collect();
        let mut count: usize = open.iter().map(|(_, times)| times.len()).sum();
        while let Some((upstream, redone)) = open.pop().filter(|_| count <= most) {
            let (Some(&first), Some(&last)) = (redone.first(), redone.last()) else { continue };
            // Its sub-workflows run again with it.
            let names = upstream.definition.workflows.iter().map(|workflow| (upstream.project, workflow.name.clone()));
            for (listed, period, zone) in names.filter_map(|name| waiters.get(&name)).flatten() {
                let (back, ahead) = period.reach();
                let (from, to) = (first - ahead, last + back);
                let runs = history.runs(listed.project, listed.name(), from, to)?;
                let scheduled = catalog.timetable(listed).filter(|_| reach == Reach::Scheduled && listed.is_on);
                let mut candidates: BTreeSet<Time> = scheduled
                    .iter()
                    .flat_map(|timetable| timetable.between(from, to.min(self.now)).take(most.saturating_mul(100)))
                    .collect();
                candidates
                    .extend(runs.iter().filter(|run| run.is_whole && run.id == run.root).map(|run| run.logical_time));
                // One that has yet to get past its waits will read the new result anyway.
                for run in runs.iter().filter(|run| {
                    run.state == RunState::Queued && reach == Reach::Ran || self.scheduler.has_only_waited(run.id)
                }) {
                    candidates.remove(&run.logical_time);
                }
                let depends = |&time: &Time| {
                    let limit = if listed.id == upstream.id { time } else { Time::MAX };
                    let intervals = period.intervals(&moment::in_zone(time, zone)).unwrap_or_default();
                    intervals
                        .into_iter()
                        .any(|(start, end)| redone.range(start..end.min(limit).max(start)).next().is_some())
                };
                let known = &mut times.entry(listed.id).or_insert_with(|| (Arc::clone(listed), BTreeSet::new())).1;
                let new: BTreeSet<Time> =
                    candidates.into_iter().filter(|time| !known.contains(time)).filter(depends).collect();
                known.extend(&new);
                count += new.len();
                open.push((Arc::clone(listed), new));
            }
        }
        times.retain(|_, (_, times)| !times.is_empty());
        Ok(())
    }
}
