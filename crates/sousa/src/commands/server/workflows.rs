//! `workflows`, `export`, `remove` and `schedule`.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use sousa_api::{ProjectInfo, VersionText, WorkflowSummary};
use sousa_model::counted;

use super::listing::Listing;
use crate::arguments::{Format, Switch};
use crate::client::Client;
use crate::text;

pub fn list(client: &Client, workflow: Option<String>, format: Format) -> Result<()> {
    match workflow {
        Some(name) => Listing::new(client.of_workflow(&name, "/versions"), &["version", "author", "created"]),
        None => Listing::new(client.in_project("/workflows"), &["name", "version", "cron", "zone", "why:"]),
    }
    .print(client, format)
}

pub fn remove(client: &Client, workflow: &str) -> Result<()> {
    client.announce(Some(client.project()));
    super::apply::print(&client.call(Method::DELETE, &client.of_workflow(workflow, ""), &())?)
}

/// With no workflows, of the whole project.
pub fn switch(client: &Client, switch: Switch, workflows: &[String]) -> Result<()> {
    client.announce(Some(client.project()));
    let body = sousa_api::Switch { on: switch == Switch::On };
    if workflows.is_empty() {
        let project: ProjectInfo = client.call(Method::PUT, &client.in_project("/schedules"), &body)?;
        writeln!(
            io::stdout(),
            "The schedules of project {} are {}",
            project.name,
            if body.on { "released" } else { "held off" }
        )?;
    }
    for name in workflows {
        let workflow: WorkflowSummary = client.call(Method::PUT, &client.of_workflow(name, "/schedule"), &body)?;
        writeln!(io::stdout(), "{name} {}", workflow.why)?;
    }
    Ok(())
}

pub fn export(client: &Client, workflow: Option<String>, version: Option<u32>, out: Option<PathBuf>) -> Result<()> {
    let text_of = |name: &str, version: u32| {
        client.get::<VersionText>(&client.of_workflow(name, &format!("/versions/{version}")), &())
    };
    let workflows: Vec<WorkflowSummary> = match (&workflow, version, &out) {
        // This way also gives one that was removed.
        (Some(name), Some(version), None) => {
            return Ok(io::stdout().write_all(text_of(name, version)?.text.as_bytes())?);
        }
        (Some(name), ..) => vec![client.get(&client.of_workflow(name, ""), &())?],
        (None, ..) => client.list(&client.in_project("/workflows"), &(), usize::MAX)?,
    };
    let Some(out) = out else {
        return Ok(io::stdout().write_all(text_of(&workflows[0].name, workflows[0].version)?.text.as_bytes())?);
    };
    ensure!(
        fs::read_dir(&out).map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty; name a new folder",
        out.display()
    );
    let texts = workflows
        .iter()
        .map(|workflow| text_of(&workflow.name, version.unwrap_or(workflow.version)))
        .collect::<Result<Vec<_>>>()?;
    // Deep enough for `../` files to stay inside.
    let rise = |workflow: &WorkflowSummary, name: &str| {
        name.split('/').take_while(|part| *part == "..").count().saturating_sub(workflow.path.matches('/').count())
    };
    let depth = workflows
        .iter()
        .zip(&texts)
        .flat_map(|(workflow, text)| text.files.iter().map(|file| rise(workflow, &file.name)))
        .max()
        .unwrap_or(0);
    let top = PathBuf::from("workflows/".repeat(depth));
    let mut written = HashSet::new();
    for (workflow, VersionText { text, files, .. }) in workflows.iter().zip(texts) {
        let places = |top: &Path| {
            let own = inside(top, &workflow.path)?;
            let files = files
                .iter()
                .map(|file| Ok((inside(own.parent().unwrap_or(top), &file.name)?, Some(file))))
                .collect::<Result<Vec<_>>>()?;
            anyhow::Ok([(own, None)].into_iter().chain(files).collect::<Vec<_>>())
        };
        // Workflows that were applied from different folders may have had the same paths there.
        let clashes = places(&top)?.iter().any(|(path, file)| {
            out.join(path).exists()
                && !written.contains(&(path.clone(), file.map(|file| file.digest.clone()).unwrap_or_default()))
                || file.is_none() && out.join(path).exists()
        });
        for (path, file) in places(&if clashes { Path::new(&workflow.id.to_string()).join(&top) } else { top.clone() })?
        {
            let to = out.join(&path);
            let write = || {
                fs::create_dir_all(to.parent().unwrap_or(&out))?;
                let Some(file) = file else { return Ok(fs::write(&to, &text)?) };
                client
                    .send(client.request(Method::GET, &client.in_project(&format!("/contents/{}", file.digest))))?
                    .copy_to(&mut fs::File::create(&to)?)?;
                anyhow::Ok(fs::set_permissions(
                    &to,
                    Permissions::from_mode(if file.executable { 0o755 } else { 0o644 }),
                )?)
            };
            write().with_context(|| format!("cannot write {}", to.display()))?;
            written.insert((path, file.map(|file| file.digest.clone()).unwrap_or_default()));
        }
    }
    text::say(&format!("Wrote {} into {}", counted(workflows.len(), "workflow"), out.display()));
    Ok(())
}

/// A path from `folder`, which a server must not be able to lead out of where both start.
fn inside(folder: &Path, path: &str) -> Result<PathBuf> {
    let mut whole = folder.to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::Normal(name) => whole.push(name),
            Component::CurDir => {}
            other => ensure!(
                other == Component::ParentDir && whole.pop(),
                "the server names the path {path}, which lies outside the folder"
            ),
        }
    }
    Ok(whole)
}
