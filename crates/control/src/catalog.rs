//! Reads all that is set up on a server.

use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::catalog::{self, Environment, Kept, Param, Pool, Secret, Tenant};
use sousa_model::{Calendar, ProjectId, Settings, Values, secret_variable};
use sousa_params::moment;
use sousa_scheduler::{Catalog, Listed, Project};
use sousa_store::{GLOBAL, Store, Vault};
use sousa_workflow::Site;

use crate::{Definitions, Result, datasources};

/// What a project's jobs are started with, and the scheduler never sees.
pub(crate) struct Keyring {
    /// By the variables that [`secret_variable`] names, and with them the URLs of its datasources.
    pub secrets: Values,
    /// An error, if its tenant is gone.
    pub account: std::result::Result<Option<Arc<str>>, String>,
}

pub fn by_name<T: Kept>(store: &Store, project: ProjectId) -> Result<BTreeMap<String, T>> {
    Ok(store.entries::<T>(project)?.into_iter().map(|entry| (entry.name, entry.value)).collect())
}

pub(crate) fn load(
    store: &Store,
    definitions: &Definitions,
    settings: &Settings,
) -> Result<(Catalog, BTreeMap<ProjectId, Keyring>)> {
    let (home, vault, zone) = (store.home(), Vault::open(store.home())?, moment::local_zone());
    let pools = by_name::<Pool>(store, GLOBAL)?.into_iter().map(|(name, pool)| (name, pool.slots)).collect();
    let mut catalog =
        Catalog { projects: BTreeMap::new(), pools, calendars: by_name::<Calendar>(store, GLOBAL)?.into() };
    let (tenants, mut keyrings) = (by_name::<Tenant>(store, GLOBAL)?, BTreeMap::new());
    for entry in store.entries::<catalog::Project>(GLOBAL)? {
        let id = ProjectId(entry.id);
        let account = entry
            .value
            .tenant
            .as_ref()
            .map(|name| {
                tenants
                    .get(name)
                    .map(|tenant| Arc::from(&*tenant.account))
                    .ok_or_else(|| format!("was refused, as its project's tenant `{name}` is gone"))
            })
            .transpose();
        let work = match &account {
            Ok(Some(account)) => format!(
                "{}/sousa-{}",
                settings.worker_folder.as_deref().unwrap_or("/var/tmp"),
                vault.name_for(&format!("{} {account}", home.data().display()))
            ),
            _ => home.work().display().to_string(),
        };
        let params = by_name::<Param>(store, id)?.into_iter().map(|(name, param)| (name, param.value)).collect();
        let site = Site {
            project: entry.name,
            params,
            environments: by_name::<Environment>(store, id)?,
            calendars: catalog.calendars.clone(),
            work,
        };
        let mut workflows = BTreeMap::new();
        for current in store.workflows(id)?.into_iter().filter(|current| !current.is_removed) {
            match definitions.get(store, current.definition)? {
                Ok(definition) => {
                    let zone = definition.workflows[0].zone.clone().unwrap_or(zone.clone());
                    workflows.insert(
                        current.name,
                        Arc::new(Listed {
                            id: current.id,
                            project: id,
                            version: current.version,
                            definition_id: current.definition,
                            definition,
                            zone,
                            is_on: current.is_on,
                        }),
                    );
                }
                Err(cause) => tracing::error!(
                    project = site.project,
                    workflow = current.name,
                    cause,
                    "a workflow cannot be read, and will not run"
                ),
            }
        }
        let mut secrets = datasources::urls(store, |datasource| datasource.projects.contains(&site.project))?;
        for (name, Secret { sealed }) in by_name(store, id)? {
            match vault.unseal(&sealed) {
                Some(value) => _ = secrets.insert(secret_variable(&name), value),
                None => tracing::error!(
                    project = site.project,
                    secret = name,
                    "secret.key is not the one that sealed a secret; put that back, or set the secret again"
                ),
            }
        }
        keyrings.insert(id, Keyring { secrets, account });
        catalog.projects.insert(id, Project { settings: entry.value, site, workflows });
    }
    Ok((catalog, keyrings))
}

pub fn find<'a>(catalog: &'a Catalog, project: ProjectId, name: &str) -> Result<&'a Arc<Listed>> {
    catalog.workflow(project, name).ok_or_else(|| missing(catalog, project, name))
}

pub fn missing(catalog: &Catalog, project: ProjectId, name: &str) -> crate::Error {
    let known = catalog.projects.get(&project).into_iter().flat_map(|project| project.workflows.keys());
    let fix = sousa_model::nearest(name, known)
        .map_or("`sousa workflows` lists them, and `sousa apply` adds one".into(), |near| {
            format!("did you mean `{near}`?")
        });
    sousa_api::Code::NotFound
        .because(format!("there is no workflow `{}`; {fix}", sousa_model::shorten(name)))
        .at("workflow")
        .into()
}
