//! Databases by name. Their URLs are sealed as secrets are, and reach only the launches of the projects granted them.

use std::collections::BTreeSet;
use std::path::Path;

use sousa_api::{Code, DatasourceInfo, DatasourceRequest, Refusal};
use sousa_model::catalog::{DEFAULT_PROJECT, Datasource, Project};
use sousa_model::sql::{Address, Dialect, datasource_key};
use sousa_model::{Values, shorten};
use sousa_store::{GLOBAL, Store, Transaction, Vault};

use crate::{Result, invalid};

fn address(url: &str) -> Result<Address> {
    let address =
        Address::parse(url).map_err(|cause| Refusal::invalid("url", format!("{cause}; {}", Address::FORMS)))?;
    if address.dialect == Dialect::Sqlite && !address.place.starts_with('/') {
        return Err(invalid("url")("the file's path is not whole; start it with `/`".into()));
    }
    sousa_connect::sql::check(&address)
        .map_err(|cause| Refusal::invalid("url", format!("{cause}; {}", Address::FORMS)))?;
    Ok(address)
}

pub fn find(store: &Store, name: &str) -> Result<Datasource> {
    let missing = || {
        let message = format!("there is no datasource `{}`; `sousa datasource list` shows them", shorten(name));
        Code::NotFound.because(message).at("name")
    };
    Ok(store.entry(GLOBAL, name)?.ok_or_else(missing)?.value)
}

/// What the request leaves out stays as it is.
pub fn make(transaction: &Transaction, name: &str, request: DatasourceRequest) -> Result<Datasource> {
    for project in request.projects.iter().flatten().filter(|project| *project != DEFAULT_PROJECT) {
        if transaction.entry::<Project>(GLOBAL, project)?.is_none() {
            let message = format!("there is no project `{}`; `sousa project list` shows them", shorten(project));
            return Err(invalid("projects")(message));
        }
    }
    let mut datasource = match request.url {
        Some(url) => Datasource {
            address: address(&url)?.to_string(),
            sealed_url: Vault::open(transaction.home())?.seal(url.trim()),
            projects: transaction.entry::<Datasource>(GLOBAL, name)?.map(|old| old.value.projects).unwrap_or_default(),
        },
        None => find(transaction, name)?,
    };
    datasource.projects = request.projects.unwrap_or(datasource.projects);
    Ok(datasource)
}

pub fn show(Datasource { address, projects, .. }: Datasource) -> DatasourceInfo {
    DatasourceInfo { address, projects }
}

pub fn stored_url(store: &Store, name: &str) -> Result<String> {
    let url = Vault::open(store.home())?.unseal(&find(store, name)?.sealed_url);
    url.ok_or_else(|| crate::conflict("secret.key is not the one that sealed the datasource; add it again"))
}

pub fn test(url: &str) -> Result<()> {
    let address = address(url)?;
    let path = Path::new(&address.place);
    // The first task makes the file, so that it belongs to that task's account.
    if address.dialect == Dialect::Sqlite && !path.exists() && path.parent().is_some_and(Path::is_dir) {
        return Ok(());
    }
    Ok(sousa_connect::sql::test(&address).map_err(|cause| {
        let message = format!("could not connect to {address}: {cause}; check the URL, and that the database is up");
        Code::Conflict.because(message).at("url")
    })?)
}

/// The names of those that a project may use.
pub fn granted(store: &Store, project: &str) -> Result<BTreeSet<String>> {
    let all = store.entries::<Datasource>(GLOBAL)?.into_iter();
    Ok(all.filter(|entry| entry.value.projects.contains(project)).map(|entry| entry.name).collect())
}

/// The URLs of those that pass, to be kept beside the secrets.
pub(crate) fn urls(store: &Store, passes: impl Fn(&Datasource) -> bool) -> Result<Values> {
    let mut urls = Values::new();
    for entry in store.entries::<Datasource>(GLOBAL)?.into_iter().filter(|entry| passes(&entry.value)) {
        match Vault::open(store.home())?.unseal(&entry.value.sealed_url) {
            Some(url) => _ = urls.insert(datasource_key(&entry.name), url),
            None => tracing::error!(datasource = entry.name, "secret.key is not the one that sealed it; add it again"),
        }
    }
    Ok(urls)
}

/// A later project of the same name must not inherit its grants.
pub fn revoke_all(transaction: &Transaction, project: &str) -> Result<()> {
    for mut entry in transaction.entries::<Datasource>(GLOBAL)? {
        if entry.value.projects.remove(project) {
            transaction.put_entry(&entry)?;
        }
    }
    Ok(())
}
