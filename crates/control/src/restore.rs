//! Puts a backup in the place of what is stored, such that nothing which has happened since happens again unasked.

use sousa_model::catalog::Project;
use sousa_model::{Attempt, Change, End, Job, JobState, Outcome, Run, RunState, Time, counted, listed};
use sousa_store::{Backup, GLOBAL, LOCAL, Store};

use crate::{Result, conflict};

/// No job may be running. Gives what the operator has to know.
pub fn restore(store: &Store, backup: Backup, replace: bool) -> Result<Vec<String>> {
    let (transaction, now) = (store.begin()?, Time::now());
    if let Some(run) = store.unended(Some(vec![LOCAL]))?.iter().find(|run| crate::is_owned(store.home(), run.id)) {
        return Err(conflict(format!("run {} is under way here; stop it, or wait for its end", run.id)));
    }
    if !replace && !store.is_untouched()? {
        return Err(conflict("there is work here, which a restore would replace; back it up, and then add --replace"));
    }
    backup.load(&transaction)?;
    let (unended, reason) =
        (store.unended(None)?, || Some("a backup was restored, and how it went on after that is not known".to_owned()));
    for root in &unended {
        for run in store.family(root.id)?.into_iter().filter(|run| !run.state.is_ended()) {
            let stored = store.stored(run)?;
            let attempts = stored.attempts.into_iter().map(|attempt| {
                Change::Attempt(Attempt { end: Some(End::new(now, Outcome::Lost, reason())), ..attempt })
            });
            let open =
                stored.jobs.into_iter().filter(|job| matches!(job.state, JobState::Running | JobState::Retrying));
            let jobs =
                open.map(|job| Change::Job(Job { state: JobState::Stopped, at: Some(now), reason: reason(), ..job }));
            let run =
                Change::Run(Run { state: RunState::Stopped, ended: Some(now), reason: reason(), ..stored.run }.into());
            transaction.apply(&attempts.chain(jobs).chain([run]).collect::<Vec<_>>())?;
        }
    }
    let projects = store.entries::<Project>(GLOBAL)?;
    for project in &projects {
        transaction.put(GLOBAL, &project.name, Project { held: true, ..project.value.clone() })?;
    }
    // What a server could not start on is not committed.
    crate::catalog::load(store, &Default::default(), &Default::default())?;
    transaction.commit()?;
    backup.finish(store.home())?;
    let released = listed(projects.iter().filter(|project| !project.value.held).map(|project| &project.name));
    let notes = [
        (!released.is_empty()).then(|| {
            format!(
                "Schedules are held, in case the server that was backed up still runs. \
    `sousa schedule on --all --project NAME` releases them, for: {released}"
            )
        }),
        (!unended.is_empty()).then(|| {
            format!(
                "{} had not ended, and may have gone on since. Each is stopped, for you to resume: {}",
                counted(unended.len(), "run"),
                listed(unended.iter().map(|run| run.id))
            )
        }),
    ];
    Ok(notes.into_iter().flatten().collect())
}
