//! The handlers. The first line of each doc comment is its summary in the OpenAPI document.

mod backfills;
mod files;
mod named;
mod projects;
mod runs;
mod steering;
mod system;
mod users;
mod workflows;

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderValue, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use sousa_api::{Code, PREFIX, Page, Paging};
use sousa_control::documents;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::app::{Answer, App, Failure, State};
use crate::openapi;

type Routes = OpenApiRouter<Arc<App>>;

fn routes() -> Routes {
    let parts = [
        users::routes(),
        projects::routes(),
        named::routes(),
        workflows::routes(),
        files::routes(),
        runs::routes(),
        steering::routes(),
        backfills::routes(),
        system::routes(),
    ];
    let api = parts.into_iter().fold(Routes::new(), Routes::merge);
    Routes::with_openapi(openapi::Base::openapi()).nest(PREFIX, api).merge(system::outer_routes())
}

pub fn router(app: Arc<App>) -> Router {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi::complete(routes().into_openapi()));
    Router::from(routes())
        .route(
            &format!("{PREFIX}/openapi.json"),
            get(async || ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())),
        )
        .fallback(async || {
            Failure(Code::NotFound.because("there is no such route; /api/v1/openapi.json lists them").at("path"))
        })
        .method_not_allowed_fallback(async || {
            Failure(
                Code::MethodNotAllowed
                    .because("the route does not take this method; the `Allow` header lists those that it does")
                    .at("method"),
            )
        })
        .layer(from_fn_with_state(app.clone(), see_through))
        .with_state(app)
}

/// A handler runs to its end even if its client goes away, so a change is never left half done.
async fn see_through(app: State, request: Request, next: Next) -> Response {
    let (began, path) =
        (Instant::now(), request.extensions().get::<MatchedPath>().map(|path| path.as_str().to_owned()));
    let route = path
        .filter(|_| ["GET", "POST", "PUT", "PATCH", "DELETE"].contains(&request.method().as_str()))
        .map_or("other".into(), |path| format!("{} {path}", request.method()));
    let mut response = tokio::spawn(next.run(request)).await.unwrap_or_else(|error| {
        tracing::error!(route, %error, "a request has failed");
        Failure(Code::Internal.because("the server has a fault; report it with the server's log")).into_response()
    });
    // A log or a file that a browser opens stays text.
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    app.metrics.count(route, response.status().as_u16(), began.elapsed());
    response
}

/// A page of what is in the order of its names.
fn by_name<T, U>(
    items: impl IntoIterator<Item = T>,
    paging: &Paging,
    name: impl Fn(&T) -> &str,
    show: impl FnMut(T) -> U,
) -> Answer<Json<Page<U>>> {
    let limit = documents::page_size(paging.limit)?;
    let items = items
        .into_iter()
        .filter(|item| paging.after.as_deref().is_none_or(|after| name(item) > after))
        .take(limit + 1)
        .collect();
    let Page { items, next } = documents::page(items, limit, |item| name(item).to_owned());
    Ok(Json(Page { items: items.into_iter().map(show).collect(), next }))
}

/// A page of what `read` gives from below a number downwards, each with its number.
async fn by_number<T: Send + 'static>(
    app: &Arc<App>,
    paging: &Paging,
    read: impl FnOnce(&sousa_store::Store, i64, usize) -> sousa_control::Result<Vec<T>> + Send + 'static,
    number: impl Fn(&T) -> i64,
) -> Answer<Json<Page<T>>> {
    let (below, limit) = (documents::below(paging.after.as_deref())?, documents::page_size(paging.limit)?);
    let items = app.with_store(move |store, _| read(store, below, limit + 1)).await?;
    Ok(Json(documents::page(items, limit, |item| number(item).to_string())))
}

/// The newest `limit` entries below a number.
fn newest<T>(
    mut entries: Vec<sousa_store::Entry<T>>,
    below: i64,
    limit: usize,
) -> impl Iterator<Item = sousa_store::Entry<T>> {
    entries.sort_by_key(|entry| -entry.id);
    entries.into_iter().filter(move |entry| entry.id < below).take(limit)
}
