use schemars::JsonSchema;
use serde::Deserialize;
use sousa_model::{Language, Script};
use sousa_params::{Result, Scope};

use crate::Context;
use crate::fields::Text;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Python {
    script: Text,
    /// The program that runs it, such as a virtual environment's; python3 by default.
    interpreter: Option<String>,
}

impl From<Text> for Python {
    fn from(script: Text) -> Python {
        Python { script, interpreter: None }
    }
}

impl Python {
    pub(super) fn script(&self, context: &Context, scope: &Scope) -> Result<Script> {
        // Unbuffered, so that the log can be followed and is whole if the task is killed.
        let command = vec![scope.expand(self.interpreter.as_deref().unwrap_or("python3"))?, "-u".into()];
        let text = sousa_params::python::render(&self.script.0, scope)?;
        super::script(Language::Python, command, text, context, scope)
    }
}
