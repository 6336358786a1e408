//! Starting and steering runs.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sousa_api::{
    Code, IDEMPOTENCY_KEY, JobChoice, LARGEST_PAGE, Rerun, Resume, ResumeMany, ResumedMany, RunSummary, Steered,
    Trigger, WaitQuery,
};
use sousa_control::{Result, Turn};
use sousa_model::{Command, Remedy, RunId};
use sousa_store::Audited;
use utoipa_axum::routes;

use super::Routes;
use super::runs::{after_end, patience};
use crate::access::{Access, Caller, Halt, Start};
use crate::app::{Answer, State};
use crate::extract::{Body, Key, Last, Query};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(trigger))
        .routes(routes!(stop))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(resume_many))
        .routes(routes!(rerun))
        .routes(routes!(retry))
        .routes(routes!(mark_success))
}

/// Does `work` in one transaction with its line of the audit log and, under a key, with its reply: the same request
/// then gets that again. `work` may add to the line's target.
pub async fn once<R: Serialize + Send + 'static, T: Serialize + DeserializeOwned + Send + 'static>(
    app: &State,
    mut deed: Audited,
    Key(key): Key,
    request: R,
    work: impl FnOnce(&mut Turn, R, &mut String) -> Result<T> + Send + 'static,
) -> Answer<Json<T>> {
    let keyed = key.map(|key| {
        (
            format!("{key} {}", deed.user),
            sousa_store::digest(serde_json::json!([deed.project, deed.action, deed.target, request]).to_string()),
        )
    });
    let reply = app.service.ask(move |turn| {
        if let Some((name, own)) = &keyed
            && let Some((fingerprint, reply)) = turn.store().request(name)?
        {
            let reply = serde_json::from_str(&reply).ok().filter(|_| fingerprint == *own);
            return Ok(reply.ok_or_else(|| {
                Code::KeyReused
                    .because("this idempotency key came with another request before; use a new one")
                    .at(IDEMPOTENCY_KEY)
            })?);
        }
        let reply = work(turn, request, &mut deed.target)?;
        turn.store().audit(&deed)?;
        keyed
            .map(|(name, fingerprint)| {
                turn.store().put_request(&name, &fingerprint, &serde_json::json!(reply).to_string())
            })
            .transpose()?;
        Ok(reply)
    });
    Ok(Json(reply.await?))
}

/// Start a run of a workflow's current version.
#[utoipa::path(post, path = "/projects/{project}/workflows/{workflow}/runs", tag = "work", params(WaitQuery),
    request_body = Trigger, responses((status = 201, body = RunSummary)))]
async fn trigger(
    app: State,
    access: Access<Start>,
    Last(name): Last,
    key: Key,
    Query(query): Query<WaitQuery>,
    Body(request): Body<Trigger>,
) -> Answer<(StatusCode, Json<RunSummary>)> {
    let (patience, project, asker) = (patience(&query)?, access.project, access.caller.asker(&app.service.catalog()));
    let run = once(&app, access.deed("trigger", &name), key, request, move |turn, request, target| {
        turn.trigger(project, &name, request, &asker).inspect(|run| *target += &format!(" as run {}", run.id))
    })
    .await?;
    Ok((
        StatusCode::CREATED,
        match patience {
            Some(patience) => Json(after_end(&app, run.id, patience).await?),
            None => run,
        },
    ))
}

/// Stop a run. It is `stopping` until all that it started is gone.
#[utoipa::path(post, path = "/runs/{run}/stop", tag = "runs", responses((status = 200, body = Steered)))]
async fn stop(app: State, access: Access<Halt>, Last(id): Last<i64>) -> Answer<Json<Steered>> {
    once(&app, access.deed("stop", RunId(id)), Key(None), Command::Stop, move |turn, command, _| {
        turn.command(RunId(id), command)
    })
    .await
}

