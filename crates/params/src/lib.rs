//! Parameters (`${name}`), time expressions (`$[yyyyMMdd-1]`) and how their values enter a script or SQL as text;
//! cron; and periods.

mod built_in;
mod cron;
mod error;
pub mod moment;
mod period;
pub mod python;
mod reference;
mod scope;
mod secrets;
pub mod shell;
pub mod sql;
mod time;

pub use built_in::TimeParams;
pub use cron::Cron;
pub use error::{Error, ErrorKind, Result};
pub use period::Period;
pub use reference::{Piece, split_at_reference};
pub use scope::{Layer, Origin, Scope};
pub use secrets::{SHORTEST_SECRET, Secrets, no_datasource};
