//! Puts parameters into a shell script.
//!
//! A value never enters the script's text. It is set as a shell variable, and the script is rewritten only so
//! far that the variable also expands where the shell would not expand it. A mistake in reading the script's
//! quoting can therefore misplace a value, but cannot run it.

mod heredoc;
mod lexer;
mod variables;

use sousa_model::Variable;

use crate::{Result, Scope};
use variables::Variables;

#[derive(Debug)]
pub struct Rendered {
    pub text: String,
    pub variables: Vec<Variable>,
}

/// `env` has the environment variables that parameters have gone into, which the script may read too.
pub fn render(script: &str, env: &[Variable], scope: &Scope) -> Result<Rendered> {
    let script = scope.paste_code(script)?;
    let mut variables = Variables::new(scope);
    let text = lexer::rewrite(&script, lexer::Place::code(None), &mut variables, 0)?;
    Ok(Rendered { text, variables: variables.finish(env)? })
}
