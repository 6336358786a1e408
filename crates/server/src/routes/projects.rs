//! Projects.

use axum::Json;
use axum::http::StatusCode;
use sousa_api::{NewProject, Page, Paging, ProjectChange, ProjectInfo, Refusal, Switch};
use sousa_control::{Result, apply, conflict, datasources, invalid};
use sousa_model::catalog::{Project, Role, Tenant};
use sousa_model::{ProjectId, RunState, check_name, listed};
use sousa_store::{Entry, GLOBAL, Store, Transaction};
use utoipa_axum::routes;

use super::{Routes, by_name};
use crate::access::{Access, Admin, Caller, Halt, Own, Start, View};
use crate::app::{Answer, State};
use crate::extract::{Body, Query};
use crate::not_found;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_projects, create_project))
        .routes(routes!(get_project, change_project, remove_project))
        .routes(routes!(switch_schedules))
}

fn info(entry: Entry<Project>, caller: &Caller) -> ProjectInfo {
    let id = ProjectId(entry.id);
    ProjectInfo { id, name: entry.name, role: caller.role(id).unwrap_or(Role::Viewer), settings: entry.value }
}

fn find(store: &Store, name: &str) -> Result<Entry<Project>> {
    Ok(store.entry(GLOBAL, name)?.ok_or_else(|| not_found("project", name))?)
}

/// List the projects that the caller may see.
#[utoipa::path(get, path = "/projects", tag = "projects", params(Paging),
    responses((status = 200, body = Page<ProjectInfo>)))]
async fn list_projects(app: State, caller: Caller, Query(paging): Query<Paging>) -> Answer<Json<Page<ProjectInfo>>> {
    let all = app.with_store(|store, _| Ok(store.entries::<Project>(GLOBAL)?)).await?;
    by_name(
        all.into_iter().filter(|project| caller.role(ProjectId(project.id)).is_some()),
        &paging,
        |project| &project.name,
        |project| info(project, &caller),
    )
}

/// Add a project.
#[utoipa::path(post, path = "/projects", tag = "projects", request_body = NewProject,
    responses((status = 201, body = ProjectInfo)))]
async fn create_project(
    app: State,
    Admin(caller): Admin,
    Body(NewProject { name }): Body<NewProject>,
) -> Answer<(StatusCode, Json<ProjectInfo>)> {
    check_name(&name).map_err(invalid("name"))?;
    app.change(caller.deed("create project", &name), move |transaction, _| {
        if transaction.entry::<Project>(GLOBAL, &name)?.is_some() {
            return Err(conflict(format!("there is a project `{name}` already; choose another name")));
        }
        Ok((StatusCode::CREATED, Json(info(transaction.put(GLOBAL, &name, Project::default())?, &caller))))
    })
    .await
}

/// Show a project.
#[utoipa::path(get, path = "/projects/{project}", tag = "projects", responses((status = 200, body = ProjectInfo)))]
async fn get_project(app: State, access: Access<View>) -> Answer<Json<ProjectInfo>> {
    app.with_store(move |store, _| Ok(Json(info(find(store, &access.project_name)?, &access.caller)))).await
}

/// Change a project.
#[utoipa::path(patch, path = "/projects/{project}", tag = "projects", request_body = ProjectChange,
    responses((status = 200, body = ProjectInfo)))]
async fn change_project(
    app: State,
    access: Access<Own>,
    Body(change): Body<ProjectChange>,
) -> Answer<Json<ProjectInfo>> {
    if change.tenant.is_some() || change.slots.is_some() {
        access.caller.as_admin()?;
    }
    if change.description.as_ref().is_some_and(|text| text.len() > 4000)
        || change.alerts.as_ref().is_some_and(|alerts| alerts.len() > 100)
    {
        return Err(Refusal::invalid(
            "body",
            "a project has up to 4000 bytes of description and 100 recipients; give less",
        )
        .into());
    }
    app.change(access.deed("change project", serde_json::json!(change)), move |transaction, _| {
        let (old, channels) = (find(transaction, &access.project_name)?.value, apply::channels(transaction)?);
        change
            .alerts
            .iter()
            .flatten()
            .try_for_each(|recipient| apply::check_recipient(recipient, &channels))
            .map_err(invalid("alerts"))?;
        let tenant = change.tenant.unwrap_or(old.tenant.clone());
        if let Some(name) = &tenant {
            transaction.entry::<Tenant>(GLOBAL, name)?.ok_or_else(|| not_found("tenant", name))?;
        }
        if tenant != old.tenant {
            check_at_rest(transaction, vec![access.project])?;
        }
        // What its editors wrote must not come to run as the server's account unasked.
        let held = old.held || tenant.is_none() && old.tenant.is_some();
        let slots = change.slots.map_or(old.slots, |slots| slots.map(u32::from));
        let project = Project {
            description: change.description.or(old.description).filter(|text| !text.is_empty()),
            tenant,
            slots,
            alerts: change.alerts.unwrap_or(old.alerts),
            held,
        };
        Ok(Json(info(transaction.put(GLOBAL, &access.project_name, project)?, &access.caller)))
    })
    .await
}

/// Another account could not stop what these projects have running.
pub fn check_at_rest(transaction: &Transaction, projects: Vec<ProjectId>) -> Result<()> {
    let running = listed(
        transaction.unended(Some(projects))?.iter().filter(|run| run.state != RunState::Queued).map(|run| run.id),
    );
    running.is_empty().then_some(()).ok_or_else(|| {
        conflict(format!(
            "runs are under way as the present account ({running}); pause or stop them, or wait for their ends"
        ))
    })
}

/// Remove a project that has no workflows, with its files, secrets and members. For administrators.
#[utoipa::path(delete, path = "/projects/{project}", tag = "projects", responses((status = 204)))]
async fn remove_project(app: State, Admin(caller): Admin, access: Access<Own>) -> Answer<StatusCode> {
    let project = access.project;
    app.change(caller.deed("remove project", &access.project_name), move |transaction, _| {
        let workflows = listed(
            transaction
                .workflows(project)?
                .into_iter()
                .filter(|current| !current.is_removed)
                .map(|current| current.name),
        );
        if !workflows.is_empty() {
            return Err(conflict(format!("the project still has workflows ({workflows}); remove them first")));
        }
        if let Some(run) = transaction.unended(Some(vec![project]))?.first() {
            return Err(conflict(format!("run {} of the project has not ended; stop it first", run.id)));
        }
        datasources::revoke_all(transaction, &access.project_name)?;
        Ok(transaction.remove_project(project)?)
    })
    .await?;
    let _ = tokio::fs::remove_dir_all(app.home.files(project)).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Hold all of a project's schedules off, or release them.
#[utoipa::path(put, path = "/projects/{project}/schedules", tag = "projects", request_body = Switch,
    responses((status = 200, body = ProjectInfo)))]
async fn switch_schedules(
    app: State,
    access: Access<Halt>,
    Body(Switch { on }): Body<Switch>,
) -> Answer<Json<ProjectInfo>> {
    if on {
        access.caller.project::<Start>(&app.service.catalog(), &access.project_name)?;
    }
    app.change(
        access.deed(if on { "release schedules" } else { "hold schedules" }, &access.project_name),
        move |transaction, _| {
            let project = Project { held: !on, ..find(transaction, &access.project_name)?.value };
            Ok(Json(info(transaction.put(GLOBAL, &access.project_name, project)?, &access.caller)))
        },
    )
    .await
}
