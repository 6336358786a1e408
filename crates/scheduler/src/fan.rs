//! `for_each`: a task that stands for one job an item.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use sousa_model::{Change, Job, JobKey, JobState, Settings, Values};
use sousa_params::Secrets;
use sousa_workflow::Kind;

use crate::live::{Cell, JobRef};
use crate::{Scheduler, outputs};

pub struct Fan {
    pub cells: Vec<Cell>,
    /// Every item before this one has been let go.
    next: usize,
    under_way: usize,
    unended: usize,
    output_bytes: usize,
}

impl Fan {
    /// Pairs each item with its stored job, if it has one. Also gives the jobs whose item is no longer listed.
    pub fn new(task: &JobKey, items: &[String], stored: Vec<Job>) -> (Fan, Vec<JobKey>) {
        let mut stored: HashMap<Arc<str>, Job> =
            stored.into_iter().filter_map(|job| Some((job.key.item.clone()?, job))).collect();
        let mut copies: HashMap<Arc<str>, usize> = HashMap::new();
        let cell = |item: &String| {
            let mut label = label(item);
            while let Some(count) = copies.get_mut(&label) {
                *count += 1;
                label = format!("{label} #{count}").into();
            }
            copies.insert(label.clone(), 1);
            Cell::new(stored.remove(&label).unwrap_or_else(|| Job::new(JobKey { item: Some(label), ..task.clone() })))
        };
        let cells: Vec<Cell> = items.iter().map(cell).collect();
        let unended = || cells.iter().filter(|cell| !cell.job.state.is_ended());
        let fan = Fan {
            next: 0,
            under_way: unended().filter(|cell| cell.job.state != JobState::Waiting).count(),
            unended: unended().count(),
            output_bytes: cells.iter().map(|cell| outputs::size(&cell.job.outputs)).sum(),
            cells,
        };
        let mut dropped: Vec<JobKey> = stored.into_values().map(|job| job.key).collect();
        dropped.sort();
        (fan, dropped)
    }

    /// Each output as a JSON array in the order of the items, with null for an item that did not set it.
    fn outputs(&self, settings: &Settings) -> Result<Values, String> {
        let names: BTreeSet<&String> = self.cells.iter().flat_map(|cell| cell.job.outputs.keys()).collect();
        let (mut columns, mut bytes) = (Values::new(), 0);
        for name in names {
            let values = || self.cells.iter().map(|cell| cell.job.outputs.get(name));
            // Replies are given whole or not at all: a gap is one that was too large to keep.
            if outputs::is_reply(name) && values().any(|value| value.is_none()) {
                continue;
            }
            let column = serde_json::Value::from_iter(values().map(Option::<&String>::cloned)).to_string();
            bytes += if outputs::is_reply(name) { 0 } else { column.len() };
            settings.check_outputs(bytes)?;
            columns.insert(name.clone(), column);
        }
        outputs::fit(columns, settings)
    }

    /// The first item in this state, and how many more there are.
    fn first(&self, state: JobState) -> Option<(&Job, usize)> {
        let mut jobs = self.cells.iter().map(|cell| &cell.job).filter(|job| job.state == state);
        Some((jobs.next()?, jobs.count()))
    }
}

/// A label is a key in the database, and PostgreSQL indexes none of more than a few thousand bytes.
fn label(item: &str) -> Arc<str> {
    match item.len() {
        0 => "\"\"".into(),
        1..=400 => item.into(),
        _ => format!("{} {}", &item[..item.floor_char_boundary(300)], hex::encode(Sha256::digest(item))).into(),
    }
}

