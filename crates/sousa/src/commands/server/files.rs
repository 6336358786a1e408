//! `sousa file`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use sousa_api::{Applied, FileInfo, UploadQuery, VersionQuery};

use super::apply;
use super::listing::Listing;
use crate::arguments::FileCommand;
use crate::client::{Client, segment};
use crate::gather::Gathered;
use crate::setup::variable;

pub fn dispatch(client: &Client, command: FileCommand) -> Result<()> {
    if matches!(command, FileCommand::Put { .. } | FileCommand::Edit { .. } | FileCommand::Remove { .. }) {
        client.announce(Some(client.project()));
    }
    match command {
        FileCommand::List { folder, format } => {
            let mut listing =
                Listing::new(client.in_project("/files"), &["path", "version", "size", "author", "created", "used_by"]);
            listing.query.extend(folder.map(|folder| ("folder", folder)));
            listing.print(client, format)
        }
        FileCommand::Versions { path, format } => {
            Listing::new(route(client, &path) + "/versions", &["version", "size", "author", "created"])
                .print(client, format)
        }
        FileCommand::Get { path, version } => download(client, &path, version, &mut io::stdout().lock()),
        FileCommand::Put { local, path } => {
            let name = local
                .canonicalize()
                .ok()
                .and(std::path::absolute(&local)?.file_name())
                .and_then(|name| name.to_str())
                .map(String::from);
            let name =
                name.with_context(|| format!("there is no file or folder {}; check the path", local.display()))?;
            let path = match path {
                Some(folder) if folder.ends_with('/') && !local.is_dir() => folder + &name,
                path => path.unwrap_or(name),
            };
            let mut gathered = Gathered::default();
            gathered.add(&local, path.trim_matches('/'))?;
            apply::print(&apply::send(client, &gathered)?)
        }
        FileCommand::Edit { path } => edit(client, &path),
        FileCommand::Remove { path } => apply::print(&client.call(Method::DELETE, &route(client, &path), &())?),
    }
}

fn route(client: &Client, path: &str) -> String {
    client.in_project(&format!("/files/{}", segment(path)))
}

fn download(client: &Client, path: &str, version: Option<u32>, out: &mut impl Write) -> Result<()> {
    io::copy(
        &mut client.send(client.request(Method::GET, &route(client, path)).query(&VersionQuery { version }))?,
        out,
    )?;
    Ok(out.flush()?)
}

fn edit(client: &Client, path: &str) -> Result<()> {
    let editor = variable("VISUAL")
        .or(variable("EDITOR"))
        .context("no editor is named; set EDITOR, or use `sousa file get` and `sousa file put`")?;
    let version =
        client.list::<FileInfo>(&(route(client, path) + "/versions"), &(), 1)?.first().map(|file| file.version);
    let folder = tempfile::tempdir()?;
    let local = folder.path().join(Path::new(path).file_name().unwrap_or_default());
    download(client, path, None, &mut File::create(&local)?)?;
    let status =
        std::process::Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(&local).status()?;
    ensure!(status.success(), "the editor ended with {status}, so nothing was changed");
    let put = client
        .request(Method::PUT, &route(client, path))
        .query(&UploadQuery { executable: None, base_version: version })
        .body(File::open(&local)?);
    apply::print(&client.json::<Applied>(put).with_context(|| {
        let _ = folder.keep();
        format!("your text is kept in {}", local.display())
    })?)
}
