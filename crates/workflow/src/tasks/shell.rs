use schemars::JsonSchema;
use serde::Deserialize;
use sousa_model::{Language, Script};
use sousa_params::{Result, Scope};

use crate::Context;
use crate::fields::Text;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    script: Text,
    /// bash (the default), sh, dash, ash, ksh or zsh, or a path to one of them.
    interpreter: Option<Interpreter>,
    /// With false, a failed line or an unset variable does not end the script.
    strict: Option<bool>,
}

/// Only these read quotes as the renderer expects, which is what keeps a value text.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
struct Interpreter(String);

const WITH_PIPEFAIL: [&str; 3] = ["bash", "ksh", "zsh"];
const POSIX: [&str; 3] = ["sh", "dash", "ash"];

fn is_one_of(path: &str, shells: [&str; 3]) -> bool {
    path.rsplit('/').next().is_some_and(|name| shells.contains(&name))
}

impl TryFrom<String> for Interpreter {
    type Error = String;

    fn try_from(path: String) -> std::result::Result<Interpreter, String> {
        if is_one_of(&path, WITH_PIPEFAIL) || is_one_of(&path, POSIX) {
            return Ok(Interpreter(path));
        }
        Err(format!(
            "`{path}` is not a shell that sousa knows; use bash, sh, dash, ash, ksh or zsh, or call it from the script"
        ))
    }
}

impl From<Text> for Shell {
    fn from(script: Text) -> Shell {
        Shell { script, ..Shell::default() }
    }
}

impl Shell {
    pub(super) fn script(&self, context: &Context, scope: &Scope) -> Result<Script> {
        let interpreter = self.interpreter.as_ref().map_or("bash", |interpreter| &interpreter.0);
        let options: &[&str] = match self.strict {
            Some(false) => &[],
            _ if is_one_of(interpreter, POSIX) => &["-eu"],
            _ => &["-euo", "pipefail"],
        };
        let command = [interpreter].iter().chain(options).map(|word| word.to_string()).collect();
        // YAML drops the carriage returns of a file saved on Windows, but a JSON string keeps them.
        let rendered = sousa_params::shell::render(&self.script.0.replace("\r\n", "\n"), scope)?;
        Ok(Script {
            variables: rendered.variables,
            ..super::script(Language::Shell, command, rendered.text, context, scope)?
        })
    }
}
