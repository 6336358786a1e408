//! Takes launches and has them run by supervisors: detached processes of this same program, which outlive whoever
//! gave them an attempt and leave its end on disk.

mod message;
mod pool;
mod supervisor;

pub use message::{Assignment, Urgency};
pub use pool::{Worker, boot_id};
pub use supervisor::{is_supervised, supervise};

/// The hidden argument that makes this program a supervisor.
pub const SUPERVISE: &str = "--supervise";
