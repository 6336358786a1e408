//! Looking at runs.

use std::time::Duration;

use axum::Json;
use axum::http::header;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sousa_api::{DetailQuery, Event, EventQuery, LogQuery, NOTE, Page, RunDetail, RunQuery, RunSummary, WaitQuery};
use sousa_control::{LogReader, Reader, documents, find, invalid};
use sousa_model::catalog::DEFAULT_PROJECT;
use sousa_model::{RunId, units};
use sousa_store::{LOCAL, Store};
use tokio::sync::broadcast::error::RecvError;
use utoipa_axum::routes;

use super::Routes;
use crate::access::{Access, Caller, View};
use crate::app::{Answer, App, State};
use crate::extract::{Last, Query};
use crate::streams;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
        .routes(routes!(get_run_summary))
        .routes(routes!(get_logs))
        .routes(routes!(get_events))
}

fn reader<'a>(store: &'a Store, app: &'a App) -> Reader<'a> {
    Reader { store, settings: &app.service.settings, definitions: &app.service.definitions }
}

/// List runs, newest first. Administrators also see those of `sousa run` on the server's home.
#[utoipa::path(get, path = "/runs", tag = "runs", params(RunQuery), responses((status = 200, body = Page<RunSummary>)))]
async fn list_runs(app: State, caller: Caller, Query(query): Query<RunQuery>) -> Answer<Json<Page<RunSummary>>> {
    let projects = match &query.project {
        Some(name) => Some(
            [caller.project::<View>(&app.service.catalog(), name)?]
                .into_iter()
                .chain((caller.admin && name == DEFAULT_PROJECT).then_some(LOCAL))
                .collect(),
        ),
        None => (!caller.admin).then(|| caller.roles.keys().copied().collect()),
    };
    app.with_store(move |store, _| documents::list(store, &query, projects).map(Json)).await
}

/// Show a run with its jobs and attempts, and why each is as it is.
#[utoipa::path(get, path = "/runs/{run}", tag = "runs", params(DetailQuery),
    responses((status = 200, body = RunDetail)))]
async fn get_run(
    app: State,
    _: Access<View>,
    Last(id): Last<i64>,
    Query(query): Query<DetailQuery>,
) -> Answer<Response> {
    app.with_store(move |store, app| {
        let holds = |run: &sousa_model::Run| {
            let id = run.id;
            run.project
                .and_then(|_| {
                    tokio::runtime::Handle::current().block_on(app.service.ask(move |turn| turn.holds(id))).ok()
                })
                .unwrap_or_default()
        };
        // It may be large, so it is written out here too.
        Ok(Json(reader(store, app).detail(RunId(id), &query, holds)?).into_response())
    })
    .await
}

/// Show a run alone, if asked only once it has ended.
#[utoipa::path(get, path = "/runs/{run}/summary", tag = "runs", params(WaitQuery),
    responses((status = 200, body = RunSummary)))]
async fn get_run_summary(
    app: State,
    _: Access<View>,
    Last(id): Last<i64>,
    Query(query): Query<WaitQuery>,
) -> Answer<Json<RunSummary>> {
    after_end(&app, RunId(id), patience(&query)?.unwrap_or_default()).await.map(Json)
}

pub fn patience(query: &WaitQuery) -> Answer<Option<Duration>> {
    Ok(query
        .wait
        .as_deref()
        .map(units::parse_duration)
        .transpose()
        .map_err(invalid("wait"))?
        .map(|wait| wait.min(LONGEST_WAIT)))
}

/// The run once it has ended, or after `patience`.
pub async fn after_end(app: &State, id: RunId, patience: Duration) -> Answer<RunSummary> {
    let (mut ends, deadline) = (app.service.ends.subscribe(), tokio::time::Instant::now() + patience);
    loop {
        let run = app.with_store(move |store, _| documents::summary(store, &find(store, id)?)).await?;
        let now = tokio::time::Instant::now();
        if run.state.is_ended() || now >= deadline || app.closing.is_cancelled() {
            return Ok(run);
        }
        // No end is announced for a sub-workflow, or for a run of `sousa run`.
        let until = if run.project.is_some() && run.root == id {
            deadline
        } else {
            deadline.min(now + Duration::from_millis(200))
        };
        let ended = async { while ends.recv().await.is_ok_and(|ended| ended != id) {} };
        app.closing.run_until_cancelled(tokio::time::timeout_at(until, ended)).await;
    }
}

/// Stream what a run's tasks printed.
#[utoipa::path(get, path = "/runs/{run}/logs", tag = "runs", params(LogQuery),
    responses((status = 200, content_type = "text/plain")))]
async fn get_logs(
    app: State,
    access: Access<View>,
    Last(id): Last<i64>,
    Query(query): Query<LogQuery>,
) -> Answer<Response> {
    let (is_last, logs) = app
        .with_store(move |store, app| {
            let mut logs = LogReader::open(reader(store, app), RunId(id), query)?;
            Ok((logs.look(store)?, logs))
        })
        .await?;
    let note = logs.note.as_ref().map(|note| {
        [(NOTE, utf8_percent_encode(&note[..note.floor_char_boundary(1000)], NON_ALPHANUMERIC).to_string())]
    });
    let body = streams::while_allowed(app.0.clone(), access.caller, streams::logs(app.0, logs, is_last));
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], note, axum::body::Body::from_stream(body))
        .into_response())
}

/// Stream what happens to runs from now on, as server-sent events whose data is an `Event`.
#[utoipa::path(get, path = "/events", tag = "runs", params(EventQuery),
    responses((status = 200, body = Event, content_type = "text/event-stream")))]
async fn get_events(app: State, caller: Caller, Query(query): Query<EventQuery>) -> Answer<Response> {
    let (viewer, only_run) = (caller.clone(), query.run.map(RunId));
    let only_project = app
        .with_store(move |store, app| {
            only_run.map(|run| viewer.project_of::<View>(store, &app.service.catalog(), run)).transpose()?;
            Ok(query.project.map(|name| viewer.project::<View>(&app.service.catalog(), &name)).transpose()?)
        })
        .await?;
    let (service, viewer) = (app.service.clone(), caller.clone());
    let batches = stream::unfold(Some(app.service.news.subscribe()), async |news| {
        let mut news = news?;
        match news.recv().await {
            Ok(batch) => Some((Some(batch), Some(news))),
            Err(RecvError::Lagged(_)) => Some((None, None)),
            Err(RecvError::Closed) => None,
        }
    });
    let events = batches.flat_map(move |news| {
        let (Some(news), catalog) = (news, service.catalog()) else { return stream::iter(vec![Event::Lagged]) };
        let is_wanted = |run| {
            news.places.get(&run).is_some_and(|&(project, root)| {
                viewer.role(project).is_some()
                    && only_project.is_none_or(|only| only == project)
                    && only_run.is_none_or(|only| only == root || only == run)
            })
        };
        stream::iter(
            documents::events(&news.step, is_wanted, |id| {
                catalog.projects.get(&id).map(|project| project.site.project.clone())
            })
            .collect::<Vec<_>>(),
        )
    });
    let events = stream::iter([Ok(sse::Event::default().comment("open"))])
        .chain(events.map(|event| sse::Event::default().json_data(event).map_err(std::io::Error::other)));
    Ok(Sse::new(streams::while_allowed(app.0, caller, events)).keep_alive(KeepAlive::default()).into_response())
}
