//! What can be told of a file without checking it: enough to gather a folder of workflows.

use std::collections::BTreeSet;
use std::path::Path;

use sousa_model::Settings;

use crate::definition::source;
use crate::fields::Relative;
use crate::problem::Problems;
use crate::yaml;

#[derive(Debug, Default)]
pub struct Outline {
    pub name: String,
    /// False for YAML of another kind. A file that cannot be read, or has `task:` for `tasks:`, counts as one.
    pub is_workflow: bool,
    /// What its `workflow` tasks refer to.
    pub calls: BTreeSet<String>,
    /// What its tasks have under `files`.
    pub files: BTreeSet<String>,
}

impl Outline {
    pub fn of(path: &str, text: &str, settings: &Settings) -> Outline {
        let (source, stem) =
            (source(path, text), Path::new(path).file_stem().unwrap_or_default().to_string_lossy().into_owned());
        let mut outline = Outline { name: stem, is_workflow: true, ..Outline::default() };
        let Some(root) = yaml::parse(&mut Problems::new(path, &source.text), settings.max_workflow_size) else {
            return outline;
        };
        let is_telling = |key: &str| ["tasks", "task", "schedule"].iter().any(|known| known.eq_ignore_ascii_case(key));
        outline.is_workflow = root.is_null() || root.entries().iter().any(|(key, _)| is_telling(key.text()));
        if let Some(name) = root.get("name").filter(|name| !name.is_null()) {
            outline.name = name.text().to_owned();
        }
        for (_, task) in root.get("tasks").iter().flat_map(|tasks| tasks.entries()) {
            outline.calls.extend(task.get("workflow").map(|call| call.text().to_owned()));
            let names = task.get("files").into_iter().flat_map(|files| files.items());
            outline
                .files
                .extend(names.filter_map(|name| Relative::try_from(name.text().to_owned()).ok()).map(|name| name.0));
        }
        outline
    }
}

/// Where a name under a workflow's `files` is kept in its project: from a folder that is named after the workflow.
pub fn stored_path(workflow: &str, name: &str) -> String {
    let folder = workflow.replace(['/', '\\'], "_");
    let mut parts = vec![&*folder];
    for part in name.split('/').filter(|part| *part != ".") {
        if part == ".." {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    parts.join("/")
}
