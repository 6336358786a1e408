use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use sousa_model::{DefinitionId, Run};
use sousa_store::Store;
use sousa_workflow::Definition;

use crate::{Result, conflict};

/// So many are kept although nothing uses them.
const RECENT: usize = 8;

/// Stored definitions, each read once for as long as anything uses it. Clones share them.
#[derive(Clone, Default)]
pub struct Definitions(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    all: HashMap<DefinitionId, Weak<Definition>>,
    recent: VecDeque<Arc<Definition>>,
}

impl Definitions {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The definition of a run. Also checks what else this machine needs to make sense of the run.
    pub fn of(&self, store: &Store, run: &Run) -> Result<Arc<Definition>> {
        let unreadable = |cause: String| conflict(format!("run {} cannot be read on this machine: {cause}", run.id));
        sousa_params::moment::zone(&run.zone).map_err(unreadable)?;
        self.get(store, run.definition)?.map_err(unreadable)
    }

    /// The inner error says why its text makes no sense here.
    pub fn get(&self, store: &Store, id: DefinitionId) -> Result<std::result::Result<Arc<Definition>, String>> {
        if let Some(known) = self.known().all.get(&id).and_then(Weak::upgrade) {
            return Ok(Ok(known));
        }
        let definition = Definition::restore(store.definition(id)?)
            .map_err(|problem| format!("{}:{}: {}; {}", problem.file, problem.line, problem.message, problem.fix));
        Ok(definition.map(Arc::new).inspect(|definition| self.keep(id, definition)))
    }

    /// Only once it is committed, as its id could otherwise be given again.
    pub(crate) fn keep(&self, id: DefinitionId, definition: &Arc<Definition>) {
        let mut known = self.known();
        if known.all.len() == known.all.capacity() {
            known.all.retain(|_, definition| definition.strong_count() > 0);
        }
        known.all.insert(id, Arc::downgrade(definition));
        known.recent.push_front(definition.clone());
        known.recent.truncate(RECENT);
    }

    pub(crate) fn clear(&self) {
        *self.known() = Known::default();
    }
}
