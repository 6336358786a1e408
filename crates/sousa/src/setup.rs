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
    /// With a `role`, that role's own file of settings is read too.
    pub fn new(options: &[String], role: Option<&str>) -> Result<Setup> {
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
        for file in
            [None].into_iter().chain(role.map(Some)).map(|role| home.settings(role)).filter(|file| file.exists())
        {
            let table = files::read_text(&file, usize::MAX).map_err(|error| anyhow!(error))?.parse::<toml::Table>();
            flatten(
                "",
                &table.with_context(|| format!("cannot read {}", file.display()))?,
                &file.to_string_lossy(),
                &mut given,
            );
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
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let (who, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let who = who.split_once(':').map_or(who.into(), |(user, _)| format!("{user}:***"));
    let place = place.split_once("password=").map_or(place.into(), |(before, _)| format!("{before}password=***"));
    format!("{scheme}://{who}{}{place}", if who.is_empty() { "" } else { "@" })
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
