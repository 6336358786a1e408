//! The workflow file: how it is read and checked, and what each of its tasks launches.

mod alerts;
mod compile;
mod condition;
mod context;
mod data;
mod definition;
mod fields;
mod file;
mod for_each;
mod graph;
mod outline;
mod problem;
mod schedule;
mod secrets;
mod site;
mod tasks;
mod trial;
mod workflow;
mod yaml;

pub use alerts::{Alerts, Occasion};
pub use condition::{Condition, Upstream};
pub use context::{Context, WORKING_DAYS};
pub use definition::{Definition, Files, Given, Loaded, Named, read_params};
pub use fields::check_variable_name;
pub use file::{OnFailure, Priority, Timeout, schema};
pub use for_each::{ForEach, Item};
pub use graph::{show_cycle, sort};
pub use outline::{Outline, stored_path};
pub use schedule::{Deadline, Missed, Overlap, Schedule, Timetable};
pub use site::Site;
use sousa_model::{Problem, Severity};
pub use tasks::{Kind, Need, Wait, WaitFor, Wanted};
pub use workflow::{Needs, Task, Workflow};
