use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::{DefinitionId, Run};
use sousa_store::Store;
use sousa_workflow::Definition;

use crate::{Error, Result};

/// Stored definitions, each read once.
#[derive(Clone, Default)]
pub struct Definitions(pub(crate) BTreeMap<DefinitionId, Arc<Definition>>);

impl Definitions {
    /// The definition of a run. Also checks what else this machine needs to make sense of the run.
    pub fn of(&mut self, store: &Store, run: &Run) -> Result<Arc<Definition>> {
        let unreadable =
            |cause: String| Error::Refused(format!("run {} cannot be read on this machine: {cause}", run.id));
        sousa_params::moment::zone(&run.zone).map_err(unreadable)?;
        if let Some(known) = self.0.get(&run.definition) {
            return Ok(known.clone());
        }
        let definition = Definition::restore(store.definition(run.definition)?).map_err(|problem| {
            unreadable(format!("{}:{}: {}; {}", problem.file, problem.line, problem.message, problem.fix))
        })?;
        Ok(self.0.entry(run.definition).or_insert(definition.into()).clone())
    }
}
