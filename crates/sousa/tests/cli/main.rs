//! The real binary, run as a user runs it, on real processes.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod branches;
mod durability;
mod graph;
mod http;
mod inspect;
mod loops;
mod manual;
mod params;
mod processes;
mod remedies;
mod resume;
mod secrets;
mod sql;
mod sub_workflows;
