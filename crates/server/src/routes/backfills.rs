//! Backfills.

use axum::Json;
use sousa_api::{Backfill, BackfillProgress, BackfillRequest, Code, Page, Paging, Stamp};
use sousa_control::Result;
use sousa_model::{BackfillId, ProjectId, catalog};
use sousa_params::moment;
use sousa_store::{Entry, Store};
use utoipa_axum::routes;

use super::steering::once;
use super::{Routes, by_number, newest};
use crate::access::{Access, Halt, Start, View};
use crate::app::{Answer, State};
use crate::extract::{Body, Key, Last, Query};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(backfill))
        .routes(routes!(list_backfills))
        .routes(routes!(get_backfill))
        .routes(routes!(stop_backfill))
}

fn progress(store: &Store, entry: Entry<catalog::Backfill>) -> Result<BackfillProgress> {
    let (id, catalog::Backfill { workflow, zone, first, last, author, created }) = (BackfillId(entry.id), entry.value);
    let (zone, counts) = (moment::stored_zone(&zone), store.progress(id)?);
    Ok(BackfillProgress {
        id,
        workflow,
        first: Stamp::new(first, &zone),
        last: Stamp::new(last, &zone),
        author,
        created: Stamp::new(created, &zone),
        ended: counts.iter().all(|(state, _)| state.is_ended()),
        counts: counts.into_iter().map(|(state, count)| (state.to_string(), count)).collect(),
    })
}

fn find(store: &Store, project: ProjectId, id: i64) -> Result<BackfillProgress> {
    let missing = || {
        Code::NotFound.because(format!("the project has no backfill {id}; `sousa backfills` lists them")).at("backfill")
    };
    progress(store, store.entry(project, &id.to_string())?.ok_or_else(missing)?)
}

/// Run a workflow for each of its times in a range, below scheduled work in priority.
#[utoipa::path(post, path = "/projects/{project}/workflows/{workflow}/backfills", tag = "work",
    request_body = BackfillRequest, responses((status = 200, body = Backfill)))]
async fn backfill(
    app: State,
    access: Access<Start>,
    Last(name): Last,
    key: Key,
    Body(request): Body<BackfillRequest>,
) -> Answer<Json<Backfill>> {
    let (asker, deed, is_dry) = (
        access.caller.asker(&app.service.catalog()),
        access.deed("backfill", format!("{name} from {} to {}", request.from, request.to)),
        request.dry_run,
    );
    let work = move |turn: &mut sousa_control::Turn, request| turn.backfill(access.project, &name, request, &asker);
    if is_dry {
        return Ok(Json(app.service.ask(move |turn| work(turn, request)).await?));
    }
    once(&app, deed, key, request, move |turn, request, _| work(turn, request)).await
}

/// List a project's backfills, newest first.
#[utoipa::path(get, path = "/projects/{project}/backfills", tag = "runs", params(Paging),
    responses((status = 200, body = Page<BackfillProgress>)))]
async fn list_backfills(
    app: State,
    access: Access<View>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<BackfillProgress>>> {
    by_number(
        &app,
        &paging,
        move |store, below, limit| {
            newest(store.entries(access.project)?, below, limit).map(|entry| progress(store, entry)).collect()
        },
        |backfill| backfill.id.0,
    )
    .await
}

/// Show how far a backfill has come.
#[utoipa::path(get, path = "/projects/{project}/backfills/{backfill}", tag = "runs",
    responses((status = 200, body = BackfillProgress)))]
async fn get_backfill(app: State, access: Access<View>, Last(id): Last<i64>) -> Answer<Json<BackfillProgress>> {
    app.with_store(move |store, _| find(store, access.project, id).map(Json)).await
}

/// Stop a backfill's runs, in each project where the caller may.
#[utoipa::path(post, path = "/projects/{project}/backfills/{backfill}/stop", tag = "runs",
    responses((status = 200, body = BackfillProgress)))]
async fn stop_backfill(app: State, access: Access<Halt>, Last(id): Last<i64>) -> Answer<Json<BackfillProgress>> {
    let catalog = app.service.catalog();
    let projects =
        catalog.projects.keys().copied().filter(|&project| access.caller.may::<Halt>(&catalog, project)).collect();
    once(&app, access.deed("stop backfill", id), Key(None), (), move |turn, (), _| {
        find(turn.store(), access.project, id)?;
        turn.stop_backfill(BackfillId(id), projects)?;
        find(turn.store(), access.project, id)
    })
    .await
}
