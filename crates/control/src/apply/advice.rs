//! What a workflow names on the server, checked; and what is valid but will not do what its author hopes.

use std::collections::{BTreeMap, BTreeSet};

use sousa_model::catalog::{Channel, Secret};
use sousa_model::{ProjectId, SECRET_VARIABLES, Settings, Severity, Time, nearest, secret_variable, shorten};
use sousa_params::moment;
use sousa_scheduler::Catalog;
use sousa_store::{GLOBAL, Store};
use sousa_workflow::{Definition, Named, Timetable, Workflow};

use crate::Result;
use crate::catalog::by_name;

pub struct Adviser<'a> {
    pub catalog: &'a Catalog,
    pub project: ProjectId,
    pub settings: &'a Settings,
    pub may_view: &'a dyn Fn(ProjectId) -> bool,
    pub channels: BTreeSet<String>,
    /// Those granted to the project.
    pub datasources: BTreeSet<String>,
}

pub fn channels(store: &Store) -> Result<BTreeSet<String>> {
    Ok(by_name::<Channel>(store, GLOBAL)?.into_keys().collect())
}

fn exists<'a>(
    kind: &str,
    name: &str,
    mut known: impl Iterator<Item = &'a String> + Clone,
) -> std::result::Result<(), String> {
    let all = known.clone();
    if known.any(|known| known == name) {
        return Ok(());
    }
    let fix =
        nearest(name, all).map_or(format!("add it with `sousa {kind} set`"), |near| format!("did you mean `{near}`?"));
    Err(format!("there is no {kind} `{}`; {fix}", shorten(name)))
}

pub fn is_mail_address(recipient: &str) -> bool {
    recipient.contains('@')
}

pub fn check_recipient(recipient: &str, channels: &BTreeSet<String>) -> std::result::Result<(), String> {
    if is_mail_address(recipient) {
        sousa_connect::mail::check_address(recipient)
    } else {
        exists("channel", recipient, channels.iter())
    }
}

impl Adviser<'_> {
    pub fn check(&self, name: Named) -> std::result::Result<(), (Severity, String)> {
        let (catalog, warning) = (self.catalog, |sentence| Err((Severity::Warning, sentence)));
        match name {
            Named::Calendar(name) => exists("calendar", name, catalog.calendars.keys()),
            Named::Pool(name) => exists("pool", name, catalog.pools.keys()),
            Named::Environment(name) => exists(
                "environment",
                name,
                catalog.projects.get(&self.project).into_iter().flat_map(|project| project.site.environments.keys()),
            ),
            Named::Datasource(name) if !self.datasources.contains(name) => {
                Err(sousa_params::no_datasource(name, self.datasources.iter().map(String::as_str), true).to_string())
            }
            Named::Recipient(name) => match check_recipient(name, &self.channels) {
                Ok(()) if is_mail_address(name) && self.settings.mail_url.is_none() => {
                    return warning("the server cannot send mail; set its `mail.url`".into());
                }
                checked => checked,
            },
            Named::WorkerGroup(name) if !self.settings.worker_groups.iter().any(|group| group == name) => {
                return warning(format!(
                    "no worker is in the group `{}`, so the task would wait; add it to the setting worker.groups",
                    shorten(name)
                ));
            }
            Named::Upstream(wanted) if !catalog.project_of(wanted, self.project).is_some_and(self.may_view) => {
                Err(format!(
                    "there is no project `{}` that you may see; check the name, or ask to be made a viewer of it",
                    shorten(wanted.project.as_deref().unwrap_or_default())
                ))
            }
            Named::Datasource(_) | Named::WorkerGroup(_) | Named::Upstream(_) => Ok(()),
        }
        .map_err(|sentence| (Severity::Error, sentence))
    }

    fn timetable(&self, workflow: &Workflow) -> Option<Timetable> {
        let (schedule, zone) = (
            workflow.schedule.as_ref()?,
            moment::stored_zone(&workflow.zone.clone().unwrap_or_else(moment::local_zone)),
        );
        Some(schedule.timetable(zone, schedule.calendar().and_then(|name| self.catalog.calendars.get(name)).cloned()))
    }

    /// On the workflows of `names`. `is_kept` tells which of the project's stored ones stay.
    pub fn notes(
        &self,
        store: &Store,
        names: &[String],
        built: &BTreeMap<String, Definition>,
        is_kept: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        let secrets: BTreeSet<String> =
            by_name::<Secret>(store, self.project)?.keys().map(|name| secret_variable(name)).collect();
        let mut notes = Vec::new();
        for (name, workflow) in names.iter().filter_map(|name| Some((name, &built.get(name)?.workflows[0]))) {
            for variable in workflow.secrets.difference(&secrets) {
                notes.push(format!(
                    "{name} uses a secret that is not set; run `sousa secret set {}`",
                    variable[SECRET_VARIABLES.len()..].to_lowercase()
                ));
            }
            let own = self.timetable(workflow);
            let next = own.as_ref().and_then(|own| Some(moment::in_zone(own.next(Time::now())?, &own.zone)));
            notes
                .extend((own.is_some() && next.is_none()).then(|| format!("the schedule of {name} never fires again")));
            for wanted in workflow.upstreams() {
                let (project, other) =
                    (self.catalog.project_of(wanted, self.project).unwrap_or(self.project), &wanted.workflow);
                let stored = self
                    .catalog
                    .workflow(project, other)
                    .filter(|_| project != self.project || is_kept(other))
                    .map(|listed| listed.workflow());
                let Some(upstream) = built
                    .get(other)
                    .filter(|_| project == self.project)
                    .map(|definition| &definition.workflows[0])
                    .or(stored)
                else {
                    notes.push(format!("{name} waits for {other}, which does not exist yet"));
                    continue;
                };
                notes.extend(
                    wanted
                        .task
                        .iter()
                        .filter_map(|task| upstream.find(task).err())
                        .map(|error| format!("{name} waits for a task of {other}, but {error}")),
                );
                let (Some(next), Some(fires)) = (&next, self.timetable(upstream)) else { continue };
                let limit = if std::ptr::eq(upstream, workflow) { next.timestamp().into() } else { Time::MAX };
                let fires = fires.unbounded();
                if let Some((start, _)) = wanted
                    .period
                    .intervals(next)
                    .unwrap_or_default()
                    .into_iter()
                    .find(|&(start, end)| fires.between(start, end.min(limit)).next().is_none())
                {
                    notes.push(format!(
                        "the next run of {name} would wait for a run of {other} from {}, \
                        and none is scheduled then; `sousa rehearse` finds all such",
                        moment::local(start, next.time_zone())
                    ));
                }
            }
        }
        notes.dedup();
        Ok(notes)
    }
}
