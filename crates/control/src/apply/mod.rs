//! Changes a project's workflows and files, all together or not at all.
//!
//! A version holds its sub-workflows and files as they were, so a change to one of those makes a new version of
//! every workflow that has it.

mod advice;
mod files;
mod shelf;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sousa_api::{Applied, Apply, Change, Changed, Code, FileContent, Refusal};
use sousa_model::{ProjectId, Time, WorkflowId};
use sousa_store::{Current, FileVersion, Store, Transaction};
use sousa_workflow::Definition;

use crate::{Result, Service, conflict, invalid};
use advice::Adviser;
pub use advice::{channels, check_recipient, is_mail_address};
pub use files::check_path;
pub use shelf::{Shelf, name_of};

/// A request, and what else is to go.
#[derive(Default)]
pub struct Edit {
    pub apply: Apply,
    pub remove_workflow: Option<String>,
    pub remove_file: Option<String>,
}

/// An edit that has passed its checks.
pub struct Plan {
    project: ProjectId,
    pub report: Applied,
    workflows: Vec<(Current, Option<(Definition, String)>)>,
    files: Vec<(String, Option<FileContent>)>,
}

pub fn check_base(what: &str, base: Option<u32>, version: u32) -> Result<()> {
    match base.filter(|&base| base != version) {
        Some(base) => Err(Code::Conflict
            .because(format!("{what} is at version {version}, not {base}; take in that change first"))
            .at("base_version")
            .into()),
        None => Ok(()),
    }
}

/// No other edit may come between this and [`Plan::store`].
pub fn plan(
    store: &Store,
    service: &Service,
    project: ProjectId,
    edit: Edit,
    may_view: &dyn Fn(ProjectId) -> bool,
) -> Result<Plan> {
    let (catalog, settings, apply) = (service.catalog(), &service.settings, &edit.apply);
    let listed =
        catalog.projects.get(&project).ok_or_else(|| conflict("the project is being made or removed; try again"))?;
    apply.workflows.iter().try_for_each(|text| check_path(&text.path)).map_err(invalid("workflows.path"))?;
    if apply.prune && apply.workflows.is_empty() {
        return Err(Refusal::invalid("prune", "that would remove every workflow; remove them by name").into());
    }
    let mut plan = Plan { project, report: Applied::default(), workflows: Vec::new(), files: Vec::new() };
    let files = plan.change_files(store, &edit)?;

    let name = catalog.projects.get(&project).map_or("", |project| &project.site.project);
    let datasources = crate::datasources::granted(store, name)?;
    let adviser = Adviser { catalog: &catalog, project, settings, may_view, channels: channels(store)?, datasources };
    let mut shelf = Shelf { drafts: BTreeMap::new(), files: Some(files), check: &|name| adviser.check(name), settings };
    let names = shelf.add(&apply.workflows)?;
    let is_kept = |name: &str| !apply.prune && edit.remove_workflow.as_deref() != Some(name);
    listed.workflows.iter().filter(|(name, _)| is_kept(name)).for_each(|(_, listed)| shelf.keep(&listed.definition));
    let is_touched = |source: &sousa_model::Source| {
        shelf.drafts.get(name_of(source)).is_none_or(|draft| draft.is_new)
            || !plan.files.is_empty() && !source.files.is_empty()
    };
    let touched = listed
        .workflows
        .iter()
        .filter(|(name, listed)| shelf.drafts.contains_key(*name) && listed.definition.sources.iter().any(is_touched));
    let (mut built, warnings) = shelf.build(
        names.iter().chain(touched.map(|(name, _)| name)).cloned().collect::<BTreeSet<_>>(),
        &listed.site.params,
    )?;
    (plan.report.notes, plan.report.warnings) = (adviser.notes(store, &names, &built, &is_kept)?, warnings);

    let mut stored: BTreeMap<String, Current> =
        store.workflows(project)?.into_iter().map(|current| (current.name.clone(), current)).collect();
    for (name, text) in names.iter().zip(&apply.workflows) {
        check_base(
            name,
            text.base_version,
            stored.get(name).filter(|current| !current.is_removed).map_or(0, |current| current.version),
        )?;
    }
    for (name, definition) in std::mem::take(&mut built) {
        let (before, draft) = (stored.remove(&name), &shelf.drafts[&name]);
        let old_text = before
            .as_ref()
            .filter(|before| !before.is_removed)
            .map(|before| store.version_text(before.id, before.version))
            .transpose()?
            .flatten();
        let text = old_text.clone().filter(|_| !draft.is_new).unwrap_or_else(|| draft.text.to_string());
        let is_same = old_text.as_ref() == Some(&text)
            && listed.workflows.get(&name).is_some_and(|listed| listed.definition.sources == definition.sources);
        let fresh = Current {
            id: WorkflowId(0),
            project,
            name: name.clone(),
            path: String::new(),
            version: 0,
            definition: sousa_model::DefinitionId(0),
            is_on: true,
            is_removed: false,
        };
        let before = before.unwrap_or(fresh);
        let after = Current {
            path: if draft.is_new { draft.path.clone() } else { before.path.clone() },
            version: before.version + u32::from(!is_same),
            is_removed: false,
            ..before.clone()
        };
        let change = match &old_text {
            _ if is_same => Change::Unchanged,
            Some(_) => Change::Updated,
            None => Change::Created,
        };
        if draft.is_new || !is_same {
            plan.report.workflows.push(Changed {
                name: name.clone(),
                change,
                version: Some(after.version),
                diff: old_text.filter(|old| *old != text).map(|old| diff(&old, &text)),
            });
        }
        if !is_same && definition.workflows[0].schedule.is_some() && (!after.is_on || listed.settings.held) {
            plan.report.notes.push(format!("the schedule of {name} stays off"));
        }
        if !is_same || after.path != before.path {
            plan.workflows.push((after, (!is_same).then_some((definition, text))));
        }
    }
    for (name, current) in stored.into_iter().filter(|(name, current)| !current.is_removed && !is_kept(name)) {
        let waits_for_it = |other: &&std::sync::Arc<sousa_scheduler::Listed>| {
            (other.project != project || shelf.drafts.get(other.name()).is_some_and(|draft| !draft.is_new))
                && other.upstreams().any(|(wanted, _)| {
                    wanted.workflow == name && catalog.project_of(wanted, other.project) == Some(project)
                })
        };
        let waiters = sousa_model::listed(
            catalog
                .workflows()
                .filter(waits_for_it)
                .map(|other| if may_view(other.project) { other.name() } else { "one in another project" }),
        );
        plan.report.notes.extend((!waiters.is_empty()).then(|| format!("{name} is still waited for by {waiters}")));
        plan.report.workflows.push(Changed { name, change: Change::Removed, version: None, diff: None });
        plan.workflows.push((Current { is_removed: true, ..current }, None));
    }
    plan.report.applied = !apply.dry_run && plan.report.missing_contents.is_empty();
    Ok(plan)
}

