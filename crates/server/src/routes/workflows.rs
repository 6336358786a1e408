//! Workflows, their versions and their schedules.

use std::collections::BTreeMap;

use axum::Json;
use sousa_api::{
    Applied, Apply, Change, Code, Experience, Page, Paging, Stamp, Switch, UsedFile, Version, VersionText,
    WorkflowSummary,
};
use sousa_control::{Result, apply, catalog};
use sousa_model::{ProjectId, Time, listed, units};
use sousa_params::moment;
use sousa_scheduler::Catalog;
use sousa_store::{Current, Store};
use utoipa_axum::routes;

use super::{Routes, by_name, by_number};
use crate::access::{Access, Edit, Halt, Start, View};
use crate::app::{Answer, App, State};
use crate::extract::{Body, Last, LastTwo, Query};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(apply_workflows))
        .routes(routes!(list_workflows))
        .routes(routes!(get_workflow, remove_workflow))
        .routes(routes!(switch_schedule))
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(get_experience))
}

/// `make` gives the edit once no other is under way.
pub async fn edit(
    app: &State,
    access: Access<Edit>,
    action: &'static str,
    make: impl FnOnce(&Store, &App) -> Result<apply::Edit> + Send + 'static,
) -> Answer<Json<Applied>> {
    let _alone = app.edits.lock().await;
    let (report, kept) = app
        .with_store(move |store, app| {
            let plan = apply::plan(store, &app.service, access.project, make(store, app)?, &|project| {
                access.caller.role(project).is_some()
            })?;
            if !plan.changes_anything() {
                return Ok((plan.report, None));
            }
            let changed = plan
                .report
                .workflows
                .iter()
                .chain(&plan.report.files)
                .filter(|changed| changed.change != Change::Unchanged);
            let transaction = store.begin()?;
            transaction.audit(
                &access.deed(action, listed(changed.map(|changed| format!("{} ({})", changed.name, changed.change)))),
            )?;
            plan.store(transaction, &app.service, &access.caller.user).map(|(report, kept)| (report, Some(kept)))
        })
        .await?;
    if kept.is_some() {
        app.service.ask(|turn| turn.reload()).await?;
    }
    Ok(Json(report))
}

/// Store workflows and files, making a new version of each that has changed.
#[utoipa::path(post, path = "/projects/{project}/apply", tag = "workflows", request_body = Apply,
    responses((status = 200, body = Applied)))]
async fn apply_workflows(app: State, access: Access<Edit>, Body(apply): Body<Apply>) -> Answer<Json<Applied>> {
    edit(&app, access, "apply", |_, _| Ok(apply::Edit { apply, ..Default::default() })).await
}

fn summary(catalog: &Catalog, current: Current) -> Option<WorkflowSummary> {
    let (listed, now) = (catalog.workflow(current.project, &current.name)?, Time::now());
    let (workflow, zone) = (listed.workflow(), listed.time_zone());
    let next = catalog.timetable(listed).and_then(|timetable| timetable.next(now));
    let why = match next {
        _ if workflow.schedule.is_none() => "has no schedule; `sousa trigger` starts it".into(),
        _ if !listed.is_on => "has its schedule off; `sousa schedule on` turns it on".into(),
        _ if !catalog.is_on(listed) => {
            "is in a project that holds its schedules off; `sousa schedule on --all` releases them".into()
        }
        Some(next) => format!("fires next at {}, in {}", moment::named(next, &zone), units::duration(next.since(now))),
        None => "has a schedule that never fires again".into(),
    };
    Some(WorkflowSummary {
        id: listed.id,
        name: current.name,
        version: listed.version,
        description: workflow.description.clone(),
        path: current.path,
        zone: listed.zone.clone(),
        cron: workflow.schedule.as_ref().map(|schedule| schedule.cron().to_owned()),
        on: listed.is_on,
        next_fire: next.filter(|_| catalog.is_on(listed)).map(|next| Stamp::new(next, &zone)),
        why,
    })
}

/// One that was removed is found too, for its versions.
fn find(store: &Store, app: &App, project: ProjectId, name: &str) -> Result<Current> {
    store.workflow(project, name)?.ok_or_else(|| catalog::missing(&app.service.catalog(), project, name))
}

async fn describe(app: &State, project: ProjectId, name: String) -> Answer<Json<WorkflowSummary>> {
    app.with_store(move |store, app| {
        let catalog = app.service.catalog();
        summary(&catalog, find(store, app, project, &name)?)
            .map(Json)
            .ok_or_else(|| catalog::missing(&catalog, project, &name))
    })
    .await
}

/// List a project's workflows.
#[utoipa::path(get, path = "/projects/{project}/workflows", tag = "workflows", params(Paging),
    responses((status = 200, body = Page<WorkflowSummary>)))]
