use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use sousa_model::{Problem, Severity, counted};
use sousa_workflow::Loaded;

use crate::arguments::Params;
use crate::setup::Setup;
use crate::{BAD_INPUT, Exit, files, text};

pub fn check(setup: &Setup, paths: &[PathBuf], params: &Params, json: bool) -> Result<()> {
    let params = setup.params(params)?;
    let mut all: Vec<Problem> = Vec::new();
    for path in paths {
        let Loaded { definition, mut problems } =
            files::load(path, &params, false, &setup.settings).unwrap_or_else(|error| {
                // One unreadable file must not hide the mistakes in the others.
                Loaded {
                    definition: None,
                    problems: vec![Problem::of_file(&path.to_string_lossy(), &error.to_string())],
                }
            });
        let count = |severity| problems.iter().filter(|problem| problem.severity == severity).count();
        let verdict = match (definition, count(Severity::Warning)) {
            (Some(definition), 0) => format!("ok, {}", counted(definition.workflows[0].tasks.len(), "task")),
            (Some(_), warnings) => format!("ok, with {}", counted(warnings, "warning")),
            (None, _) => counted(count(Severity::Error), "error"),
        };
        // A sub-workflow may be named here too.
        problems.retain(|problem| !all.contains(problem));
        if !json {
            files::print_problems(&problems);
            // The exit code matters even if no one reads this.
            let _ = writeln!(io::stdout(), "{}: {verdict}", path.display());
        }
        all.extend(problems);
    }
    let printed = if json { text::print_json(&all) } else { Ok(()) };
    if all.iter().any(Problem::is_error) {
        bail!(Exit(BAD_INPUT));
    }
    Ok(printed?)
}
