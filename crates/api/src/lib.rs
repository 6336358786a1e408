//! The documents of the HTTP API. The command line draws from the same ones when there is no server.
//! Their doc comments are the descriptions in the OpenAPI document.

mod admin;
mod backfills;
mod events;
mod refusal;
mod runs;
mod stamp;
mod workflows;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use admin::*;
pub use backfills::*;
pub use events::Event;
pub use refusal::{Code, Refusal};
pub use runs::*;
pub use stamp::Stamp;
pub use workflows::*;

pub const PREFIX: &str = "/api/v1";
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// A header with a percent-encoded remark on a log.
pub const NOTE: &str = "sousa-note";
pub const LARGEST_PAGE: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
}
