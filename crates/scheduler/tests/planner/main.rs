//! The planner on a virtual clock, with a ledger that a crash rolls back.

mod clocks;
mod promises;
mod world;
