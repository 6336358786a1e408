//! What a rehearsal plays with: the workflows of a folder, and what a server or this home knows besides.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use sousa_api::{Code, Experience, Named, ProjectInfo, VersionText, WorkflowSummary};
use sousa_control::apply::Shelf;
use sousa_control::{catalog::by_name, documents};
use sousa_model::catalog::{DEFAULT_PROJECT, Pool};
use sousa_model::{Calendar, DefinitionId, ProjectId, Source, Values, WorkflowId, listed};
use sousa_params::moment;
use sousa_scheduler::{Catalog, Listed};
use sousa_store::GLOBAL;
use sousa_workflow::{Definition, Named as Use};

use crate::client::{Client, has_code};
use crate::gather::Gathered;
use crate::place::Place;
use crate::setup::Setup;
use crate::text;

pub const OWN: ProjectId = ProjectId(1);

pub fn assemble(setup: &Setup, paths: &[std::path::PathBuf]) -> Result<(Catalog, Experience)> {
    let gathered = Gathered::workflows(paths, false, &setup.settings)?;
    let mut shelf = Shelf { drafts: BTreeMap::new(), files: None, check: &|_| Ok(()), settings: &setup.settings };
    let built = shelf.add(&gathered.apply.workflows).and_then(|names| shelf.build(names, &Values::new()));
    let (definitions, _) = built.map_err(|refusal| {
        gathered.located(
            sousa_api::Refusal {
                message: refusal.message.replacen("nothing was changed", "nothing is played", 1),
                ..refusal
            }
            .into(),
        )
    })?;
    let (place, mut catalog) = (Place::find(setup)?, Catalog::default());
    let project = catalog.projects.entry(OWN).or_default();
    project.site.project = place.project().unwrap_or(DEFAULT_PROJECT.into());
    let (calendars, pools, mut experience): (BTreeMap<String, Calendar>, BTreeMap<String, Pool>, _) = match &place {
        Place::Server(client) => {
            project.settings.slots = client.get::<ProjectInfo>(&client.in_project(""), &())?.settings.slots;
            (
                named(client, "/calendars")?,
                named(client, "/pools")?,
                client.get(&client.in_project("/experience"), &())?,
            )
        }
        Place::Here(here) => {
            let mut experience = Experience {
                worker_slots: setup.settings.worker_slots,
                zone: moment::local_zone(),
                ..Experience::default()
            };
            for id in here.projects(&project.site.project)?.into_iter().rev() {
                experience.seconds.extend(
                    documents::durations(&here.store, id, definitions.keys().cloned())?
                        .into_iter()
                        .filter(|(_, tasks)| !tasks.is_empty()),
                );
            }
            (by_name(&here.store, GLOBAL)?, by_name(&here.store, GLOBAL)?, experience)
        }
    };
    (catalog.calendars, catalog.pools) =
        (calendars.into(), pools.into_iter().map(|(name, pool)| (name, pool.slots)).collect());
    definitions.into_values().for_each(|definition| add(&mut catalog, OWN, definition, &experience.zone, true));

    let own: Vec<Arc<Listed>> = catalog.workflows().cloned().collect();
    let mut outside = BTreeSet::new();
    for (.., name) in own.iter().flat_map(|listed| listed.workflow().names()) {
        match name {
            Use::Calendar(name) if !catalog.calendars.contains_key(name) => bail!(
                "the calendar `{name}` is not known here; sign in to the server that has it, \
                    or add it with `sousa calendar set`"
            ),
            Use::Pool(name) if !catalog.pools.contains_key(name) => {
                text::warn(&format!("the pool `{name}` is not known here, and is taken to have no limit"));
                catalog.pools.insert(name.into(), u32::MAX);
            }
            Use::WorkerGroup(name) if !experience.worker_groups.iter().any(|group| group == name) => {
                if matches!(place, Place::Server(_)) {
                    text::warn(&format!("no worker is in the group `{name}`, and one is taken to be"));
                }
                experience.worker_groups.push(name.into());
            }
            Use::Upstream(wanted)
                if catalog
                    .project_of(wanted, OWN)
                    .and_then(|project| catalog.workflow(project, &wanted.workflow))
                    .is_none() =>
            {
                _ = outside.insert((wanted.project.clone(), wanted.workflow.clone()))
            }
            _ => {}
        }
    }
    if let Place::Server(client) = &place {
        borrow(client, &mut catalog, outside)?;
    }
    Ok((catalog, experience))
}

fn named<T: serde::de::DeserializeOwned>(client: &Client, path: &str) -> Result<BTreeMap<String, T>> {
    let entry = |mut entry: Named<serde_json::Value>| {
        Ok((std::mem::take(&mut entry.name), serde_json::from_value(entry.value)?))
    };
    client.list(path, &(), usize::MAX)?.into_iter().map(entry).collect()
}

fn add(catalog: &mut Catalog, project: ProjectId, definition: Definition, zone: &str, is_played: bool) {
    let number = catalog.projects.values().map(|project| project.workflows.len() as i64).sum::<i64>() + 1;
    let zone = definition.workflows[0].zone.clone().unwrap_or(zone.into());
    let listed = Listed {
        id: WorkflowId(number),
        project,
        version: 1,
        definition_id: DefinitionId(number),
        definition: definition.into(),
        zone,
        is_on: is_played,
    };
    catalog.projects.entry(project).or_default().workflows.insert(listed.name().into(), listed.into());
}

/// Takes the schedules of the workflows that are waited for, and are on the server but not in the folder.
fn borrow(client: &Client, catalog: &mut Catalog, outside: BTreeSet<(Option<String>, String)>) -> Result<()> {
    let mut borrowed = Vec::new();
    for (project, name) in outside {
        let mut client = client.clone();
        client.project = project.or(client.project);
        let workflow: WorkflowSummary = match client.get(&client.of_workflow(&name, ""), &()) {
            Err(error) if has_code(&error, Code::NotFound) || has_code(&error, Code::Forbidden) => continue,
            workflow => workflow?,
        };
        let VersionText { text, .. } =
            client.get(&client.of_workflow(&name, &format!("/versions/{}", workflow.version)), &())?;
        let source = Source {
            path: format!("{name}.yaml"),
            text: text.trim_start_matches('\u{feff}').into(),
            links: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        let Ok(definition) = Definition::restore(vec![source]) else { continue };
        let known =
            catalog.projects.iter().find(|(_, project)| project.site.project == client.project()).map(|(&id, _)| id);
        let id = known.unwrap_or(ProjectId(catalog.projects.len() as i64 + 1));
        catalog.projects.entry(id).or_default().site.project = client.project().into();
        add(catalog, id, definition, &workflow.zone, false);
        borrowed.push(name);
    }
    if !borrowed.is_empty() {
        text::say(&format!(
            "note: taken from the server, and to have succeeded whenever they are due: {}",
            listed(borrowed)
        ));
    }
    Ok(())
}
