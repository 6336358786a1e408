use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sousa_api::{RunQuery, RunSummary};
use sousa_control::{Driver, Owned, Resumption, find_root, split_names};
use sousa_model::{Command, Run, RunId, RunState, Values, counted};
use sousa_scheduler::Scope;
use sousa_store::Store;
use sousa_workflow::Definition;

use super::server::remote;
use super::{outcome, run};
use crate::arguments::{Again, Filter, Part};
use crate::client::Client;
use crate::place::Place;
use crate::setup::Setup;
use crate::{Exit, FAILED, files, text};

/// How long a killed owner may take to let go of its run.
const PATIENCE: Duration = Duration::from_secs(2);

/// One run, or each failed one that the filter finds: oldest first, since a later night may build on an earlier.
pub fn resume_all(setup: &Setup, name: Option<String>, filter: &Filter, again: &Again) -> Result<()> {
    let place = Place::find(setup)?;
    match (&name, filter) {
        (Some(name), Filter { failed: false, since: None }) => {
            let run = place.run(name)?;
            return place
                .steerer(&run)?
                .map_or_else(|| resume(setup, run.id, again), |client| remote::resume(setup, client, &run, again));
        }
        (_, Filter { failed: true, since: Some(_) }) => {}
        _ => bail!("to resume several runs, give both --failed and --since, as in `sousa resume --failed --since 12h`"),
    }
    let mut runs = place.runs(RunQuery { state: None, ..filter.query(name)? }, usize::MAX)?;
    let mut later = HashMap::new();
    runs.retain(|run| {
        let key = (run.project.clone(), run.workflow.clone(), run.logical_time.0, run.params.clone());
        match (run.state, later.get(&key)) {
            (RunState::Failed, Some(other)) => {
                text::say(&format!("note: run {} is left out, as run {other} has taken its place", run.id))
            }
            (RunState::Failed | RunState::Succeeded | RunState::Running | RunState::Queued, None)
                if run.part.is_all() =>
            {
                later.insert(key, run.id);
                return run.state == RunState::Failed;
            }
            (state, _) => return state == RunState::Failed,
        }
        false
    });
    runs.reverse();
    if runs.is_empty() {
        text::say("No run has failed since then; `sousa runs` lists the others.");
        return Ok(());
    }
    let (count, mut failed) = (runs.len(), Vec::new());
    // A server takes all of its own at once, and knows which must wait for which.
    let is_here = |run: &RunSummary| {
        run.project.is_none() && !matches!(&place, Place::Server(client) if !client.is_on_this_home())
    };
    let (own, served): (Vec<_>, Vec<_>) = runs.into_iter().partition(is_here);
    if !served.is_empty() {
        failed = remote::resume_many(setup, &Client::require(setup)?, &served, again)?;
    }
    for run in own {
        let Err(error) = resume(setup, run.id, again) else { continue };
        if !error.is::<Exit>() {
            text::say(&format!("error: {error:#}"));
        }
        // Ctrl-C is meant for all of them.
        if place.run(&run.id.to_string())?.state == RunState::Stopped {
            return Err(error);
        }
        failed.push(run.id);
    }
    text::say(&format!(
        "\n{} of {} {}",
        count - failed.len(),
        counted(count, "run"),
        if again.watch.detach { "resumed" } else { "succeeded" }
    ));
    if !failed.is_empty() {
        text::say(&format!("These did not: {}", failed.iter().map(RunId::to_string).collect::<Vec<_>>().join(", ")));
        bail!(Exit(FAILED));
    }
    Ok(())
}

fn resume(setup: &Setup, id: RunId, again: &Again) -> Result<()> {
    run::check_attached(&again.watch)?;
    let (store, params) = (setup.store()?, setup.params(&again.params)?);
    let run = find_root(&store, id)?;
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

        owned.ownership.release();
        return outcome::print(setup, &Place::here(setup, owned.definitions)?, id, again.watch.json);
    }
    let definition = corrected(setup, &owned, again, &params)?;
    let mut driver = Driver::new(&setup.settings)?;
    if owned.run().state.is_stopping() {
        text::say(&format!("Run {id} was being stopped; that is finished first"));
        let ended = run::drive(setup, &store, &mut driver, owned, &again.watch)?;
        if ended.was_stopped {
            return outcome::print(setup, &Place::here(setup, Default::default())?, id, again.watch.json);
        }
        owned = Owned::load(&store, id, ended.ownership)?;
    }
    owned.restart(&store, Resumption { scope: Scope::Resume, definition, params, slots: again.watch.slots })?;
    run::see_through(setup, store, driver, owned, &again.watch, ", resumed")
}

pub fn rerun(setup: &Setup, name: &str, again: &Again, part: &Part, downstream: bool) -> Result<()> {
    let place = Place::find(setup)?;
    let run = place.run(name)?;
    if let Some(client) = place.steerer(&run)? {
        return remote::rerun(setup, client, &run, again, part, downstream);
    }
    ensure!(!downstream, "nothing waits for a run of `sousa run`; leave out --downstream");
    run::check_attached(&again.watch)?;
    let (store, params) = (setup.store()?, setup.params(&again.params)?);
    let mut owned = take(&store, &find_root(&store, run.id)?)?;
    let definition = corrected(setup, &owned, again, &params)?;
    let scope =
        Scope::Rerun(split_names(&part.selection(), &definition.as_ref().unwrap_or(owned.definition()).workflows[0]));
    owned.restart(&store, Resumption { scope, definition, params, slots: again.watch.slots })?;
    run::see_through(setup, store, Driver::new(&setup.settings)?, owned, &again.watch, ", again")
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
                    "{file} has changed since this run began, and the run keeps its own version; \
                        --latest takes the new one"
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
