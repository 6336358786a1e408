//! `retry` and `mark-success`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, anyhow};
use sousa_control::{Definitions, Driver, Owned, Reader, Resumption};
use sousa_model::{Command, JobKey, Remedy, RunId, RunState, Time, Values};
use sousa_scheduler::{Scope, Tree};

use super::server::remote;
use super::{run, steer};
use crate::arguments::{Target, Watch};
use crate::place::Place;
use crate::setup::Setup;

pub fn remedy(setup: &Setup, target: &Target, remedy: Remedy, watch: &Watch) -> Result<()> {
    let (place, label) = (Place::find(setup)?, &target.task);
    let run = place.run(&target.run)?;
    if let Some(client) = place.steerer(&run)? {
        return remote::remedy(setup, client, &run, label, remedy, watch);
    }
    run::check_attached(watch)?;
    let (store, definitions) = (setup.store()?, Definitions::default());
    let look = || Reader { store: &store, settings: &setup.settings, definitions: &definitions }.job(run.id, label);
    let (before, root) = (look()?, run.root);
    let apply = |tree: &mut Tree, job: &JobKey| {
        sousa_scheduler::remedy(tree, job, remedy, Time::now()).map_err(|reason| anyhow!("`{label}` {reason}"))
    };

    let mut owned = loop {
        if let Some(owned) = Owned::take(&store, root, Duration::from_millis(50))? {
            break owned;
        }
        // The owner cannot answer, so the request is tried on a copy first.
        apply(&mut store.snapshot(|| sousa_control::load_tree(&store, root, &definitions))?, &before.key)?;
        let state = steer::wait_until_heard(
            &store,
            &sousa_control::send(&store, root, Command::Remedy(before.key.clone(), remedy))?,
        )?;
        // Unless the run ended, or its owner died, before that was heard.
        if look()? != before {
            return say_done(setup, label, remedy, root, state);
        }
    };
    let transaction = store.begin()?;
    transaction.apply(&apply(&mut owned.tree, &before.key)?)?;
    transaction.commit()?;
    if remedy == Remedy::MarkSuccess {
        return say_done(setup, label, remedy, root, RunState::Interrupted);
    }
    owned.restart(
        &store,
        Resumption { scope: Scope::Resume, definition: None, params: Values::new(), slots: watch.slots },
    )?;
    run::see_through(setup, store, Driver::new(&setup.settings)?, owned, watch, ", resumed")
}

/// `state` is the run's afterwards.
pub fn say_done(setup: &Setup, label: &str, remedy: Remedy, root: RunId, state: RunState) -> Result<()> {
    let done = if remedy == Remedy::Retry { "is being tried again" } else { "is marked successful" };
    let rest = match state {
        RunState::Pausing | RunState::Paused => {
            format!(" in run {root}; the run is pausing, so nothing starts until it is resumed")
        }
        RunState::Interrupted | RunState::Failed | RunState::Stopped if remedy == Remedy::MarkSuccess => {
            format!("; `sousa resume {root}{}` carries the run on", setup.flags(false))
        }
        _ => format!(" in run {root}"),
    };
    Ok(writeln!(io::stdout(), "`{label}` {done}{rest}")?)
}
