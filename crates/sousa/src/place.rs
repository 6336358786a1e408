//! Where runs are looked up: on a server, or without one in the store. Both give the same documents.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use reqwest::Method;
use sousa_api::{DetailQuery, LogQuery, NOTE, RunDetail, RunQuery, RunSummary};
use sousa_control::{Definitions, LogReader, Reader, documents};
use sousa_model::catalog::{DEFAULT_PROJECT, Project};
use sousa_model::{ProjectId, RunId, Settings};
use sousa_store::{GLOBAL, LOCAL, Store};

use crate::client::{Client, pages};
use crate::setup::{Setup, variable};
use crate::text;

pub enum Place {
    Here(Box<Here>),
    Server(Client),
}

pub struct Here {
    pub store: Store,
    settings: Settings,
    definitions: Definitions,
    project: Option<String>,
}

impl Here {
    pub fn new(setup: &Setup, store: Store, definitions: Definitions) -> Here {
        Here {
            store,
            settings: setup.settings.clone(),
            definitions,
            project: setup.project.clone().or(variable("SOUSA_PROJECT")),
        }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { store: &self.store, settings: &self.settings, definitions: &self.definitions }
    }

    /// The runs of `sousa run` go with the default project.
    pub fn projects(&self, name: &str) -> Result<Vec<ProjectId>> {
        let project = self.store.entry::<Project>(GLOBAL, name)?.map(|project| ProjectId(project.id));
        Ok(project.into_iter().chain((name == DEFAULT_PROJECT).then_some(LOCAL)).collect())
    }
}

impl Place {
    pub fn find(setup: &Setup) -> Result<Place> {
        Client::find(setup)?
            .map_or_else(|| Place::here(setup, Definitions::default()), |client| Ok(Place::Server(client)))
    }

    pub fn here(setup: &Setup, definitions: Definitions) -> Result<Place> {
        Ok(Place::Here(Here::new(setup, setup.store()?, definitions).into()))
    }

    /// The one that was asked for.
    pub fn project(&self) -> Option<String> {
        match self {
            Place::Here(here) => here.project.clone(),
            Place::Server(client) => client.project.clone(),
        }
    }

    /// Newest first. Unless the query names a project, of the one that was asked for, or else of all.
    pub fn runs(&self, query: RunQuery, most: usize) -> Result<Vec<RunSummary>> {
        let query = RunQuery { project: query.project.or(self.project()), ..query };
        match self {
            Place::Server(client) => client.list("/runs", &query, most),
            Place::Here(here) => {
                let projects = query.project.as_deref().map(|name| here.projects(name)).transpose()?;
                pages(most, |after, limit| {
                    Ok(documents::list(
                        &here.store,
                        &RunQuery { after, limit: Some(limit), ..query.clone() },
                        projects.clone(),
                    )?)
                })
            }
        }
    }

    /// A workflow's name means that of one project, never whichever has run last.
    pub fn runs_of(&self, workflow: &str) -> RunQuery {
        RunQuery {
            workflow: Some(workflow.into()),
            project: Some(self.project().unwrap_or(DEFAULT_PROJECT.into())),
            ..RunQuery::default()
        }
    }

    /// Finds the run that a user named.
    pub fn run(&self, name: &str) -> Result<RunSummary> {
        let query = match (name.parse::<i64>(), self) {
            (Ok(id), Place::Server(client)) => return client.get(&format!("/runs/{id}/summary"), &()),
            (Ok(id), Place::Here(here)) => {
                return Ok(documents::summary(&here.store, &sousa_control::find(&here.store, RunId(id))?)?);
            }
            _ if name == "last" => RunQuery::default(),
            _ => self.runs_of(name),
        };
        self.runs(query, 1)?.pop().with_context(|| match (name, self) {
            ("last", Place::Here(here)) => format!(
                "there is no run yet in {}; start one with `sousa run FILE`",
                here.store.home().path().display()
            ),
            ("last", Place::Server(_)) => "there is no run yet; start one with `sousa trigger NAME`".into(),
            _ => format!("there is no run `{name}`; give a number from `sousa runs`, `last`, or a workflow's name"),
        })
    }

    /// The server that steers this run, or nothing if it is this machine's own to steer.
    pub fn steerer(&self, run: &RunSummary) -> Result<Option<&Client>> {
        match (self, &run.project) {
            (Place::Server(client), None) if client.is_on_this_home() => Ok(None),
            (Place::Server(client), project) => {
                client.announce(project.as_deref());
                Ok(Some(client))
            }
            (Place::Here(_), None) => Ok(None),
            (Place::Here(_), Some(_)) => {
                bail!("run {} is the server's, which is not running; start it with `sousa serve`", run.id)
            }
        }
    }

    pub fn detail(&self, run: RunId, task: Option<&str>, brief: bool) -> Result<RunDetail> {
        let query = DetailQuery { task: task.map(String::from), brief: Some(brief) };
        match self {
            Place::Server(client) => client.get(&format!("/runs/{run}"), &query),
            Place::Here(here) => Ok(here.reader().detail(run, &query, |_| Default::default())?),
        }
    }

    /// `note` gets any remark on the logs before they are written.
    pub fn logs(&self, run: RunId, query: LogQuery, out: &mut impl Write, note: impl FnOnce(&str)) -> Result<()> {
        let here = match self {
            Place::Here(here) => here,
            Place::Server(client) => {
                let mut reply = client.send(client.request(Method::GET, &format!("/runs/{run}/logs")).query(&query))?;
                if let Some(said) = reply.headers().get(NOTE) {
                    note(&percent_encoding::percent_decode(said.as_bytes()).decode_utf8_lossy());
                }
                let mut buffer = vec![0; 256 * 1024];
                loop {
                    match io::Read::read(&mut reply, &mut buffer)
                        .ok()
                        .context("the server broke the log off, as at a restart; ask again")?
                    {
                        0 => return Ok(()),
                        count => out.write_all(&buffer[..count]).and_then(|()| out.flush())?,
                    }
                }
            }
        };
        let mut logs = LogReader::open(here.reader(), run, query)?;
        if let Some(said) = &logs.note {
            note(said);
        }
        loop {
            let is_last = logs.look(&here.store)?;
            while let Some(piece) = logs.piece()? {
                let (heading, mut stretch) = piece.into_inner();
                out.write_all(heading.get_ref().as_bytes())?;
                io::copy(&mut stretch, out)?;
            }
            out.flush()?;
            if is_last {
                return Ok(());
            }
            std::thread::sleep(LogReader::PAUSE);
        }
    }

    pub fn last_lines(&self, run: RunId, task: &str, attempt: u32, lines: usize) -> Vec<String> {
        let (query, mut bytes) = (
            LogQuery {
                task: Some(task.into()),
                attempt: Some(attempt),
                tail: Some(lines),
                reach: Some(text::LOG_REACH),
                ..LogQuery::default()
            },
            Vec::new(),
        );
        let _ = self.logs(run, query, &mut bytes, |_| {});
        text::log_lines(&bytes)
    }
}
