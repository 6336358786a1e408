//! Reads the parts of a request. Whatever is wrong with one is refused with the name of the field.

use std::io;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use sousa_api::{Code, IDEMPOTENCY_KEY, Refusal};
use sousa_model::{shorten, units};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::app::{Answer, App, Failure, blocking};

/// A client that sends nothing of its body for this long is given up.
const SILENCE: Duration = Duration::from_secs(60);

/// The last variable of the path.
pub struct Last<T = String>(pub T);

pub struct Query<T>(pub T);

/// JSON, whatever the request calls it. An empty body is an empty object.
pub struct Body<T>(pub T);

/// The `Idempotency-Key`.
pub struct Key(pub Option<String>);

pub async fn path_parts(parts: &mut Parts) -> Result<Vec<(String, String)>, Refusal> {
    let found = RawPathParams::from_request_parts(parts, &())
        .await
        .map_err(|_| Refusal::invalid("path", "the path is not UTF-8; percent-encode it as that"))?;
    Ok(found.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

pub fn parse<T: FromStr>(key: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|_| Refusal::invalid(key, format!("`{}` is no {key}; give its number", shorten(text))))
}

impl<S: Sync, T: FromStr> FromRequestParts<S> for Last<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Last<T>> {
        let (key, text) = path_parts(parts).await?.pop().unwrap_or_default();
        Ok(Last(parse(&key, &text)?))
    }
}

/// Two variables, where the path has a version after a name.
pub struct LastTwo(pub String, pub u32);

impl<S: Sync> FromRequestParts<S> for LastTwo {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<LastTwo> {
        let mut found = path_parts(parts).await?;
        let ((key, number), (_, name)) = (found.pop().unwrap_or_default(), found.pop().unwrap_or_default());
        Ok(LastTwo(name, parse(&key, &number)?))
    }
}

fn unreadable<E: std::fmt::Display>(whole: &str, error: &serde_path_to_error::Error<E>) -> Refusal {
    let (cause, path) = (
        error.inner().to_string(),
        error.path().iter().next().map(|_| error.path().to_string()).filter(|path| path != "?"),
    );
    let missing = cause.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
    let field = [path.as_deref(), missing].into_iter().flatten().collect::<Vec<_>>().join(".");
    let field = if field.is_empty() { whole.into() } else { shorten(&field) };
    Refusal::invalid(
        &field,
        format!(
            "`{field}` cannot be read: {}; /api/v1/openapi.json describes it",
            &cause[..cause.floor_char_boundary(400)]
        ),
    )
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Query<T>> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Query(
            serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
                .map_err(|error| unreadable("query", &error))?,
        ))
    }
}

impl<S: Sync> FromRequestParts<S> for Key {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Key> {
        Ok(Key(parts.headers.get(IDEMPOTENCY_KEY).filter(|key| !key.is_empty()).map(sousa_store::digest)))
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Answer<Body<T>> {
        json(request, app.service.settings.max_request, "limits.request").await.map(Body)
    }
}

pub async fn json<T: DeserializeOwned + Send + 'static>(
    request: Request,
    limit: usize,
    setting: &'static str,
) -> Answer<T> {
    let gather = |mut all: Vec<u8>, chunk: Bytes| async move {
        all.extend_from_slice(&chunk);
        Ok(all)
    };
    let bytes = chunks(request, limit, setting).try_fold(Vec::new(), gather).await.map_err(body_failure)?;
    let is_small = bytes.len() < 64 * 1024;
    let read = move || {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let mut reader =
            serde_json::Deserializer::from_slice(if bytes.trim_ascii().is_empty() { b"{}" } else { bytes });
        let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| unreadable("body", &error))?;
        reader
            .end()
            .map(|()| value)
            .map_err(|_| Refusal::invalid("body", "there is more after the JSON; send one object"))
    };
    Ok(if is_small { read() } else { blocking(read).await }?)
}

/// Fails with a [`Refusal`] inside as soon as the body is known to be past `limit`.
fn chunks(
    request: Request,
    limit: usize,
    setting: &'static str,
) -> impl Stream<Item = io::Result<Bytes>> + Send + Unpin {
    let announced =
        request.headers().get("content-length").and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
    Box::pin(futures_util::stream::try_unfold(
        (request.into_body().into_data_stream(), 0),
        move |(mut body, size): (_, usize)| async move {
            let fix = if setting.is_empty() { String::new() } else { format!(", or raise the setting {setting}") };
            let too_large = || {
                io::Error::other(
                    Code::TooLarge
                        .because(format!("the body is larger than {}; send less{fix}", units::size(limit as u64)))
                        .at("body"),
                )
            };
            if announced > limit {
                return Err(too_large());
            }
            match tokio::time::timeout(SILENCE, body.next()).await {
                Ok(None) => Ok(None),
                Ok(Some(Ok(chunk))) if size + chunk.len() > limit => Err(too_large()),
                Ok(Some(Ok(chunk))) => {
                    let size = size + chunk.len();
                    Ok(Some((chunk, (body, size))))
                }
                Ok(Some(Err(_))) | Err(_) => {
                    Err(io::Error::other(Refusal::invalid("body", "the body was cut short; send it again")))
                }
            }
        },
    ))
}

/// The body, for a thread that may block.
pub fn reader(request: Request, limit: usize, setting: &'static str) -> impl io::Read + Send {
    SyncIoBridge::new(StreamReader::new(chunks(request, limit, setting)))
}

pub fn body_failure(error: io::Error) -> Refusal {
    error.downcast().unwrap_or_else(|error: io::Error| {
        Code::Unavailable.because(format!("the body cannot be stored: {error}; free some space in SOUSA_HOME"))
    })
}
