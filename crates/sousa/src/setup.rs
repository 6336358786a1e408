//! The home, the settings, and the values that several commands take from their options.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use jiff::tz::TimeZone;
use sousa_model::settings::DECLARATIONS;
use sousa_model::{Run, RunId, RunState, Settings, Time, Values, check_param_name, shorten, units};
use sousa_params::moment;
use sousa_store::{Home, RunFilter, Store};

use crate::arguments::{Filter, Moment, Params};
use crate::files;

pub struct Setup {
    pub home: Home,
    pub settings: Settings,
    /// Each setting that was given, its text and where from; weakest first.
    pub given: Vec<(String, String, String)>,
}

impl Setup {
    pub fn new(options: &[String]) -> Result<Setup> {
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
        let file = home.settings();
        if file.exists() {
            let table = files::read_text(&file, usize::MAX).map_err(|error| anyhow!(error))?.parse::<toml::Table>();
            flatten(
                "",
                &table.with_context(|| format!("cannot read {}", file.display()))?,
                &file.to_string_lossy(),
                &mut given,
            );
        }
        for declaration in DECLARATIONS {
            let value = std::env::var(declaration.variable()).ok().filter(|value| !value.is_empty());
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
        Ok(Setup { home, settings, given })
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(self.home.clone())?)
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

fn flatten(prefix: &str, table: &toml::Table, origin: &str, given: &mut Vec<(String, String, String)>) {
    for (key, value) in table {
        match value {
            toml::Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, origin, given),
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
        if let Some((given, own)) =
            self.zone.as_deref().zip(workflow_zone).filter(|(given, own)| !given.eq_ignore_ascii_case(own))
        {
            bail!("the workflow's zone is {own}, not {given}; leave --zone out, or give --at an offset");
        }
        let name = self.zone.as_deref().or(workflow_zone).map_or_else(moment::local_zone, String::from);
        let zone = moment::zone(&name).map_err(|error| anyhow!(error))?;
        let time = self
            .at
            .as_ref()
            .map_or(Ok(Time::now()), |text| moment::parse(text, &zone))
            .map_err(|error| anyhow!(error))?;
        let name = zone.iana_name().map_or(name, String::from);
        Ok((Time(time.0 - time.0.rem_euclid(1_000_000)), zone, name))
    }
}

impl Filter {
    pub fn resolve(&self, workflow: Option<String>) -> Result<RunFilter> {
        let since = |text: &String| match (
            units::parse_duration(text),
            Moment { at: Some(text.clone()), zone: None }.resolve(None),
        ) {
            (Ok(ago), _) => Ok(Time(Time::now().0.saturating_sub((Time(0) + ago).0))),
            (_, Ok((time, ..))) => Ok(time),
            (Err(error), _) => Err(anyhow!("--since: {error}; or give a time such as 2024-03-01")),
        };
        let (state, since) = (self.failed.then_some(RunState::Failed), self.since.as_ref().map(since).transpose()?);
        Ok(RunFilter { workflow, state, since, with_sub_workflows: false, limit: u32::MAX })
    }
}

/// Finds the run that a user named.
pub fn find_run(store: &Store, name: &str) -> Result<Run> {
    let run = match name.parse() {
        Ok(id) => store.run(RunId(id))?,
        Err(_) => store
            .runs(&RunFilter { workflow: (name != "last").then(|| name.to_owned()), limit: 1, ..RunFilter::default() })?
            .pop(),
    };
    run.with_context(|| match name {
        "last" => format!("there is no run yet in {}; start one with `sousa run FILE`", store.home().path().display()),
        _ => format!("there is no run `{name}`; give a number from `sousa runs`, `last`, or a workflow's name"),
    })
}

/// Finds a run that can be steered: a sub-workflow is steered through the run that calls it.
pub fn find_root(store: &Store, name: &str) -> Result<Run> {
    let run = find_run(store, name)?;
    if run.root != run.id {
        bail!("run {} is a sub-workflow of run {}; name that one", run.id, run.root);
    }
    Ok(run)
}
