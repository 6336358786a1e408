//! Makes runs, takes them over, and sends commands to their owners.

use std::collections::BTreeMap;
use std::sync::Arc;

use std::time::{Duration, Instant};

use sousa_api::Code;
use sousa_model::{Change, Command, Run, RunId, RunState, Selection, Time, Values};
use sousa_scheduler::{Restart, Scope, Tree};
use sousa_store::Store;
use sousa_workflow::{Definition, Workflow};

use crate::{Definitions, Error, Ownership, Result, conflict, ownership};

/// A run that this process owns, ready to be driven.
pub struct Owned {
    pub ownership: Ownership,
    pub tree: Tree,
    pub definitions: Definitions,
}

/// What `resume` or `rerun` asks for.
pub struct Resumption {
    pub scope: Scope,
    pub definition: Option<Definition>,
    pub params: Values,
    pub slots: Option<u32>,
}

/// Stores a new run, which `describe` fills in. It is owned before anyone else can see it.
pub fn create(store: &Store, definition: Definition, zone: &str, describe: impl FnOnce(Run) -> Run) -> Result<Owned> {
    let (home, transaction) = (store.home(), store.begin()?);
    let (definition_id, id) = (transaction.put_definition(&definition.sources)?, transaction.next_ids()?.run);
    let run = describe(Run::new(id, &definition.workflows[0].name, definition_id, zone, Time::now()));
    // If the database was replaced, files may be left under this id, and their records would pass for this run's.
    for folder in [home.spool(id), home.logs(id)] {
        let _ = std::fs::remove_dir_all(folder);
    }
    let ownership = Ownership::take(home, id, Duration::from_secs(5))?;
    let ownership =
        ownership.ok_or_else(|| conflict(format!("another process holds {}; end it", home.spool(id).display())))?;
    transaction.apply(&[Change::Run(run.clone().into())])?;
    transaction.commit()?;
    let (definition, definitions) = (Arc::new(definition), Definitions::default());
    definitions.keep(definition_id, &definition);
    Ok(Owned { ownership, tree: Tree::new(run, definition), definitions })
}

impl Owned {
    /// Takes a stored run over, unless another process still has it after `patience`.
    pub fn take(store: &Store, root: RunId, patience: Duration) -> Result<Option<Owned>> {
        let deadline = Instant::now() + patience;
        // Inside a transaction, so that no command comes between the lock and the look at older ones.
        let (transaction, ownership) = loop {
            let transaction = store.begin()?;
            match Ownership::take(store.home(), root, Duration::ZERO)? {
                Some(ownership) => break (transaction, ownership),
                None if Instant::now() >= deadline => return Ok(None),
                None => drop(transaction),
            }
            std::thread::sleep(Duration::from_millis(2));
        };
        // What the last owner did not live to hear is older than whatever this process was asked to do. A stop still holds.
        if transaction.take_commands(root)?.contains(&Command::Stop) {
            transaction.put_command(root, &Command::Stop)?;
        }
        transaction.commit()?;
        Owned::load(store, root, ownership).map(Some)
    }

    pub fn load(store: &Store, root: RunId, ownership: Ownership) -> Result<Owned> {
        let definitions = Definitions::default();
        Ok(Owned { ownership, tree: load_tree(store, root, &definitions)?, definitions })
    }

    pub fn run(&self) -> &Run {
        self.tree.run()
    }

    pub fn definition(&self) -> &Arc<Definition> {
        self.tree.definition()
    }

    pub fn restart(
        &mut self,
        store: &Store,
        Resumption { scope, definition, params, slots }: Resumption,
    ) -> Result<()> {
        let transaction = store.begin()?;

        let store_it = |definition: Definition| {
            Ok::<_, Error>((transaction.put_definition(&definition.sources)?, definition.into()))
        };
        let request = Restart { scope, definition: definition.map(store_it).transpose()?, params, slots };

        transaction.apply(&restart(&mut self.tree, request)?)?;
        Ok(transaction.commit()?)
    }
}

/// Stores a command and wakes the run's owner. Gives the run as it was; one that has ended gets no command.
pub fn send(store: &Store, root: RunId, command: Command) -> Result<Run> {
    let transaction = store.begin()?;
    let run = find(store, root)?;
    match (run.state, &command) {
        // Nothing of a paused run is under way, so it needs no owner to be stopped.
        (RunState::Paused, Command::Stop) => {
            transaction.apply(&stop_paused(store, root)?)?;
        }
        (state, _) if state.is_ended() => {}
        _ => transaction.put_command(root, &command)?,
    }
    transaction.commit()?;
    ownership::wake(store.home(), root);
    Ok(run)
}

pub fn load_tree(store: &Store, root: RunId, definitions: &Definitions) -> Result<Tree> {
    let (mut runs, mut known, mut wanted) = (BTreeMap::new(), BTreeMap::new(), vec![root]);
    while let Some(id) = wanted.pop() {
        let run = find(store, id)?;
        known.insert(run.definition, definitions.of(store, &run)?);
        wanted.extend(runs.entry(id).or_insert(store.stored(run)?).unfinished_children());
    }
    Ok(Tree { root, runs, definitions: known })
}

pub(crate) fn restart(tree: &mut Tree, request: Restart) -> Result<Vec<Change>> {
    let (root, verb) = (tree.root, if matches!(request.scope, Scope::Resume) { "resume" } else { "rerun" });
    sousa_scheduler::restart(tree, request, Time::now())
        .map_err(|reason| conflict(format!("cannot {verb} run {root}: {reason}")))
}

pub(crate) fn stop_paused(store: &Store, root: RunId) -> Result<Vec<Change>> {
    let paused = store.family(root)?.into_iter().filter(|run| run.state == RunState::Paused);
    Ok(paused.map(|run| Change::Run(Run { state: RunState::Stopped, ..run }.into())).collect())
}

pub fn find(store: &Store, id: RunId) -> Result<Run> {
    Ok(store
        .run(id)?
        .ok_or_else(|| Code::NotFound.because(format!("there is no run {id}; `sousa runs` lists them")).at("run"))?)
}

/// Finds a run that can be steered: a sub-workflow is steered through the run that calls it.
pub fn find_root(store: &Store, id: RunId) -> Result<Run> {
    let run = find(store, id)?;
    if run.root != run.id {
        return Err(conflict(format!("run {id} is a sub-workflow of run {}; name that one", run.root)));
    }
    Ok(run)
}

/// Commas separate the names of tasks, except in a name that has one.
pub fn split_names(typed: &Selection, workflow: &Workflow) -> Selection {
    let split = |text: &String| match workflow.position(text) {
        Some(_) => vec![text.clone()],
        None => text.split(',').map(|name| name.trim().to_owned()).collect(),
    };
    let names = |texts: &[String]| {
        let mut seen = std::collections::HashSet::new();
        texts.iter().flat_map(split).filter(|name| seen.insert(name.clone())).collect()
    };
    Selection { only: names(&typed.only), from: names(&typed.from), to: names(&typed.to) }
}
