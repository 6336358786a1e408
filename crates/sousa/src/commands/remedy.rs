//! `retry` and `mark-success`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, anyhow};
use sousa_control::{Driver, Owned, Resumption};
use sousa_model::{Command, JobKey, Remedy, RunState, Time, Values};
use sousa_scheduler::{Scope, Tree};

use super::{run, steer};
use crate::arguments::{Target, Watch};
use crate::report::Reader;
use crate::setup::{Setup, find_run};

pub fn remedy(setup: &Setup, target: &Target, remedy: Remedy, watch: &Watch) -> Result<()> {
    let (store, label) = (setup.store()?, &target.task);
    let (run, mut reader) = (find_run(&store, &target.run)?, Reader::new(&store, &setup.settings));
    let look = |reader: &mut Reader| {
        let (report, task, item) = reader.find(run.id, label)?;
        anyhow::Ok(report.entry(task, item).job.clone())
    };
    let (before, root) = (look(&mut reader)?, run.root);
    let apply = |tree: &mut Tree, job: &JobKey| {
        sousa_scheduler::remedy(tree, job, remedy, Time::now()).map_err(|reason| anyhow!("`{label}` {reason}"))
    };
    let done = if remedy == Remedy::Retry { "is being tried again" } else { "is marked successful" };

    let mut owned = loop {
        if let Some(owned) = Owned::take(&store, root, Duration::from_millis(50))? {
            break owned;
        }
        // The owner cannot answer, so the request is tried on a copy first.
        apply(
            &mut store.snapshot(|| sousa_control::load_tree(&store, root, reader.definitions.clone()))?,
            &before.key,
        )?;
        let state = steer::wait_until_heard(
            &store,
            &sousa_control::send(&store, root, Command::Remedy(before.key.clone(), remedy))?,
        )?;
        // Unless the run ended, or its owner died, before that was heard.
        if look(&mut reader)? != before {
            let pause = if matches!(state, RunState::Pausing | RunState::Paused) {
                "; the run is pausing, so nothing starts until it is resumed"
            } else {
                ""
            };
            return Ok(writeln!(io::stdout(), "`{label}` {done} in run {root}{pause}")?);
        }
    };
    let transaction = store.begin()?;
    transaction.apply(&apply(&mut owned.tree, &before.key)?)?;
    transaction.commit()?;
    if remedy == Remedy::MarkSuccess {
        return Ok(writeln!(io::stdout(), "`{label}` {done}; `sousa resume {root}` carries the run on")?);
    }
    owned.restart(
        &store,
        Resumption { scope: Scope::Resume, definition: None, params: Values::new(), slots: watch.slots },
    )?;
    run::see_through(setup, &store, Driver::new(&setup.settings)?, owned, watch, ", resumed")
}
