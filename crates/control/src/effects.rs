//! Carries out what a committed step has decided about attempts.

use std::sync::Arc;

use sousa_model::{AttemptId, Run};
use sousa_params::Secrets;
use sousa_scheduler::{Effect, Scheduler};
use sousa_store::Home;
use sousa_worker::{Assignment, Urgency, Worker};

use crate::Result;

/// A run's secrets and its tenant's account, or why its jobs must not start.
pub type Credentials<'a> = std::result::Result<(Secrets<'a>, Option<Arc<str>>), String>;

pub fn start_and_stop<'a>(
    effects: &[Effect],
    scheduler: &Scheduler,
    worker: &mut Worker,
    home: &Home,
    credentials: impl Fn(&Run) -> Credentials<'a>,
) -> Result<()> {
    let assignment = |id: AttemptId, starts: bool| {
        let attempt = scheduler.attempt(id)?;
        let run = scheduler.live(attempt.job.run)?;
        let credentials = credentials(run);
        Some(Assignment {
            attempt: id,
            boot: attempt.boot.clone(),
            record: home.record(run, id),
            log: home.log(run.id, id),
            launch: starts.then(|| credentials.clone().and_then(|(secrets, _)| scheduler.launch(id, secrets))),
            account: credentials.ok().and_then(|(_, account)| account),
            store: run.project.map(|project| home.files(project)),
        })
    };
    for effect in effects {
        match *effect {
            Effect::Start(id) => assignment(id, true).map(|it| worker.start(it)).transpose()?,
            Effect::Stop(id) => assignment(id, false).map(|it| worker.stop(it, Urgency::Gently)).transpose()?,
            _ => None,
        };
    }
    Ok(())
}

/// Drops the records in `spool` of attempts whose ends are stored.
pub fn forget(effects: &[Effect], spool: &std::path::Path) {
    for effect in effects {
        if let Effect::Forget(id) = effect {
            let _ = std::fs::remove_file(spool.join(id.to_string()));
        }
    }
}
