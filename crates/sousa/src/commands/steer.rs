//! `stop` and `pause`, which act through the run's owner.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use sousa_control::{Driver, Owned};
use sousa_model::{Command, Run, RunState};
use sousa_store::Store;

use crate::arguments::Watch;
use crate::setup::{Setup, find_root};

const LOOK_AGAIN: Duration = Duration::from_millis(10);

pub fn stop(setup: &Setup, name: &str) -> Result<()> {
    let store = setup.store()?;
    let run = sousa_control::send(&store, find_root(&store, name)?.id, Command::Stop)?;
    while !wait_while(&store, &run, |state| !state.is_ended())?.is_ended() {
        // It has no owner, so this process becomes that, and finds the command like any owner.
        if let Some(owned) = Owned::take(&store, run.id, LOOK_AGAIN)? {
            super::run::drive(
                setup,
                &store,
                Driver::new(&setup.settings)?,
                owned,
                &Watch { quiet: true, ..Watch::default() },
            )?;
        }
    }
    let how = match wait_while(&store, &run, |_| false)? {
        _ if run.state.is_ended() && run.state != RunState::Paused => format!("had already ended ({})", run.state),
        RunState::Stopped => "is stopped".into(),
        state => format!("ended before it could be stopped ({state})"),
    };
    Ok(writeln!(io::stdout(), "Run {} of {} {how}", run.id, run.workflow)?)
}

pub fn pause(setup: &Setup, name: &str) -> Result<()> {
    let store = setup.store()?;
    let run = sousa_control::send(&store, find_root(&store, name)?.id, Command::Pause)?;
    let how = match wait_while(&store, &run, |state| state == RunState::Running)? {
        RunState::Running => "is interrupted, so no more tasks start; `sousa resume` carries it on".into(),
        RunState::Pausing => "is pausing: running tasks finish, and no more start until `sousa resume`".into(),
        RunState::Paused => "is paused; `sousa resume` carries it on".into(),
        state if state.is_ended() => format!("had already ended ({state})"),
        _ => "is being stopped".to_owned(),
    };
    Ok(writeln!(io::stdout(), "Run {} of {} {how}", run.id, run.workflow)?)
}

/// Waits while a run has an owner and a state for which `holds` holds, and gives the state.
pub fn wait_while(store: &Store, run: &Run, holds: impl Fn(RunState) -> bool) -> Result<RunState> {
    loop {
        // Read first: an owner stores the end before it lets go.
        let is_owned = sousa_control::is_owned(store.home(), run.id);
        let state = match store.run(run.id)? {
            Some(now) if now.started == run.started => now.state,
            // It has ended and been resumed since the last look.
            _ => RunState::Stopped,
        };
        if !is_owned || !holds(state) {
            return Ok(state);
        }
        std::thread::sleep(LOOK_AGAIN);
    }
}
