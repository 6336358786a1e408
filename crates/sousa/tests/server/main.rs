//! A real server, used through the command line and the API. `make test-services` runs all of this on PostgreSQL too.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod alerts;
mod api;
mod apply;
mod backfill;
mod files;
mod operations;
mod schedules;
mod steering;
mod waits;
