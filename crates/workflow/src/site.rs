use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::catalog::Environment;
use sousa_model::{Calendar, Values};
use sousa_params::{Error, ErrorKind, Result};

/// What a server's project gives to its jobs. They see it as it is when each starts.
#[derive(Debug, Default)]
pub struct Site {
    pub project: String,
    pub params: Values,
    pub environments: BTreeMap<String, Environment>,
    pub calendars: Arc<BTreeMap<String, Calendar>>,
    /// Holds the folder of each attempt.
    pub work: String,
}

impl Site {
    pub fn folder(&self, attempt: i64) -> String {
        format!("{}/{attempt}", self.work)
    }

    pub(crate) fn environment(&self, name: &str) -> Result<&Environment> {
        self.environments.get(name).ok_or_else(|| {
            Error::new(
                ErrorKind::NoSecret,
                name,
                format!("there is no environment `{name}`"),
                "add it with `sousa environment set`",
            )
        })
    }
}
