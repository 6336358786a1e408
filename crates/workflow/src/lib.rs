//! The workflow file: how it is read and checked, and what each of its tasks launches.

mod compile;
mod condition;
mod context;
mod data;
mod definition;
mod fields;
mod file;
mod for_each;
mod graph;
mod problem;
mod secrets;
mod tasks;
mod trial;
mod workflow;
mod yaml;

pub use condition::{Condition, Upstream};
pub use context::Context;
pub use definition::{Definition, Files, Given, Loaded, declared_name, read_params};
pub use file::{OnFailure, Priority, Timeout, schema};
pub use for_each::{ForEach, Item};
pub use problem::{Problem, Severity};
pub use tasks::{Kind, Need};
pub use workflow::{Task, Workflow};
