use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use console::style;
use reqwest::Method;
use sousa_api::{Applied, Change, Changed, Content};
use sousa_model::counted;

use crate::arguments::Format;
use crate::client::Client;
use crate::gather::Gathered;
use crate::setup::Setup;
use crate::{files, text};

pub fn apply(
    setup: &Setup,
    client: &Client,
    paths: &[PathBuf],
    dry_run: bool,
    prune: bool,
    format: Format,
) -> Result<()> {
    ensure!(
        !prune || paths.iter().any(|path| path.is_dir()),
        "--prune would remove all but this file's workflow; name the folder that has all of them"
    );
    let mut gathered = Gathered::workflows(paths, true, &setup.settings)?;
    (gathered.apply.dry_run, gathered.apply.prune) = (dry_run, prune);
    client.announce(Some(client.project()));
    let applied = send(client, &gathered)?;
    if format.json { Ok(text::print_json(&applied)?) } else { print(&applied) }
}

/// Uploads only the contents that the server lacks.
pub fn send(client: &Client, gathered: &Gathered) -> Result<Applied> {
    let ask = || {
        client
            .call::<Applied>(Method::POST, &client.in_project("/apply"), &gathered.apply)
            .map_err(|error| gathered.located(error))
    };
    let mut applied = ask()?;
    if !applied.applied && !gathered.apply.dry_run {
        for (digest, path) in
            applied.missing_contents.iter().filter_map(|digest| gathered.contents.get_key_value(digest))
        {
            let upload = || {
                client.json::<Content>(
                    client.request(Method::POST, &client.in_project("/contents")).body(File::open(path)?),
                )
            };
            let stored = upload().with_context(|| format!("cannot upload {}", files::shown(path)))?;
            ensure!(stored.digest == *digest, "{} changed while it was read; apply again", files::shown(path));
        }
        applied = ask()?;
        ensure!(applied.applied, "the server has lost what was uploaded; apply again");
    }
    gathered.locate(&mut applied.warnings);
    Ok(applied)
}

pub fn print(applied: &Applied) -> Result<()> {
    files::print_problems(&applied.warnings);
    let mut out = BufWriter::new(io::stdout().lock());
    let all = || {
        applied.files.iter().map(|file| ("file ", file)).chain(applied.workflows.iter().map(|workflow| ("", workflow)))
    };
    for (kind, Changed { name, change, version, diff }) in
        all().filter(|(_, changed)| changed.change != Change::Unchanged)
    {
        let why = if *change == Change::Updated && kind.is_empty() && diff.is_none() {
            ", for its files or sub-workflows"
        } else {
            ""
        };
        writeln!(
            out,
            "{change} {kind}{}{}",
            style(name).bold(),
            version.map_or(String::new(), |version| format!(" (version {version}{why})"))
        )?;
        for line in diff.iter().flat_map(|diff| diff.lines()) {
            writeln!(
                out,
                "  {}",
                match line.chars().next() {
                    Some('+') => style(line).green(),
                    Some('-') => style(line).red(),
                    _ => style(line).dim(),
                }
            )?;
        }
    }
    let (changes, same) = (
        all().filter(|(_, changed)| changed.change != Change::Unchanged).count(),
        all().filter(|(_, changed)| changed.change == Change::Unchanged).count(),
    );
    let same = if same == 0 { String::new() } else { format!("; {} unchanged", counted(same, "workflow")) };
    match changes {
        0 => writeln!(out, "Nothing has changed{same}"),
        _ if applied.applied => writeln!(out, "{}{same}", counted(changes, "change")),
        _ => writeln!(out, "{} to make{same}. This was a dry run.", counted(changes, "change")),
    }?;
    out.flush()?;
    applied.notes.iter().for_each(|note| text::warn(note));
    Ok(())
}
