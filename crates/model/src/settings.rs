//! Every setting, declared once. Parsing, `sousa config` and the manual's table come from here.

use std::time::Duration;

use crate::{nearest, units};

/// What is known about a setting apart from its value.
pub struct Declaration {
    pub key: &'static str,
    pub default: &'static str,
    pub description: &'static str,
}

impl Declaration {
    /// The environment variable that sets it.
    pub fn variable(&self) -> String {
        format!("SOUSA_{}", self.key.replace('.', "_").to_uppercase())
    }
}

macro_rules! settings {
    ($(#[doc = $doc:literal] $field:ident: $type:ty = $key:literal, $default:literal, $parse:path;)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct Settings {
            $(#[doc = $doc] pub $field: $type,)*
        }

        pub const DECLARATIONS: &[Declaration] =
            &[$(Declaration { key: $key, default: $default, description: $doc.trim_ascii() }),*];

        impl Default for Settings {
            fn default() -> Settings {
                Settings { $($field: $parse($default).expect("a default is valid"),)* }
            }
        }

        impl Settings {
            /// Sets one value from its text. The error says what to write instead.
            pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
                match key {
                    $($key => self.$field = $parse(text)?,)*
                    _ => return Err(unknown(key)),
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// How many tasks of one `sousa run` execute at once.
    slots: usize = "slots", "8", count;
    /// How long a task that is being stopped has between SIGTERM and SIGKILL.
    stop_grace: Duration = "stop_grace", "5s", units::parse_duration;
    /// The most tasks in a workflow, counting its sub-workflows, and the most items in a `for_each`.
    max_tasks: usize = "limits.tasks", "100000", count;
    /// The largest workflow, with YAML aliases and parameters counted at their expanded size.
    max_workflow_size: usize = "limits.workflow_size", "64MiB", size;
    /// How deep sub-workflows may nest.
    max_nesting: usize = "limits.nesting", "32", count;
    /// The most that the outputs of one task may total.
    max_outputs: usize = "limits.outputs", "1MiB", size;
}

impl Settings {
    /// Why outputs of this many bytes are refused, if they are.
    pub fn check_outputs(&self, bytes: usize) -> Result<(), String> {
        if bytes <= self.max_outputs {
            return Ok(());
        }
        Err(format!(
            "has outputs of more than {}; pass a file's path instead, or raise the setting limits.outputs",
            units::size(self.max_outputs as u64)
        ))
    }
}

fn count(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| format!("`{text}` is not a whole number above 0"))
}

fn size(text: &str) -> Result<usize, String> {
    units::parse_size(text).map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX))
}

fn unknown(key: &str) -> String {
    match nearest(key, DECLARATIONS.iter().map(|declaration| declaration.key)) {
        Some(known) => format!("there is no setting `{key}`; did you mean `{known}`?"),
        None => format!("there is no setting `{key}`; `sousa config` lists them"),
    }
}
