//! Schedules and deadlines. A cursor moves in the transaction that makes the run, so each time fires once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};
use sousa_model::{Cursor, Past, RunState, Time, Trigger, WorkflowId};
use sousa_workflow::{Missed, Timetable};

use super::{Ledger, Planned, Planner};
use crate::{Catalog, Effect, Listed};

/// A fire that is less late than this is not missed.
const GRACE: Duration = Duration::from_secs(60);
/// After a long outage, so many of one workflow's times are seen to in a turn.
const MOST_AT_ONCE: usize = 1000;

pub struct Clocks {
    /// No logical time from here on is fired or looked at.
    end: Time,
    cursors: BTreeMap<WorkflowId, Cursor>,
    running: FxHashMap<WorkflowId, (Arc<Listed>, Timetable)>,
    fires: BTreeSet<(Time, WorkflowId)>,
    /// Each with the logical time that it is for.
    deadlines: BTreeSet<(Time, WorkflowId, Time)>,
}

impl Clocks {
    pub fn new(cursors: BTreeMap<WorkflowId, Cursor>) -> Clocks {
        Clocks {
            end: Time::MAX,
            cursors,
            running: FxHashMap::default(),
            fires: BTreeSet::new(),
            deadlines: BTreeSet::new(),
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.fires.first().map(|fire| fire.0).into_iter().chain(self.deadlines.first().map(|deadline| deadline.0)).min()
    }

    fn set_fire(&mut self, id: WorkflowId) {
        let (listed, timetable) = &self.running[&id];
        self.fires.extend(
            listed
                .workflow()
                .schedule
                .as_ref()
                .and_then(|_| timetable.next(self.cursors[&id].fired))
                .map(|due| (due, id)),
        );
    }

    fn set_deadline(&mut self, id: WorkflowId) {
        let (listed, timetable) = &self.running[&id];
        let next = listed
            .workflow()
            .deadline
            .and_then(|deadline| Some((deadline, timetable.next(self.cursors[&id].checked)?)));
        self.deadlines.extend(next.map(|(deadline, logical)| (deadline.of(logical, &timetable.zone), id, logical)));
    }

    fn advance(&mut self, id: WorkflowId, ledger: &mut dyn Ledger, change: impl FnOnce(&mut Cursor)) -> Planned<()> {
        let cursor = self.cursors.get_mut(&id).expect("a running clock has a cursor");
        change(cursor);
        ledger.put_cursor(id, cursor)
    }
}

/// Changes whenever the times that a workflow is expected for may have.
fn signature(catalog: &Catalog, listed: &Listed, timetable: &Timetable) -> String {
    let workflow = listed.workflow();
    let (cron, calendar) = match &workflow.schedule {
        Some(schedule) => (schedule.cron(), schedule.calendar()),
        None => ("", workflow.calendar.as_deref()),
    };
    let calendar = calendar.and_then(|name| catalog.calendars.get(name));
    let all =
        serde_json::json!([cron, listed.zone, timetable.start, timetable.end, calendar, workflow.deadline.is_some()]);
    hex::encode(&Sha256::digest(all.to_string())[..8])
}

fn standing_for(time: Time, listed: &Listed, timetable: &Timetable, ledger: &dyn Ledger) -> Planned<Vec<Past>> {
    let (from, to) = timetable.window(time);
    ledger.runs(listed.project, listed.name(), from, to)
}

/// The first time after `checked` that has a run, and a deadline that is yet to come.
fn first_pending(
    listed: &Listed,
    timetable: &Timetable,
    (checked, now): (Time, Time),
    ledger: &dyn Ledger,
) -> Planned<Option<Time>> {
    let Some(deadline) = listed.workflow().deadline else { return Ok(None) };
    let times = timetable.between(Time(checked.0 + 1).max(now - deadline.span()), now);
    for time in times.filter(|&time| deadline.of(time, &timetable.zone) > now).take(MOST_AT_ONCE) {
        if !standing_for(time, listed, timetable, ledger)?.is_empty() {
            return Ok(Some(time));
        }
    }
    Ok(None)
}

impl Planner {
    /// A workflow whose schedule or deadline is on.
    pub fn clocked(&self, workflow: WorkflowId) -> Option<&Arc<Listed>> {
        self.clocks.running.get(&workflow).map(|(listed, _)| listed)
    }

    pub(crate) fn end_clocks_at(&mut self, end: Time) {
        self.clocks.end = end;
    }