/// Let a run's running tasks finish, and start no more.
#[utoipa::path(post, path = "/runs/{run}/pause", tag = "runs", responses((status = 200, body = Steered)))]
async fn pause(app: State, access: Access<Halt>, Last(id): Last<i64>) -> Answer<Json<Steered>> {
    once(&app, access.deed("pause", RunId(id)), Key(None), Command::Pause, move |turn, command, _| {
        turn.command(RunId(id), command)
    })
    .await
}

/// Carry on a run that failed or was stopped or paused.
#[utoipa::path(post, path = "/runs/{run}/resume", tag = "work", request_body = Resume,
    responses((status = 200, body = Steered)))]
async fn resume(
    app: State,
    access: Access<Start>,
    Last(id): Last<i64>,
    key: Key,
    Body(request): Body<Resume>,
) -> Answer<Json<Steered>> {
    let asker = access.caller.asker(&app.service.catalog());
    once(&app, access.deed("resume", id), key, request, move |turn, request, _| turn.resume(RunId(id), request, &asker))
        .await
}

/// Resume up to 1000 runs together, so that those which wait for others of them do not fail again.
#[utoipa::path(post, path = "/resume", tag = "work", request_body = ResumeMany,
    responses((status = 200, body = ResumedMany)))]
async fn resume_many(
    app: State,
    caller: Caller,
    key: Key,
    Body(request): Body<ResumeMany>,
) -> Answer<Json<ResumedMany>> {
    if request.runs.len() > LARGEST_PAGE {
        return Err(Code::TooLarge
            .because(format!("that is more than {LARGEST_PAGE} runs; resume them in parts"))
            .at("runs")
            .into());
    }
    let (catalog, deed) = (app.service.catalog(), caller.deed("resume", sousa_model::listed(&request.runs)));
    once(&app, deed, key, request, move |turn, request, _| {
        request.runs.iter().try_for_each(|&run| caller.project_of::<Start>(turn.store(), &catalog, run).map(drop))?;
        turn.resume_many(request, &caller.asker(&catalog))
    })
    .await
}

/// Run the tasks of an ended run again.
#[utoipa::path(post, path = "/runs/{run}/rerun", tag = "work", request_body = Rerun,
    responses((status = 200, body = Steered)))]
async fn rerun(
    app: State,
    access: Access<Start>,
    Last(id): Last<i64>,
    key: Key,
    Body(request): Body<Rerun>,
) -> Answer<Json<Steered>> {
    let asker = access.caller.asker(&app.service.catalog());
    once(&app, access.deed("rerun", id), key, request, move |turn, request, _| turn.rerun(RunId(id), request, &asker))
        .await
}

async fn remedy(
    app: State,
    deed: Audited,
    id: i64,
    key: Key,
    (choice, remedy): (JobChoice, Remedy),
) -> Answer<Json<Steered>> {
    once(&app, deed, key, choice, move |turn, choice, target| {
        turn.remedy(RunId(id), &choice.task, remedy).inspect(|_| *target += &format!(" {}", choice.task))
    })
    .await
}

/// Try one failed task again, while the rest of its run goes on.
#[utoipa::path(post, path = "/runs/{run}/retry", tag = "work", request_body = JobChoice,
    responses((status = 200, body = Steered)))]
async fn retry(
    app: State,
    access: Access<Start>,
    Last(id): Last<i64>,
    key: Key,
    Body(choice): Body<JobChoice>,
) -> Answer<Json<Steered>> {
    remedy(app, access.deed("retry", id), id, key, (choice, Remedy::Retry)).await
}

/// Count a failed task, or a `wait_for` that is under way, as succeeded.
#[utoipa::path(post, path = "/runs/{run}/mark-success", tag = "work", request_body = JobChoice,
    responses((status = 200, body = Steered)))]
async fn mark_success(
    app: State,
    access: Access<Start>,
    Last(id): Last<i64>,
    key: Key,
    Body(choice): Body<JobChoice>,
) -> Answer<Json<Steered>> {
    remedy(app, access.deed("mark success", id), id, key, (choice, Remedy::MarkSuccess)).await
}
