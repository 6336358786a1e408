//! The home, the settings, and the values that several commands take from their options.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use jiff::tz::TimeZone;
use sousa_api::{RunQuery, Setting, Stamp};
use sousa_control::documents;
use sousa_model::settings::DECLARATIONS;
use sousa_model::{RunState, Settings, Time, Values, check_param_name, shorten};
use sousa_params::moment;
use sousa_server::Presence;
use sousa_store::{Home, Store};

use crate::arguments::{Filter, Moment, Params};
use crate::files;

const SERVER: &str = "server";

pub struct Setup {
    pub home: Home,
    pub settings: Settings,
    /// Each setting that was given, its text and where from; weakest first.
    given: Vec<(String, String, String)>,
    /// `--context` and `--project`.
    pub context: Option<String>,
    pub project: Option<String>,
}

impl Setup {
    /// For the server, its own file of settings is read too.
    pub fn new(options: &[String], is_server: bool) -> Result<Setup> {
        let home = match std::env::var_os("SOUSA_HOME").filter(|path| !path.is_empty()) {
            Some(path) => PathBuf::from(path),
            None => etcetera::choose_base_strategy()
                .context("this account has no home folder; set SOUSA_HOME")?
                .data_dir()
                .join("sousa"),
        };
        if home.to_str().is_none() {
            bail!("the path {} is not UTF-8; set SOUSA_HOME to one that is", home.display());
        }
        let home = Home::new(std::path::absolute(home)?);

        let mut given = Vec::new();
        for (file, is_own) in [(home.settings(None), true), (home.settings(Some(SERVER)), is_server)]
            .into_iter()
            .filter(|(file, _)| file.exists())
        {
            let text = files::read_text(&file, usize::MAX).map_err(|error| anyhow!(error))?;
            // The library's own message quotes the line, which may hold a password.
            let mut table = text.parse::<toml::Table>().map_err(|error| {
                let line = 1 + text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))]
                    .matches('\n')
                    .count();
                anyhow!("cannot read {}, at line {line}: {}", file.display(), error.message())
            })?;
            // Every command must find the store that the server uses.
            table.retain(|key, _| is_own || key == "database");
            flatten("", &table, &file.to_string_lossy(), &mut given);
        }
        for declaration in DECLARATIONS {
            let value = variable(&declaration.variable());
            given.extend(value.map(|value| (declaration.key.to_owned(), value, declaration.variable())));
        }
        for option in options {
            let (key, value) =
                option.split_once('=').with_context(|| format!("`-D {option}` has no value; write -D key=value"))?;
            given.push((key.to_owned(), value.to_owned(), "-D".to_owned()));
        }
        let mut settings = Settings::default();
        for (key, value, origin) in &given {
            settings.set(key, value).map_err(|error| anyhow!("{key} in {origin}: {error}"))?;
        }
        Ok(Setup { home, settings, given, context: None, project: None })
    }

    pub fn aimed_at(self, context: Option<String>, project: Option<String>) -> Setup {
        Setup { context, project, ..self }
    }

    /// Sets what an option of a command stands for.
    pub fn set(&mut self, key: &str, value: Option<String>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        self.settings.set(key, &value).map_err(|error| anyhow!("--{key}: {error}"))?;
        self.given.push((key.into(), value, format!("--{key}")));
        Ok(())
    }

    /// Every setting and its layer, with no password.
    pub fn shown(&self) -> Vec<Setting> {
        let show = |declaration: &sousa_model::settings::Declaration| {
            let given = self.given.iter().rfind(|(key, ..)| key == declaration.key);
            let (value, origin) = given.map_or((declaration.default, "default"), |(_, value, origin)| (value, origin));
            Setting {
                key: declaration.key.into(),
                value: without_password(value),
                origin: origin.into(),
                description: declaration.description.into(),
            }
        };
        DECLARATIONS.iter().map(show).collect()
    }

    pub fn store(&self) -> Result<Store> {
        // A server on this home may have been given its database as an option.
        let database = Presence::find(&self.home).map_or(self.settings.database.clone(), |server| server.database);
        Ok(Store::open(self.home.clone(), database.as_deref())?)
    }

    pub fn params(&self, options: &Params) -> Result<Values> {
        let mut params = Values::new();
        for path in &options.params_files {
            let text = files::read_text(path, self.settings.max_workflow_size).map_err(|error| anyhow!(error))?;
            match sousa_workflow::read_params(&path.to_string_lossy(), &text, &self.settings) {
                Ok(values) => params.extend(values),
                Err(problems) => {
                    files::print_problems(&problems);
                    bail!(crate::Exit(crate::BAD_INPUT));
                }
            }
        }
        for pair in &options.pairs {
            let (name, value) = pair
                .split_once('=')
                .with_context(|| format!("`-p {}` has no value; write -p name=value", shorten(pair)))?;
            check_param_name(name).map_err(|error| anyhow!(error))?;
            params.insert(name.to_owned(), value.to_owned());
        }
        for (name, value) in params.iter().filter(|(_, value)| value.contains("$[yy") || value.contains("${system.")) {
            let value = shorten(value);
            crate::text::warn(&format!(
                "`{name}` stays the text `{value}`; for its value, pass \"$(sousa eval '{value}')\""
            ));
        }
        Ok(params)
    }
}

/// Hides all of a URL that could be a password.
pub fn without_password(value: &str) -> String {
    let (value, end) = value.split_once("password=").map_or((value, ""), |(before, _)| (before, "password=***"));
    let Some((who, place)) = value.rsplit_once('@') else { return format!("{value}{end}") };
    let user = who.find("://").map_or(0, |at| at + 3);
    format!("{}@{place}{end}", who[user..].find(':').map_or(who.into(), |at| format!("{}:***", &who[..user + at])))
}

fn flatten(prefix: &str, table: &toml::Table, origin: &str, given: &mut Vec<(String, String, String)>) {
    for (key, value) in table {
        match value {
            toml::Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, origin, given),
            toml::Value::Array(items) => given.push((
                format!("{prefix}{key}"),
                items.iter().map(|item| item.as_str().unwrap_or_default()).collect::<Vec<_>>().join(","),
                origin.into(),
            )),
            other => given.push((
                format!("{prefix}{key}"),
                other.as_str().map_or_else(|| other.to_string(), String::from),
                origin.into(),
            )),
        }
    }
}

impl Moment {
    /// The logical time, its zone, and the name under which that zone is stored.
    pub fn resolve(&self, workflow_zone: Option<&str>) -> Result<(Time, TimeZone, String)> {
        moment::resolve(self.at.as_deref(), self.zone.as_deref(), workflow_zone).map_err(|error| anyhow!(error))
    }
}

impl Filter {
    pub fn query(&self, workflow: Option<String>) -> Result<RunQuery> {
        // A date means the one here, and not on the server.
        let since =
            self.since.as_deref().map(documents::since).transpose().map_err(|error| anyhow!("--since: {error}"))?;
        Ok(RunQuery {
            workflow,
            state: self.failed.then_some(RunState::Failed),
            since: since.map(|time| Stamp::utc(time.max(Time(0))).to_string()),
            ..RunQuery::default()
        })
    }
}

/// An environment variable that is set to something.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