    /// A schedule that is new, changed or turned on counts from now, and so fires nothing for the past.
    pub(super) fn wind_clocks(&mut self, ledger: &mut dyn Ledger) -> Planned<()> {
        let (catalog, now) = (self.catalog().clone(), self.now);
        let mut clocks = Clocks { end: self.clocks.end, ..Clocks::new(std::mem::take(&mut self.clocks.cursors)) };
        let has_clock = |listed: &&Arc<Listed>| {
            catalog.is_on(listed) && (listed.workflow().schedule.is_some() || listed.workflow().deadline.is_some())
        };
        for listed in catalog.workflows().filter(has_clock) {
            let (id, mut timetable) = (listed.id, catalog.expected(listed));
            timetable.end = timetable.end.min(clocks.end);
            let signature = signature(&catalog, listed, &timetable);
            let cursor =
                clocks.cursors.entry(id).or_insert(Cursor { signature: String::new(), fired: now, checked: now });
            if cursor.signature != signature {
                // What has fired keeps its deadline through a change.
                let pending = if cursor.signature.is_empty() {
                    None
                } else {
                    first_pending(listed, &timetable, (cursor.checked, now), ledger)?
                };
                *cursor = Cursor {
                    signature,
                    fired: cursor.fired.max(now),
                    checked: pending.map_or(cursor.checked.max(now), Time::just_before),
                };
                ledger.put_cursor(id, cursor)?;
            }
            clocks.running.insert(id, (listed.clone(), timetable));
            clocks.set_fire(id);
            clocks.set_deadline(id);
        }
        for (&id, cursor) in clocks
            .cursors
            .iter_mut()
            .filter(|(id, cursor)| !clocks.running.contains_key(id) && !cursor.signature.is_empty())
        {
            cursor.signature.clear();
            ledger.put_cursor(id, cursor)?;
        }
        self.clocks = clocks;
        Ok(())
    }

    pub(super) fn fire(&mut self, ledger: &mut dyn Ledger) -> Planned<()> {
        let (now, mut due) = (self.now, Vec::new());
        while self.clocks.fires.first().is_some_and(|&(time, _)| time <= now) {
            due.extend(self.clocks.fires.pop_first());
        }
        for (first, id) in due {
            let (listed, timetable) = &self.clocks.running[&id];
            let (listed, in_time) = (listed.clone(), now - GRACE);
            let policy = listed.workflow().schedule.as_ref().map(|schedule| schedule.missed());
            let last_missed = (first < in_time).then(|| timetable.last_between(first, in_time)).flatten();
            let from = match (policy, last_missed) {
                (Some(Missed::Skip), Some(_)) => in_time,
                (Some(Missed::Once), Some(last)) => last,
                _ => first,
            };
            let dropped = (from > first).then(|| timetable.last_between(first, from)).flatten();
            self.out.effects.extend(dropped.map(|to| Effect::Missed { workflow: id, from: first, to }));
            let times: Vec<Time> = timetable.between(from, Time(now.0 + 1)).take(MOST_AT_ONCE).collect();
            let fired = times.last().copied().or(dropped).unwrap_or(first);
            for time in times {
                self.put_in_line(
                    listed.run(time, Trigger::Schedule, now),
                    listed.definition.clone(),
                    policy == Some(Missed::All) && last_missed.is_some(),
                );
            }
            self.clocks.advance(id, ledger, |cursor| cursor.fired = fired)?;
            self.clocks.set_fire(id);
        }
        Ok(())
    }

    pub(super) fn check_deadlines(&mut self, ledger: &mut dyn Ledger) -> Planned<()> {
        let mut late: BTreeMap<WorkflowId, Vec<(Time, Time)>> = BTreeMap::new();
        while let Some(&(deadline, id, logical)) = self.clocks.deadlines.first().filter(|(due, ..)| *due <= self.now) {
            if late.get(&id).is_some_and(|times| times.len() == MOST_AT_ONCE) {
                break;
            }
            self.clocks.deadlines.pop_first();
            let (listed, timetable) = &self.clocks.running[&id];
            let runs = standing_for(logical, listed, timetable, ledger)?;
            let has_succeeded = |run: &Past| run.is_whole && run.state == RunState::Succeeded;
            if !runs.iter().any(|run| has_succeeded(run) && run.ended >= Some(logical))
                && !Past::decisive(&runs).is_some_and(has_succeeded)
            {
                late.entry(id).or_default().push((logical, deadline));
            }
            self.clocks.advance(id, ledger, |cursor| cursor.checked = logical)?;
            self.clocks.set_deadline(id);
        }
        for (workflow, mut times) in late {
            let last = times.pop();
            self.out.effects.extend(last.map(|(logical_time, deadline)| Effect::Late {
                workflow,
                logical_time,
                deadline,
                earlier: times.len(),
            }));
        }
        Ok(())
    }
}
