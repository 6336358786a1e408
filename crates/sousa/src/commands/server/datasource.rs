//! `sousa datasource`, on a server or, without one, in this home for `sousa run`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde::de::IgnoredAny;
use sousa_api::{DatasourceInfo, DatasourceRequest, DatasourceTest, Named, Paging, Stamp};
use sousa_control::{datasources, invalid};
use sousa_model::catalog::{DEFAULT_PROJECT, Datasource};
use sousa_model::sql::{Address, Dialect};
use sousa_model::{check_name, listed};
use sousa_store::GLOBAL;

use super::listing;
use crate::arguments::DatasourceCommand;
use crate::client::segment;
use crate::place::Place;
use crate::setup::Setup;
use crate::text;

pub fn dispatch(setup: &Setup, command: DatasourceCommand) -> Result<()> {
    let place = &Place::find(setup)?;
    let (name, done) = match command {
        DatasourceCommand::List(format) => {
            let items: Vec<_> = list(place)?.iter().map(|item| serde_json::json!(item)).collect();
            return listing::print(&items, &["name", "address", "projects"], format);
        }
        DatasourceCommand::Add { name, url, projects, no_test } => {
            let url = whole(url.map_or_else(|| text::read_hidden("The URL", true), Ok)?)?;
            if !no_test {
                test(place, &name, Some(url.clone()))?;
            }
            let is_new = !list(place)?.iter().any(|known| known.name == name);
            let aimed_at = is_new.then(|| vec![place.project().unwrap_or(DEFAULT_PROJECT.into())]);
            let done = set(place, &name, Some(url), projects.or(aimed_at))?;
            (name, done)
        }
        DatasourceCommand::Grant { name, projects } => {
            let done = set(place, &name, None, Some(projects))?;
            (name, done)
        }
        DatasourceCommand::Test { name } => test(place, &name, None).map(|()| (name, "answers".into()))?,
        DatasourceCommand::Remove { name } => remove(place, &name).map(|()| (name, "is removed".into()))?,
    };
    Ok(writeln!(io::stdout(), "The datasource {name} {done}")?)
}

/// A file is named from here, and used from elsewhere.
fn whole(url: String) -> Result<String> {
    Ok(match Address::parse(&url) {
        Ok(Address { dialect: Dialect::Sqlite, place }) => format!("sqlite:{}", std::path::absolute(place)?.display()),
        _ => url,
    })
}

fn route(name: &str) -> String {
    format!("/datasources/{}", segment(name))
}

fn list(place: &Place) -> Result<Vec<Named<DatasourceInfo>>> {
    let here = match place {
        Place::Server(client) => return client.list("/datasources", &Paging::default(), usize::MAX),
        Place::Here(here) => here.store.entries::<Datasource>(GLOBAL)?.into_iter(),
    };
    Ok(here
        .map(|it| Named { name: it.name, updated: Stamp::utc(it.updated), value: datasources::show(it.value) })
        .collect())
}

fn test(place: &Place, name: &str, url: Option<String>) -> Result<()> {
    match place {
        Place::Server(client) => client.call(Method::POST, &(route(name) + "/test"), &DatasourceTest { url }),
        Place::Here(here) => {
            Ok(datasources::test(&url.map_or_else(|| datasources::stored_url(&here.store, name), Ok)?)?)
        }
    }
}

fn set(place: &Place, name: &str, url: Option<String>, projects: Option<Vec<String>>) -> Result<String> {
    let named = |projects: Vec<String>| -> BTreeSet<String> {
        projects.iter().map(|it| it.trim().to_owned()).filter(|it| !it.eq_ignore_ascii_case("none")).collect()
    };
    let request = DatasourceRequest { url, projects: projects.map(named) };
    let DatasourceInfo { address, projects } = match place {
        Place::Server(client) => {
            client.announce(None);
            client.call(Method::PUT, &route(name), &request)?
        }
        Place::Here(here) => {
            check_name(name).map_err(invalid("name"))?;
            let transaction = here.store.begin()?;
            let entry = transaction.put(GLOBAL, name, datasources::make(&transaction, name, request)?)?;
            transaction.commit()?;
            datasources::show(entry.value)
        }
    };
    Ok(format!("is {address}, for {}", if projects.is_empty() { "no project".into() } else { listed(projects) }))
}

fn remove(place: &Place, name: &str) -> Result<()> {
    match place {
        Place::Server(client) => {
            client.announce(None);
            client.call::<IgnoredAny>(Method::DELETE, &route(name), &()).map(drop)
        }
        Place::Here(here) => {
            let transaction = here.store.begin()?;
            datasources::find(&transaction, name)?;
            transaction.remove::<Datasource>(GLOBAL, name)?;
            Ok(transaction.commit()?)
        }
    }
}
