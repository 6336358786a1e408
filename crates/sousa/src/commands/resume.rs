use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use sousa_control::{Driver, Owned, Resumption};
use sousa_model::{Command, Run, RunState, Values, counted};
use sousa_scheduler::Scope;
use sousa_store::Store;
use sousa_workflow::Definition;

use super::{outcome, run};
use crate::arguments::{Again, Filter, Part};
use crate::report::Reader;
use crate::setup::{Setup, find_root};
use crate::{Exit, FAILED, files, text};

/// How long a killed owner may take to let go of its run.
const PATIENCE: Duration = Duration::from_secs(2);

/// One run, or each failed one that the filter finds: oldest first, since a later night may build on an earlier.
pub fn resume_all(setup: &Setup, name: Option<String>, filter: &Filter, again: &Again) -> Result<()> {
    match (&name, filter) {
        (Some(name), Filter { failed: false, since: None }) => return resume(setup, name, again),
        (_, Filter { failed: true, since: Some(_) }) => {}
        _ => bail!("to resume several runs, give both --failed and --since, as in `sousa resume --failed --since 12h`"),
    }
    let store = setup.store()?;
    let (runs, mut failed) = (store.runs(&filter.resolve(name)?)?, Vec::new());
    if runs.is_empty() {
        text::say("No run has failed since then; `sousa runs` lists the others.");
        return Ok(());
    }
    for run in runs.iter().rev() {
        let Err(error) = resume(setup, &run.id.to_string(), again) else { continue };
        if !error.is::<Exit>() {
            text::say(&format!("error: {error:#}"));
        }
        // Ctrl-C is meant for all of them.
        if store.run(run.id)?.is_some_and(|now| now.state == RunState::Stopped) {
            return Err(error);
        }
        failed.push(run.id.to_string());
    }
    text::say(&format!("\n{} of {} succeeded", runs.len() - failed.len(), counted(runs.len(), "run")));
    if !failed.is_empty() {
        text::say(&format!("These did not: {}", failed.join(", ")));
        bail!(Exit(FAILED));
    }
    Ok(())
}

fn resume(setup: &Setup, name: &str, again: &Again) -> Result<()> {
    let (store, params) = (setup.store()?, setup.params(&again.params)?);
    let run = find_root(&store, name)?;
    let id = run.id;
    let patience = if run.state == RunState::Pausing { Duration::from_millis(200) } else { PATIENCE };
    let mut owned = match Owned::take(&store, id, patience)? {
        Some(owned) => owned,
        None if again.latest || !params.is_empty() => bail!(in_use(&run)),
        None => match sousa_control::send(&store, id, Command::Continue)?.state {
            RunState::Pausing if is_going_on(&store, &run)? => {
                text::say(&format!("Run {id} goes on, in the process that runs it"));
                return Ok(());
            }
            RunState::Running => bail!(in_use(&run)),
            _ => take(&store, &run)?,
        },
    };
    if owned.run().state == RunState::Succeeded {
        text::say(&format!("Nothing is left to do. To run its tasks again: sousa rerun {id}"));
        let reader = Reader { store: &store, settings: &setup.settings, definitions: owned.definitions() };
        owned.ownership.release();
        return outcome::print(reader, id, again.watch.json);
    }
    let definition = corrected(setup, &owned, again, &params)?;
    let mut driver = Driver::new(&setup.settings)?;
    if owned.run().state.is_stopping() {
        text::say(&format!("Run {id} was being stopped; that is finished first"));
        let ended = run::drive(setup, &store, &mut driver, owned, &again.watch)?;
        if ended.was_stopped {
            return outcome::print(Reader::new(&store, &setup.settings), id, again.watch.json);
        }
        owned = Owned::load(&store, id, ended.ownership)?;
    }
    owned.restart(&store, Resumption { scope: Scope::Resume, definition, params, slots: again.watch.slots })?;
    run::see_through(setup, &store, driver, owned, &again.watch, ", resumed")
}

pub fn rerun(setup: &Setup, name: &str, again: &Again, part: &Part) -> Result<()> {
    let (store, params) = (setup.store()?, setup.params(&again.params)?);
    let mut owned = take(&store, &find_root(&store, name)?)?;
    let definition = corrected(setup, &owned, again, &params)?;
    let scope = Scope::Rerun(part.selection(&definition.as_ref().unwrap_or(owned.definition()).workflows[0]));
    owned.restart(&store, Resumption { scope, definition, params, slots: again.watch.slots })?;
    run::see_through(setup, &store, Driver::new(&setup.settings)?, owned, &again.watch, ", again")
}

fn take(store: &Store, run: &Run) -> Result<Owned> {
    Owned::take(store, run.id, PATIENCE)?.with_context(|| in_use(run))
}

fn in_use(run: &Run) -> String {
    format!(
        "run {0} is running in another process; watch it with `sousa logs {0} -f`, or end it with `sousa stop {0}`",
        run.id
    )
}

/// Whether a run that was told to go on has heard that before its pause took hold.
fn is_going_on(store: &Store, run: &Run) -> Result<bool> {
    let state = super::steer::wait_until_heard(store, run)?;
    Ok(!matches!(state, RunState::Pausing | RunState::Paused))
}

/// The file as it is now if that is asked for. Otherwise the run keeps its version, and says so if the two differ.
fn corrected(setup: &Setup, owned: &Owned, again: &Again, params: &Values) -> Result<Option<Definition>> {
    let sources = &owned.definition().sources;
    if !again.latest {
        files::warn_of_unused(params, owned.definition());
        for source in sources {
            let text = files::read_text(Path::new(&source.path), setup.settings.max_workflow_size);
            if !text.is_ok_and(|text| text.trim_start_matches('\u{feff}') == &*source.text) {
                let file = files::shown(&source.path);
                text::warn(&format!(
                    "{file} has changed since this run began, and the run keeps its own version; --latest takes the new one"
                ));
            }
        }
        return Ok(None);
    }
    let all: Values = owned.run().params.clone().into_iter().chain(params.clone()).collect();
    let definition = files::load_sound(Path::new(&sources[0].path), &all, false, &setup.settings)?;
    files::warn_of_unused(params, &definition);
    Ok(Some(definition))
}
