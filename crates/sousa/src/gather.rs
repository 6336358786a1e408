//! Collects workflow files from disk, with the sub-workflows and files that they name, for `apply` and `rehearse`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};
use sousa_api::{Apply, FileContent, Refusal, WorkflowText};
use sousa_model::Settings;
use sousa_workflow::{Files, Outline, stored_path};
use walkdir::WalkDir;

use crate::files::{self, Disk};
use crate::text;

#[derive(Default)]
pub struct Gathered {
    pub apply: Apply,
    /// A file with each digest.
    pub contents: HashMap<String, PathBuf>,
    digests: HashMap<PathBuf, String>,
    /// The folder that the workflows' paths start from.
    root: PathBuf,
}

impl Gathered {
    pub fn workflows(paths: &[PathBuf], with_files: bool, settings: &Settings) -> Result<Gathered> {
        let read = |path: &Path| {
            files::read_text(path, settings.max_workflow_size)
                .map(|text| (Outline::of(&path.to_string_lossy(), &text, settings), text))
        };
        let (mut found, mut asked, mut tops) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for path in paths {
            let whole = if path.is_dir() {
                path.canonicalize()?
            } else {
                files::locate(path).map_err(|error| anyhow!(error))?.into()
            };
            let inside = if path.is_dir() {
                walk(&whole)?
            } else {
                asked.insert(whole.clone());
                vec![whole.clone()]
            };
            tops.push(if path.is_dir() { whole } else { folder_of(&whole).into() });
            found.extend(inside.into_iter().filter(|file| asked.contains(file) || files::is_workflow_file(file)).map(
                |file| {
                    let outline = read(&file);
                    (file, outline)
                },
            ));
        }
        // What a workflow names under `files` is data, however it looks.
        let outlines = found.iter().filter_map(|(path, read)| Some((path, &read.as_ref().ok()?.0)));
        let data: BTreeSet<PathBuf> = outlines
            .flat_map(|(path, outline)| outline.files.iter().filter(|name| *name != ".").map(|name| beside(path, name)))
            .collect();
        let mut workflows = BTreeMap::new();
        for (path, read) in found.into_iter().filter(|(path, _)| {
            asked.contains(path)
                || !path.ancestors().any(|place| data.contains(place) && !tops.iter().any(|top| top.starts_with(place)))
        }) {
            match read.map_err(|error| anyhow!(error))? {
                (outline, _) if !outline.is_workflow && !asked.contains(&path) => {
                    text::say(&format!("note: {} has no `tasks`, and is left out", files::shown(&path)))
                }
                workflow => _ = workflows.insert(path, workflow),
            }
        }
        ensure!(
            !workflows.is_empty(),
            "there is no workflow file in {}; they end with .yaml, .yml or .json",
            paths[0].display()
        );

        let mut links: HashMap<PathBuf, BTreeMap<String, String>> = HashMap::new();
        let mut beside_by_name: HashMap<(PathBuf, String), PathBuf> = workflows
            .iter()
            .map(|(path, (outline, _))| ((folder_of(path).into(), outline.name.clone()), path.clone()))
            .collect();
        let mut open: Vec<PathBuf> = workflows.keys().cloned().collect();
        while let Some(path) = open.pop() {
            for call in workflows[&path].0.calls.clone() {
                // One that is not here may be on the server.
                let key = (folder_of(&path).to_owned(), call.clone());
                let Some(callee) = beside_by_name
                    .get(&key)
                    .cloned()
                    .or_else(|| Disk(settings).find(&path.to_string_lossy(), &call).ok().map(PathBuf::from))
                else {
                    continue;
                };
                if !workflows.contains_key(&callee) {
                    workflows.insert(callee.clone(), read(&callee).map_err(|error| anyhow!(error))?);
                    open.push(callee.clone());
                }
                links.entry(path.clone()).or_default().insert(call, workflows[&callee].0.name.clone());
                beside_by_name.insert(key, callee);
            }
        }

        let is_root = |root: &&Path| workflows.keys().chain(&tops).all(|path| path.starts_with(root));
        let mut gathered = Gathered {
            root: tops[0].ancestors().find(is_root).unwrap_or(Path::new("/")).into(),
            ..Gathered::default()
        };
        for (path, (outline, text)) in workflows {
            for name in outline.files.iter().filter(|_| with_files) {
                let (local, stored) = (beside(&path, name), stored_path(&outline.name, name));
                if stored.is_empty() {
                    bail!(
                        "{} has `{name}` under `files`, which is all that lies around it; \
                            name the files or folders that it needs",
                        files::shown(&path)
                    );
                }
                // One that is not here may be on the server.
                if local.exists() {
                    gathered.add(&local, &stored)?;
                    gathered.apply.folders.push(stored);
                }
            }
            let links = links.remove(&path).unwrap_or_default();
            gathered.apply.workflows.push(WorkflowText {
                path: relative(&path, &gathered.root)?,
                text,
                links,
                base_version: None,
            });
        }
        Ok(gathered)
    }

    /// A file, or all in a folder, to be kept at `stored`.
    pub fn add(&mut self, local: &Path, stored: &str) -> Result<()> {
        for file in if local.is_dir() { walk(local)? } else { vec![local.to_owned()] } {
            let unreadable = || format!("cannot read {}", files::shown(&file));
            let digest = self.digests.get(&file).cloned().map_or_else(|| digest(&file), Ok).with_context(unreadable)?;
            let executable = file.metadata().with_context(unreadable)?.permissions().mode() & 0o100 != 0;
            let path = if file == local { stored.into() } else { format!("{stored}/{}", relative(&file, local)?) };
            self.apply.files.push(FileContent { path, digest: digest.clone(), executable });
            self.contents.insert(digest.clone(), file.clone());
            self.digests.insert(file, digest);
        }
        Ok(())
    }

    /// Has problems name their files as they are on this machine.
    pub fn locate(&self, problems: &mut [sousa_model::Problem]) {
        for problem in problems.iter_mut().filter(|problem| self.root.join(&problem.file).exists()) {
            problem.file = self.root.join(&problem.file).display().to_string();
        }
    }

    pub fn located(&self, error: anyhow::Error) -> anyhow::Error {
        error.downcast::<Refusal>().map_or_else(
            |other| other,
            |mut refusal| {
                self.locate(&mut refusal.problems);
                refusal.into()
            },
        )
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn beside(workflow: &Path, name: &str) -> PathBuf {
    let mut path = folder_of(workflow).to_owned();
    Path::new(name).components().for_each(|part| {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part)
        }
    });
    path
}

fn relative(path: &Path, root: &Path) -> Result<String> {
    path.strip_prefix(root)?
        .to_str()
        .map(String::from)
        .with_context(|| format!("the path {} is not UTF-8; rename it", path.display()))
}

/// The files in a folder. Hidden ones are left out: `.git` is large, and `.env` is no one else's to read.
fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "__pycache__")
    };
    let is_hidden = |error: &walkdir::Error| {
        error.path().and_then(Path::file_name).is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown)
        .filter(|entry| !entry.as_ref().is_err_and(is_hidden))
    {
        let entry = entry
            .map_err(|error| anyhow!("cannot read all of {}: {error}; mend or remove that", files::shown(folder)))?;
        found.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(found)
}

fn digest(path: &Path) -> std::io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 64 * 1024]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
