//! Makes runs, takes them over, and sends commands to their owners.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sousa_model::{Change, Command, Run, RunId, RunState, Stored, Time, Values};
use sousa_scheduler::{Restart, Scope, Tree};
use sousa_store::Store;
use sousa_workflow::Definition;

use crate::{Definitions, Error, Ownership, Result, ownership};

/// A run that this process owns, ready to be driven.
pub struct Owned {
    pub ownership: Ownership,
    pub tree: Tree,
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
    let ownership = ownership
        .ok_or_else(|| Error::Refused(format!("another process holds {}; end it", home.spool(id).display())))?;
    transaction.apply(&[Change::Run(run.clone().into())])?;
    transaction.commit()?;
    let runs = BTreeMap::from([(id, Stored { run, jobs: Vec::new(), attempts: Vec::new() })]);
    Ok(Owned {
        ownership,
        tree: Tree { root: id, runs, definitions: BTreeMap::from([(definition_id, Arc::new(definition))]) },
    })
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
        Ok(Owned { ownership, tree: load_tree(store, root, Definitions::default())? })
    }

    pub fn run(&self) -> &Run {
        &self.tree.runs[&self.tree.root].run
    }

    pub fn definition(&self) -> &Arc<Definition> {
        &self.tree.definitions[&self.run().definition]
    }

    pub fn definitions(&self) -> Definitions {
        Definitions(self.tree.definitions.clone())
    }

    pub fn restart(
        &mut self,
        store: &Store,
        Resumption { scope, definition, params, slots }: Resumption,
    ) -> Result<()> {
        let (root, transaction) = (self.tree.root, store.begin()?);
        let verb = if matches!(scope, Scope::Resume) { "resume" } else { "rerun" };
        let store_it = |definition: Definition| {
            Ok::<_, Error>((transaction.put_definition(&definition.sources)?, definition.into()))
        };
        let request = Restart { scope, definition: definition.map(store_it).transpose()?, params, slots };
        let changes = sousa_scheduler::restart(&mut self.tree, request, Time::now());
        transaction.apply(&changes.map_err(|reason| Error::Refused(format!("cannot {verb} run {root}: {reason}")))?)?;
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
            let paused = store.family(root)?.into_iter().filter(|run| run.state == RunState::Paused);
            transaction.apply(
                &paused.map(|run| Change::Run(Run { state: RunState::Stopped, ..run }.into())).collect::<Vec<_>>(),
            )?;
        }
        (state, _) if state.is_ended() => {}
        _ => transaction.put_command(root, &command)?,
    }
    transaction.commit()?;
    ownership::wake(store.home(), root);
    Ok(run)
}

pub fn load_tree(store: &Store, root: RunId, mut definitions: Definitions) -> Result<Tree> {
    let (mut runs, mut wanted) = (BTreeMap::new(), vec![root]);
    while let Some(id) = wanted.pop() {
        let run = find(store, id)?;
        definitions.of(store, &run)?;
        wanted.extend(runs.entry(id).or_insert(store.stored(run)?).unfinished_children());
    }
    Ok(Tree { root, runs, definitions: definitions.0 })
}

fn find(store: &Store, id: RunId) -> Result<Run> {
    store.run(id)?.ok_or_else(|| Error::Refused(format!("there is no run {id}; `sousa runs` lists them")))
}