async fn list_workflows(
    app: State,
    access: Access<View>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<WorkflowSummary>>> {
    let all = app.with_store(move |store, _| Ok(store.workflows(access.project)?)).await?;
    let (catalog, after) = (app.service.catalog(), paging.after.clone().unwrap_or_default());
    by_name(
        all.into_iter().filter(|current| current.name > after).filter_map(|current| summary(&catalog, current)),
        &paging,
        |workflow| &workflow.name,
        |workflow| workflow,
    )
}

/// Show a workflow, and when it next fires.
#[utoipa::path(get, path = "/projects/{project}/workflows/{workflow}", tag = "workflows",
    responses((status = 200, body = WorkflowSummary)))]
async fn get_workflow(app: State, access: Access<View>, Last(name): Last) -> Answer<Json<WorkflowSummary>> {
    describe(&app, access.project, name).await
}

/// Remove a workflow. Its runs and versions stay, and runs under way go on.
#[utoipa::path(delete, path = "/projects/{project}/workflows/{workflow}", tag = "workflows",
    responses((status = 200, body = Applied)))]
async fn remove_workflow(app: State, access: Access<Edit>, Last(name): Last) -> Answer<Json<Applied>> {
    catalog::find(&app.service.catalog(), access.project, &name)?;
    edit(&app, access, "remove workflow", |_, _| Ok(apply::Edit { remove_workflow: Some(name), ..Default::default() }))
        .await
}

/// Turn a workflow's schedule, and its deadline, on or off.
#[utoipa::path(put, path = "/projects/{project}/workflows/{workflow}/schedule", tag = "workflows",
    request_body = Switch, responses((status = 200, body = WorkflowSummary)))]
async fn switch_schedule(
    app: State,
    access: Access<Halt>,
    Last(name): Last,
    Body(Switch { on }): Body<Switch>,
) -> Answer<Json<WorkflowSummary>> {
    if on {
        access.caller.project::<Start>(&app.service.catalog(), &access.project_name)?;
    }
    let (project, own) =
        (access.project, catalog::find(&app.service.catalog(), access.project, &name)?.name().to_owned());
    let deed = access.deed(if on { "turn schedule on" } else { "turn schedule off" }, &name);
    app.change(deed, move |transaction, app| {
        Ok(transaction.put_workflow(&Current { is_on: on, ..find(transaction, app, project, &own)? })?)
    })
    .await?;
    describe(&app, project, name).await
}

/// List a workflow's versions, newest first.
#[utoipa::path(get, path = "/projects/{project}/workflows/{workflow}/versions", tag = "workflows", params(Paging),
    responses((status = 200, body = Page<Version>)))]
async fn list_versions(
    app: State,
    access: Access<View>,
    Last(name): Last,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<Version>>> {
    let id = app.with_store(move |store, app| find(store, app, access.project, &name)).await?.id;
    by_number(
        &app,
        &paging,
        move |store, below, limit| {
            let versions = store.versions(id, below.clamp(0, u32::MAX.into()) as u32, limit)?;
            Ok(versions
                .into_iter()
                .map(|version| Version {
                    version: version.number,
                    author: version.author,
                    created: Stamp::utc(version.created),
                })
                .collect())
        },
        |version: &Version| version.version.into(),
    )
    .await
}

/// Give a version's text as it was written, and its files.
#[utoipa::path(get, path = "/projects/{project}/workflows/{workflow}/versions/{version}", tag = "workflows",
    responses((status = 200, body = VersionText)))]
async fn get_version(app: State, access: Access<View>, LastTwo(name, version): LastTwo) -> Answer<Json<VersionText>> {
    app.with_store(move |store, app| {
        let current = find(store, app, access.project, &name)?;
        let found = store
            .version_text(current.id, version)?
            .zip(store.versions(current.id, version.saturating_add(1), 1)?.pop());
        let (text, stored) = found.ok_or_else(|| {
            Code::NotFound
                .because(format!("{name} has no version {version}; it has 1 to {}", current.version))
                .at("version")
        })?;
        let staged = store
            .definition(stored.definition)?
            .into_iter()
            .take(1)
            .flat_map(|source| source.files.into_values())
            .flatten();
        Ok(Json(VersionText {
            version,
            text,
            files: staged
                .map(|file| UsedFile {
                    name: file.name,
                    path: file.path,
                    digest: file.digest,
                    executable: file.executable,
                })
                .collect(),
        }))
    })
    .await
}

/// Give how long the project's tasks take, for a rehearsal.
#[utoipa::path(get, path = "/projects/{project}/experience", tag = "workflows",
    responses((status = 200, body = Experience)))]
async fn get_experience(app: State, access: Access<View>) -> Answer<Json<Experience>> {
    app.with_store(move |store, app| {
        let names = store.workflows(access.project)?.into_iter().map(|current| current.name);
        let seconds: BTreeMap<_, _> = sousa_control::documents::durations(store, access.project, names)?;
        let settings = &app.service.settings;
        Ok(Json(Experience {
            seconds,
            worker_slots: settings.worker_slots,
            worker_groups: settings.worker_groups.clone(),
            zone: moment::local_zone(),
        }))
    })
    .await
}
