use schemars::JsonSchema;
use serde::Deserialize;
use sousa_model::{EnvPart, Language, Script, Variable};
use sousa_params::shell::{self, Rendered};
use sousa_params::{Origin, Result, Scope};

use crate::Context;
use crate::fields::Text;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    script: Text,
    /// bash (the default), sh, dash or ash, or a path to one of them.
    interpreter: Option<Interpreter>,
    /// With false, a failed line or an unset variable does not end the script.
    strict: Option<bool>,
}

/// Only shells that read quotes and arithmetic as the renderer expects, which is what keeps a value text.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
struct Interpreter(String);

fn program_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl TryFrom<String> for Interpreter {
    type Error = String;

    fn try_from(path: String) -> std::result::Result<Interpreter, String> {
        if ["bash", "sh", "dash", "ash"].contains(&program_name(&path)) {
            return Ok(Interpreter(path));
        }
        Err(format!(
            "sousa cannot pass values safely to `{path}`; use bash, sh, dash or ash, and call it from the script"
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
            _ if program_name(interpreter) == "bash" => &["-euo", "pipefail"],
            _ => &["-eu"],
        };
        let command = [interpreter].iter().chain(options).map(|word| word.to_string()).collect();
        let script = super::script(Language::Shell, command, String::new(), context, scope)?;
        let text = |part: &EnvPart| if let EnvPart::Text(text) = part { text.clone() } else { String::new() };
        let env: Vec<_> = script
            .env
            .iter()
            .map(|(name, parts)| Variable { name: name.clone(), value: parts.iter().map(text).collect() })
            .collect();
        // YAML drops the carriage returns of a file saved on Windows, but a JSON string keeps them.
        let Rendered { text, mut variables } = shell::render(&self.script.0.replace("\r\n", "\n"), &env, scope)?;
        // In its own script, a task's `env` is closer than a parameter of the same name, unless the run sets that.
        variables.retain(|variable| {
            env.iter().all(|own| own.name != variable.name) || scope.origin(&variable.name) <= Some(Origin::Run)
        });
        Ok(Script { text, variables, ..script })
    }
}
