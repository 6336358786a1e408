//! Takes launches and has them run by supervisors: detached processes of this same program, which outlive whoever
//! gave them an attempt and leave its end on disk.

mod account;
mod handles;
mod message;
mod pool;
mod spawn;
mod supervisor;

pub use account::check_account;
pub use message::{Assignment, Urgency};
pub use pool::{Worker, boot_id};
pub use supervisor::{is_supervised, supervise};

/// The hidden argument that makes this program a supervisor. A tenant's account may follow it.
pub const SUPERVISE: &str = "--supervise";
