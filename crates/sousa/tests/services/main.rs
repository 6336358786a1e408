//! Tests that need root or programs that `make test-services` installs.

#[path = "../support/mod.rs"]
mod support;

mod disks;
mod fuzz;
mod mail;
mod postgres;
mod sql;
mod tenants;
mod tools;
