//! Health, metrics, settings, alerts, the audit log and backups.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use sousa_api::{
    AlertInfo, AuditEntry, Code, DatasourceTest, PREFIX, Page, Paging, RestoreQuery, Restored, Setting, Stamp,
};
use sousa_control::datasources;
use sousa_model::catalog::Channel;
use sousa_model::{Notice, Time};
use sousa_store::{Audited, Backup, GLOBAL};
use utoipa_axum::routes;

use super::{Routes, by_number};
use crate::access::{Access, Admin, View};
use crate::app::{Answer, State, blocking};
use crate::extract::{self, Body, Last, Query};
use crate::{alerts, not_found, streams};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_settings))
        .routes(routes!(list_alerts))
        .routes(routes!(test_channel))
        .routes(routes!(test_datasource))
        .routes(routes!(list_audit))
        .routes(routes!(back_up, restore))
}

/// Those outside the API's prefix. Alerts link to the last two.
pub fn outer_routes() -> Routes {
    let into_api = get(async |uri: axum::http::Uri| Redirect::temporary(&format!("{PREFIX}{}", uri.path())));
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(metrics))
        .route("/runs/{run}", into_api.clone())
        .route("/projects/{project}", into_api)
}

/// Tell whether the server can schedule.
#[utoipa::path(get, path = "/healthz", tag = "open", responses((status = 200, content_type = "text/plain")))]
async fn health(app: State) -> Answer<&'static str> {
    app.service
        .ask(|_| Ok("ok\n"))
        .await
        .map_err(|_| Code::Unavailable.because("the server cannot schedule; its log says why").into())
}

/// Give figures for Prometheus.
#[utoipa::path(get, path = "/metrics", tag = "open",
    responses((status = 200, content_type = "application/openmetrics-text")))]
async fn metrics(app: State) -> impl IntoResponse {
    let now = app.service.ask(|turn| Ok((turn.load(), turn.store().unsent_alerts()?))).await.ok();
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        app.metrics.render(&app.service, now),
    )
}

/// List the server's settings, each with the layer that it comes from.
#[utoipa::path(get, path = "/settings", tag = "system", responses((status = 200, body = Vec<Setting>)))]
async fn list_settings(app: State, _: Admin) -> Json<Vec<Setting>> {
    Json(app.settings.clone())
}

/// List a project's alerts, newest first, and what became of each.
#[utoipa::path(get, path = "/projects/{project}/alerts", tag = "system", params(Paging),
    responses((status = 200, body = Page<AlertInfo>)))]
async fn list_alerts(app: State, access: Access<View>, Query(paging): Query<Paging>) -> Answer<Json<Page<AlertInfo>>> {
    let info = |alert: sousa_store::Alert| AlertInfo {
        id: alert.id,
        recipient: alert.recipient,
        notice: alert.notice,
        created: Stamp::utc(alert.created),
        sent: alert.sent.map(Stamp::utc),
        due: alert.due.map(Stamp::utc),
        tries: alert.tries,
        error: alert.error,
    };
    by_number(
        &app,
        &paging,
        move |store, below, limit| Ok(store.alerts(access.project, below, limit)?.into_iter().map(info).collect()),
        |alert: &AlertInfo| alert.id,
    )
    .await
}

/// Send a message to a channel now.
#[utoipa::path(post, path = "/channels/{name}/test", tag = "set-up", responses((status = 204)))]
async fn test_channel(app: State, Admin(caller): Admin, Last(name): Last) -> Answer<StatusCode> {
    let (own, now) = (name.clone(), Time::now());
    app.write(caller.deed("test channel", &name), move |transaction, _| {
        Ok(transaction.entry::<Channel>(GLOBAL, &own)?.ok_or_else(|| not_found("channel", &own))?)
    })
    .await?;
    let notice = Notice {
        event: "test".into(),
        project: String::new(),
        workflow: String::new(),
        run: None,
        logical_time: Stamp::utc(now.whole()).to_string(),
        task: None,
        title: format!("A test of sousa's channel {name}"),
        cause: format!("{} has asked for it.", caller.user),
        link: app.service.url.clone(),
    };
    let sent = alerts::deliver(&app, &name, &format!("test.{}", now.0), &notice).await?;
    Ok(sent.map(|()| StatusCode::NO_CONTENT).map_err(|failure| Code::Conflict.because(failure.cause).at("channel"))?)
}

/// Connect to a datasource now.
#[utoipa::path(post, path = "/datasources/{name}/test", tag = "set-up", request_body = DatasourceTest,
    responses((status = 204)))]
async fn test_datasource(
    app: State,
    Admin(caller): Admin,
    Last(name): Last,
    Body(DatasourceTest { url }): Body<DatasourceTest>,
) -> Answer<StatusCode> {
    let url = app
        .write(caller.deed("test datasource", &name), move |transaction, _| {
            url.map_or_else(|| datasources::stored_url(transaction, &name), Ok)
        })
        .await?;
    blocking(move || datasources::test(&url)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List who changed what, newest first.
#[utoipa::path(get, path = "/audit", tag = "system", params(Paging),
    responses((status = 200, body = Page<AuditEntry>)))]
async fn list_audit(app: State, _: Admin, Query(paging): Query<Paging>) -> Answer<Json<Page<AuditEntry>>> {
    let entry = |(id, Audited { at, user, address, project, action, target })| AuditEntry {
        id,
        at: Stamp::utc(at),
        user,
        address,
        project,
        action,
        target,
    };
    by_number(
        &app,
        &paging,
        move |store, below, limit| Ok(store.audit_log(below, limit)?.into_iter().map(entry).collect()),
        |entry: &AuditEntry| entry.id,
    )
    .await
}

/// Download a backup of everything, with the key to its secrets.
#[utoipa::path(get, path = "/backup", tag = "system", responses((status = 200, content_type = "application/x-tar")))]
async fn back_up(app: State, Admin(caller): Admin) -> Answer<Response> {
    app.write(caller.deed("back up", ""), |_, _| Ok(())).await?;
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], streams::written(move |out| app.connect()?.back_up(out)))
        .into_response())
}

/// Replace everything with a backup. Schedules are then held, and runs that had not ended are stopped.
#[utoipa::path(put, path = "/backup", tag = "system", params(RestoreQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, body = Restored)))]
async fn restore(
    app: State,
    Admin(caller): Admin,
    Query(query): Query<RestoreQuery>,
    request: Request,
) -> Answer<Json<Restored>> {
    let (body, home) = (extract::reader(request, usize::MAX, ""), app.home.clone());
    let backup = blocking(move || Backup::unpack(&home, body))
        .await
        .map_err(|error| sousa_api::Refusal::invalid("body", error.to_string()))?;
    let _alone = app.edits.lock().await;
    let notes = app.service.restore(backup, query.replace.unwrap_or(false)).await?;
    // A backup of a home that never had a server has no administrator.
    app.with_store(|store, _| crate::set_up(store)).await?;
    app.service
        .ask(move |turn| {
            turn.store().audit(&caller.deed("restore", ""))?;
            turn.reload()
        })
        .await?;
    Ok(Json(Restored { notes }))
}