impl Scheduler {
    /// Reads a ready task's list, and makes a job of each item.
    pub(crate) fn spread(&mut self, job: JobRef) {
        let max_items = self.settings.max_tasks;
        let items = self.with_scope(job, Secrets::Refused, |context, scope| {
            context.task.for_each.as_ref().map_or(Ok(None), |for_each| for_each.items(scope))
        });
        let items = match items.map(|items| items.unwrap_or_else(|| vec!["item".into()])) {
            Ok(items) if items.len() <= max_items => items,
            Ok(_) => {
                let reason = format!("has more than {max_items} items; group them, or raise the setting limits.tasks");
                return self.finish(job, JobState::Failed, Some(reason));
            }
            Err(error) => {
                return self.finish(job, JobState::Failed, Some(format!("has no list to go through: {error}")));
            }
        };
        let run = self.run(job.run);
        let node = &mut run.nodes[job.task];
        let earlier = node.fan.take().into_iter().flat_map(|fan| fan.cells).map(|cell| cell.job);
        let earlier = earlier.chain(run.loose_items.remove(&job.task).unwrap_or_default()).collect();
        let (fan, dropped) = Fan::new(&node.cell.job.key, &items, earlier);
        node.fan = Some(fan.into());
        (node.cell.job.state, node.cell.job.items) = (JobState::Running, Some(items));
        self.out.changes.extend(dropped.into_iter().map(Change::DropJob));
        self.save_job(job);
        self.advance_fan(job);
    }

    pub(crate) fn item_ended(&mut self, item: JobRef, was: JobState) {
        let max_outputs = self.settings.max_outputs;
        let node = &mut self.run(item.run).nodes[item.task];
        let (Some(fan), Some(at)) = (&mut node.fan, item.item) else { return };
        fan.unended -= 1;
        fan.under_way -= usize::from(was != JobState::Waiting);
        fan.output_bytes += outputs::size(&fan.cells[at].job.outputs);
        if fan.output_bytes > max_outputs {
            outputs::drop_replies(&mut fan.cells[at].job.outputs);
        }
        self.save_job(item);
        self.advance_fan(JobRef { item: None, ..item });
    }

    /// Lets more items go, as far as `parallel` allows, or ends the task when none is left.
    pub(crate) fn advance_fan(&mut self, job: JobRef) {
        let slots = self.settings.slots;
        let run = self.run(job.run);
        let task = run.task(job.task);
        // A sub-workflow holds no slot, so without a bound every item's run would be in memory at once.
        let default = if matches!(task.kind, Kind::Workflow(_)) { slots } else { usize::MAX };
        let parallel = task.for_each.as_ref().and_then(|for_each| for_each.parallel()).unwrap_or(default);
        let may_start = !run.record.state.is_stopping() && !run.is_cancelled(job.task);
        let node = &mut run.nodes[job.task];
        let Some(fan) = node.fan.as_mut().filter(|_| node.cell.job.state == JobState::Running) else { return };
        if fan.unended == 0 {
            return self.gather(job);
        }
        let mut ready = Vec::new();
        while may_start && node.pending == 0 && fan.under_way < parallel && fan.next < fan.cells.len() {
            if fan.cells[fan.next].job.state == JobState::Waiting {
                fan.cells[fan.next].ready = node.cell.ready;
                fan.under_way += 1;
                ready.push(fan.next);
            }
            fan.next += 1;
        }
        for item in ready {
            self.enqueue(JobRef { item: Some(item), ..job });
        }
    }

    fn gather(&mut self, job: JobRef) {
        let run = self.runs.get_mut(&job.run).expect("the run is live");
        let node = &mut run.nodes[job.task];
        let Some(fan) = &node.fan else { return };
        let (state, reason) =
            match (fan.first(JobState::Failed), fan.first(JobState::Stopped).or(fan.first(JobState::Blocked))) {
                (Some((first, more)), _) => (
                    JobState::Failed,
                    Some(format!("failed for {} of {} items, first in `{}`", more + 1, fan.cells.len(), first.key)),
                ),
                (None, Some((first, _))) => (JobState::Stopped, first.reason.clone()),
                (None, None) => match fan.outputs(&self.settings) {
                    Ok(outputs) => {
                        node.cell.job.outputs = outputs;
                        (JobState::Succeeded, None)
                    }
                    Err(reason) => (JobState::Failed, Some(reason)),
                },
            };
        self.finish(job, state, reason);
    }
}
