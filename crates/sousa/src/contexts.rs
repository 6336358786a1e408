//! The servers that this account has signed in to.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use sousa_model::listed;
use sousa_store::Home;

use crate::setup::{Setup, variable};

/// Stands for this `SOUSA_HOME`, with or without a server on it.
pub const LOCAL: &str = "local";

#[derive(Default, Serialize, Deserialize)]
pub struct Contexts {
    pub current: Option<String>,
    pub all: BTreeMap<String, Context>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    pub url: String,
    pub user: String,
    pub token: Option<String>,
    pub project: Option<String>,
}

impl Contexts {
    pub fn read(home: &Home) -> Result<Contexts> {
        let path = home.contexts();
        if !path.exists() {
            return Ok(Contexts::default());
        }
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}; remove it, and run `sousa login` again", path.display()))
    }

    pub fn write(&self, home: &Home) -> Result<()> {
        Ok(Home::write(&home.contexts(), &serde_json::to_vec_pretty(self)?)?)
    }

    /// Nothing for `local`.
    pub fn find(&self, name: &str) -> Result<Option<Context>> {
        if name == LOCAL {
            return Ok(None);
        }
        let known = || listed([LOCAL].into_iter().chain(self.all.keys().map(String::as_str)));
        self.all.get(name).cloned().map(Some).with_context(|| {
            format!("there is no context `{name}`, but only {}; `sousa login URL --context {name}` adds it", known())
        })
    }
}

impl Setup {
    /// The server that is named, strongest first, by `--context`, SOUSA_SERVER, SOUSA_CONTEXT or the last `sousa login`;
    /// and the name of its context, if it has one.
    pub fn remote(&self) -> Result<Option<(Option<String>, Context)>> {
        if let Some(url) = variable("SOUSA_SERVER").filter(|_| self.context.is_none()) {
            return Ok(Some((
                None,
                Context { url, user: String::new(), token: variable("SOUSA_TOKEN"), project: None },
            )));
        }
        let contexts = Contexts::read(&self.home)?;
        let Some(name) = self.context.clone().or(variable("SOUSA_CONTEXT")).or(contexts.current.clone()) else {
            return Ok(None);
        };
        Ok(contexts.find(&name)?.map(|context| (Some(name), context)))
    }

    /// What a command that is suggested needs, to mean the same place as this one. `is_here` is for a run of `sousa run`.
    pub fn flags(&self, is_here: bool) -> String {
        let is_elsewhere = is_here && self.remote().is_ok_and(|remote| remote.is_some());
        (if is_elsewhere { Some(LOCAL) } else { self.context.as_deref() })
            .map_or(String::new(), |name| format!(" --context {name}"))
    }
}
