//! Parameters (`${name}`) and time expressions (`$[yyyyMMdd-1]`), and how their values enter a script as text.

mod built_in;
mod error;
pub mod moment;
pub mod python;
mod reference;
mod scope;
pub mod shell;
mod time;

pub use built_in::TimeParams;
pub use error::{Error, ErrorKind, Result};
pub use reference::{Piece, split_at_reference};
pub use scope::{Layer, Origin, Scope};
