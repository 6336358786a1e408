//! YAML, and so JSON, with the position of every node.
//!
//! Reading goes through a tree of our own, rather than straight into serde, for two reasons: a file's every mistake
//! is reported and not just its first, and a value keeps its characters (`007`, `1.10` and `no` are text).

mod decode;
mod tree;

pub use decode::decode;
pub use tree::{Node, Value, parse};
