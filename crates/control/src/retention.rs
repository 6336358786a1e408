//! Removes a server's old runs and logs, but none that a `wait_for` may still ask about.

use std::collections::HashMap;
use std::time::Duration;

use sousa_model::{ProjectId, Run, RunId, RunState, Time};
use sousa_params::moment;
use sousa_store::Store;

use crate::{Result, Service};

/// So many runs go in one transaction, which keeps the scheduler waiting for milliseconds only.
const BATCH: usize = 100;
const KEEP_REPLIES: Duration = Duration::from_hours(24);

type Name = (ProjectId, String);

/// Gives the number of runs that it removed. It stops early once `goes_on` is false.
pub fn sweep(store: &Store, service: &Service, goes_on: &dyn Fn() -> bool) -> Result<usize> {
    let (now, settings, mut removed) = (Time::now(), &service.settings, 0);
    let (runs_before, logs_before) = (
        settings.keep_runs.map_or(Time::MIN, |keep| now - keep),
        settings.keep_logs.map_or(Time::MIN, |keep| now - keep),
    );
    let transaction = store.begin()?;
    transaction.remove_requests(now - KEEP_REPLIES)?;
    transaction.remove_alerts(runs_before)?;
    transaction.commit()?;
    let (mut needed, mut after) = (None, (Time::MIN, RunId(0)));
    while goes_on() {
        let batch = store.ended_before(runs_before.max(logs_before), after, BATCH)?;
        let Some(last) = batch.last() else { break };
        after = (last.created, last.id);
        let needed = match &needed {
            Some(needed) => needed,
            None => needed.insert(needed_from(store, service, runs_before, now)?),
        };
        let is_needed = |run: &Run| {
            run.project
                .and_then(|project| needed.get(&(project, run.workflow.clone())))
                .is_some_and(|&from| run.logical_time >= from)
        };
        let has_work = |run: &&Run| {
            run.ended < Some(runs_before)
                || store.home().logs(run.id).exists()
                || run.project.is_some_and(|project| store.home().artifacts(project, run.id).exists())
                || store.has_children(run.id).unwrap_or(true)
        };
        let due: Vec<&Run> = batch.iter().filter(has_work).collect();
        if due.is_empty() {
            continue;
        }
        // Read again in the transaction, as one may have been resumed since.
        let (transaction, mut cleared) = (store.begin()?, Vec::new());
        for root in due {
            let family = store.family(root.id)?;
            let Some(ended) = family.first().filter(|run| run.state != RunState::Paused).and_then(|run| run.ended)
            else {
                continue;
            };
            let goes = ended < runs_before && !family.iter().any(is_needed);
            if goes {
                transaction.remove_runs(&family)?;
                removed += 1;
            }
            if goes || ended < logs_before {
                // A resume needs them.
                cleared.extend(family.into_iter().map(|run| (goes || run.state == RunState::Succeeded, run)));
            }
        }
        transaction.commit()?;
        cleared.iter().for_each(|(with_artifacts, run)| store.home().remove_logs(run, *with_artifacts));
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(removed)
}

/// For each workflow that is waited for, the earliest logical time that a run of today, or the resume or rerun of a
/// run that is kept, would ask about.
fn needed_from(store: &Store, service: &Service, cutoff: Time, now: Time) -> Result<HashMap<Name, Time>> {
    let catalog = service.catalog();
    let mut waiters = Vec::new();
    for listed in catalog.workflows().filter(|listed| listed.upstreams().next().is_some()) {
        waiters.push((
            listed.project,
            listed.definition.clone(),
            listed.zone.clone(),
            store.earliest_kept(listed.project, listed.name(), cutoff)?.map_or(now, |time| time.min(now)),
        ));
    }
    // These may be of older versions, which wait for other things.
    let states = [RunState::Paused, RunState::Failed, RunState::Stopped].into_iter().chain(RunState::UNENDED).collect();
    for run in store.runs(&sousa_store::RunFilter {
        projects: Some(catalog.projects.keys().copied().collect()),
        states,
        ..Default::default()
    })? {
        let is_current = run
            .project
            .and_then(|project| catalog.workflow(project, &run.workflow))
            .is_some_and(|listed| listed.definition_id == run.definition);
        if let Some(project) = run
            .project
            .filter(|_| !is_current && (run.state == RunState::Paused || run.ended.is_none_or(|ended| ended >= cutoff)))
            && let Ok(definition) = service.definitions.get(store, run.definition)?
            && definition.workflows.iter().any(|workflow| workflow.upstreams().next().is_some())
        {
            waiters.push((project, definition, run.zone, run.logical_time));
        }
    }
    let mut needed = HashMap::new();
    for (project, definition, zone, time) in waiters {
        for (workflow, wanted) in
            definition.workflows.iter().flat_map(|workflow| workflow.upstreams().map(move |wanted| (workflow, wanted)))
        {
            let time = moment::in_zone(time, &moment::stored_zone(workflow.zone.as_ref().unwrap_or(&zone)));
            let from = wanted
                .period
                .intervals(&time)
                .ok()
                .and_then(|intervals| intervals.first().map(|first| first.0))
                .unwrap_or(Time::MIN);
            if let Some(project) = catalog.project_of(wanted, project) {
                needed
                    .entry((project, wanted.workflow.clone()))
                    .and_modify(|known: &mut Time| *known = from.min(*known))
                    .or_insert(from);
            }
        }
    }
    Ok(needed)
}
