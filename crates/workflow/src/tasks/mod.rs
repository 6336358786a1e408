//! The task types. Each has a module with its keys and its launch.

mod http;
mod python;
mod shell;
mod sql;
mod wait_for;

use sousa_model::{EnvPart, Language, Script, Work};
use sousa_params::{Error, ErrorKind, Piece, Result, Scope};

use crate::Context;
use crate::file::TaskFile;
pub use http::{Http, markup, percent_encoded};
pub use python::Python;
pub use shell::Shell;
pub use sql::Sql;
pub use wait_for::{Need, Wait, WaitFor, Wanted};

/// The keys that give a task its type.
pub const KEYS: [&str; 6] = ["shell", "python", "http", "sql", "workflow", "wait_for"];

#[derive(Debug)]
pub enum Kind {
    Shell(Shell),
    Python(Python),
    Http(Box<Http>),
    Sql(Box<Sql>),
    /// A sub-workflow, by the file or name that was written.
    Workflow(String),
    WaitFor(Box<Wait>),
}

impl Kind {
    pub(crate) fn take_all(file: &mut TaskFile) -> Vec<Kind> {
        let kinds = [
            file.shell.take().map(|shell| Kind::Shell(shell.0)),
            file.python.take().map(|python| Kind::Python(python.0)),
            file.http.take().map(|http| Kind::Http(Box::new(http.0))),
            file.sql.take().map(Kind::Sql),
            file.wait_for.take().map(|wait| Kind::WaitFor(Box::new(wait.0))),
            file.workflow.take().map(|reference| Kind::Workflow(reference.0)),
        ];
        kinds.into_iter().flatten().collect()
    }

    pub fn key(&self) -> &'static str {
        match self {
            Kind::Shell(_) => "shell",
            Kind::Python(_) => "python",
            Kind::Http(_) => "http",
            Kind::Sql(_) => "sql",
            Kind::Workflow(_) => "workflow",
            Kind::WaitFor(_) => "wait_for",
        }
    }

    /// Whether a worker executes it. The scheduler sees to the others itself.
    pub fn takes_slot(&self) -> bool {
        !matches!(self, Kind::Workflow(_) | Kind::WaitFor(_))
    }

    pub fn wait(&self) -> Option<&Wait> {
        if let Kind::WaitFor(wait) = self { Some(wait) } else { None }
    }

    pub(crate) fn datasource(&self) -> Option<&str> {
        if let Kind::Sql(sql) = self { sql.named() } else { None }
    }

    pub(crate) fn work(&self, context: &Context, scope: &Scope) -> Result<Option<Work>> {
        let marked = |script: Script| Work::Script(Script { quoted_markers: scope.take_markers(), ..script });
        Ok(Some(match self {
            Kind::Shell(shell) => marked(shell.script(context, scope)?),
            Kind::Python(python) => marked(python.script(context, scope)?),
            Kind::Http(http) => Work::Http(http.request(&context.task.name, scope)?),
            Kind::Sql(sql) => Work::Sql(sql.session(context, scope)?),
            Kind::Workflow(_) | Kind::WaitFor(_) => return Ok(None),
        }))
    }
}

/// What the script types share: the task's folder and `env`.
fn script(language: Language, command: Vec<String>, text: String, context: &Context, scope: &Scope) -> Result<Script> {
    let environment = context
        .site
        .zip(context.task.needs.environment.as_deref())
        .map(|(site, name)| site.environment(name))
        .transpose()?;
    let named = environment.iter().flat_map(|environment| &environment.variables);
    let mut env: Vec<(String, Vec<EnvPart>)> = Vec::new();
    for (name, written) in
        named.chain(context.workflow.env.iter().chain(&context.task.env).map(|(name, value)| (name, value)))
    {
        // `PATH: /opt/bin:${PATH}` adds to what a weaker layer has made of it.
        let weaker = env.iter().position(|(known, _)| known == name).map(|at| env.remove(at).1);
        let fill = |part: EnvPart| match (&part, &weaker) {
            (EnvPart::Inherited(other), Some(weaker)) if other == name => weaker.clone(),
            _ => vec![part],
        };
        env.push((name.clone(), env_value(written, scope)?.into_iter().flat_map(fill).collect()));
    }
    let setup = environment.and_then(|environment| environment.setup.clone());
    Ok(Script {
        language,
        command,
        text,
        variables: Vec::new(),
        env,
        folder: context.folder(),
        setup,
        quoted_markers: Vec::new(),
    })
}

fn env_value(written: &str, scope: &Scope) -> Result<Vec<EnvPart>> {
    let part = |piece: Piece| match piece {
        Piece::Unknown { name, .. } if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
            Ok(EnvPart::Inherited(name.into_owned()))
        }
        Piece::Unknown { name, written } => scope.missing(&name).map(|()| EnvPart::Text(written.to_owned())),
        _ if piece.as_str().contains('\0') => Err(Error::new(
            ErrorKind::Refused,
            written,
            "a value under `env` holds a NUL character",
            "pass it in a file",
        )),
        _ => Ok(EnvPart::Text(piece.as_str().to_owned())),
    };
    scope.pieces(written)?.into_iter().map(part).collect()
}