fn diff(old: &str, new: &str) -> String {
    similar::TextDiff::configure()
        .timeout(Duration::from_millis(200))
        .diff_lines(old, new)
        .unified_diff()
        .context_radius(1)
        .missing_newline_hint(false)
        .to_string()
}

impl Plan {
    pub fn changes_anything(&self) -> bool {
        self.report.applied && !(self.workflows.is_empty() && self.files.is_empty())
    }

    /// Commits the transaction. What it gives keeps the new definitions in memory until the scheduler has them.
    pub fn store(
        self,
        transaction: Transaction,
        service: &Service,
        author: &str,
    ) -> Result<(Applied, impl Send + use<>)> {
        for (path, content) in self.files {
            let Some(FileContent { digest, executable, .. }) = content else {
                transaction.remove_file(self.project, &path)?;
                continue;
            };
            let size = transaction
                .home()
                .content(self.project, &digest)
                .and_then(|content| content.metadata().ok())
                .map_or(0, |metadata| metadata.len());
            transaction.put_file(
                self.project,
                &FileVersion {
                    path,
                    version: 0,
                    digest,
                    size,
                    executable,
                    author: author.into(),
                    created: Time::now(),
                    is_current: true,
                },
            )?;
        }
        let mut definitions = Vec::new();
        for (mut current, version) in self.workflows {
            if current.id == WorkflowId(0) {
                current.id = WorkflowId(transaction.new_id("workflow")?);
            }
            if let Some((definition, text)) = version {
                current.definition = transaction.put_definition(&definition.sources)?;
                transaction.put_version(&current, author, &text)?;
                definitions.push((current.definition, std::sync::Arc::new(definition)));
            }
            transaction.put_workflow(&current)?;
        }
        transaction.commit()?;
        definitions.iter().for_each(|(id, definition)| service.definitions.keep(*id, definition));
        Ok((self.report, definitions))
    }
}
