//! `stop` and `pause`, which act through the run's owner.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use sousa_control::{Driver, Owned, find_root};
use sousa_model::{Command, Run, RunId, RunState};
use sousa_store::Store;

use super::server::remote;
use crate::arguments::Watch;
use crate::place::Place;
use crate::setup::Setup;
use crate::text;

const LOOK_AGAIN: Duration = Duration::from_millis(10);

pub fn stop(setup: &Setup, name: &str) -> Result<()> {
    let place = Place::find(setup)?;
    let run = place.run(name)?;
    let (was, state) = match place.steerer(&run)? {
        Some(client) => remote::stop(client, run.id)?,
        None => stop_here(setup, run.id)?,
    };
    let how = match state {
        _ if was.is_ended() && was != RunState::Paused => format!("had already ended ({was})"),
        RunState::Stopped => "is stopped".into(),
        state => format!("ended before it could be stopped ({state})"),
    };
    Ok(writeln!(io::stdout(), "Run {} of {} {how}", run.id, run.workflow)?)
}

/// Gives the run's states before and after.
fn stop_here(setup: &Setup, id: RunId) -> Result<(RunState, RunState)> {
    let store = setup.store()?;
    let run = sousa_control::send(&store, find_root(&store, id)?.id, Command::Stop)?;
    wait_until_heard(&store, &run)?;
    while !wait_for_end(&store, &run)?.is_ended() {
        // It has no owner, so this process becomes that, and finds the command like any owner.
        if let Some(owned) = Owned::take(&store, run.id, LOOK_AGAIN)? {
            let watch = Watch { quiet: true, ..Watch::default() };
            super::run::drive(setup, &store, &mut Driver::new(&setup.settings)?, owned, &watch)?.ownership.release();
        }
    }
    Ok((run.state, wait_for_end(&store, &run)?))
}

pub fn pause(setup: &Setup, name: &str) -> Result<()> {
    let place = Place::find(setup)?;
    let run = place.run(name)?;
    let state = match place.steerer(&run)? {
        Some(client) => remote::command(client, run.id, "pause")?.run.state,
        None => {
            let store = setup.store()?;
            wait_until_heard(&store, &sousa_control::send(&store, find_root(&store, run.id)?.id, Command::Pause)?)?
        }
    };
    let how = match state {
        RunState::Running => "is interrupted, so no more tasks start; `sousa resume` carries it on".into(),
        RunState::Pausing => "is pausing: running tasks finish, and no more start until `sousa resume`".into(),
        RunState::Paused => "is paused; `sousa resume` carries it on".into(),
        state if state.is_ended() => format!("had already ended ({state})"),
        _ => "is being stopped".to_owned(),
    };
    Ok(writeln!(io::stdout(), "Run {} of {} {how}", run.id, run.workflow)?)
}

/// Waits until a run's owner, if it has one, has acted on its commands, and gives the run's state.
pub fn wait_until_heard(store: &Store, run: &Run) -> Result<RunState> {
    let mut complain_at = Some(Instant::now() + Duration::from_secs(3));
    while store.has_commands(run.id)? && sousa_control::is_owned(store.home(), run.id) {
        if complain_at.take_if(|at| Instant::now() > *at).is_some() {
            text::say("The process that runs it does not answer. If it is suspended, continue it or kill it.");
        }
        std::thread::sleep(LOOK_AGAIN);
    }
    Ok(store.run(run.id)?.map_or(run.state, |now| now.state))
}

/// Waits while a run that has heard a stop is carrying that out, and gives its state.
fn wait_for_end(store: &Store, run: &Run) -> Result<RunState> {
    loop {
        // Read first: an owner stores the end before it lets go.
        let (is_owned, is_unheard) = (sousa_control::is_owned(store.home(), run.id), store.has_commands(run.id)?);
        match store.run(run.id)?.map_or(run.state, |now| now.state) {
            // It has ended, and been resumed since the last look.
            RunState::Running if !is_unheard => return Ok(RunState::Stopped),
            state if state.is_ended() || !is_owned => return Ok(state),
            _ => std::thread::sleep(LOOK_AGAIN),
        }
    }
}
