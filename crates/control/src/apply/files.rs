//! What an edit does to a project's files.

use std::collections::{BTreeMap, BTreeSet};

use sousa_api::{Change, Changed, FileContent, Refusal};
use sousa_model::shorten;
use sousa_store::{FileVersion, Store};

use super::{Edit, Plan};
use crate::{Result, conflict, invalid};

pub fn check_path(path: &str) -> std::result::Result<(), String> {
    let is_plain = |part: &str| {
        !["", ".", ".."].contains(&part) && part.len() <= 255 && !part.contains(|c: char| c.is_control() || c == '\\')
    };
    if path.len() <= 1000 && path.split('/').all(is_plain) {
        return Ok(());
    }
    Err(format!(
        "`{}` cannot be a path; write one such as sql/load.sql, of up to 1000 bytes and with no `..`",
        shorten(path)
    ))
}

impl Plan {
    /// Gives the files as they would be.
    pub(super) fn change_files(
        &mut self,
        store: &Store,
        Edit { apply, remove_file, .. }: &Edit,
    ) -> Result<BTreeMap<String, FileContent>> {
        let content = |file: FileVersion| {
            (file.path.clone(), FileContent { path: file.path, digest: file.digest, executable: file.executable })
        };
        let before: BTreeMap<String, FileContent> = store.files(self.project)?.into_iter().map(content).collect();
        apply.folders.iter().try_for_each(|folder| check_path(folder)).map_err(invalid("folders"))?;
        let cleared: BTreeSet<&str> = apply.folders.iter().chain(remove_file).map(String::as_str).collect();
        let mut after = before.clone();
        after.retain(|path, _| !with_folders(path).any(|place| cleared.contains(place)));
        let (mut given, mut missing) = (BTreeMap::new(), BTreeSet::new());
        for file in &apply.files {
            check_path(&file.path).map_err(invalid("files.path"))?;
            let content = store.home().content(self.project, &file.digest).ok_or_else(|| {
                Refusal::invalid(
                    "files.digest",
                    "that is no digest; give the content's SHA-256 in lower-case hexadecimal",
                )
            })?;
            missing.extend((!content.exists()).then(|| file.digest.clone()));
            if given.insert(&file.path, &file.digest).is_some_and(|other| *other != file.digest) {
                return Err(Refusal::invalid(
                    "files.path",
                    format!("two different files would both be kept as {}; rename one", file.path),
                )
                .into());
            }
            after.insert(file.path.clone(), file.clone());
        }
        if let Some((path, folder)) = after
            .keys()
            .find_map(|path| Some((path, with_folders(path).skip(1).find(|folder| after.contains_key(*folder))?)))
        {
            return Err(conflict(format!(
                "{folder} would be both a file and the folder of {path}; remove one with `sousa file remove`"
            )));
        }
        for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let change = match (before.get(path), after.get(path)) {
                (Some(old), Some(new)) if (&old.digest, old.executable) == (&new.digest, new.executable) => continue,
                (Some(_), Some(_)) => Change::Updated,
                (None, _) => Change::Created,
                (_, None) => Change::Removed,
            };
            self.report.files.push(Changed { name: path.clone(), change, version: None, diff: None });
            self.files.push((path.clone(), after.get(path).cloned()));
        }
        self.report.missing_contents = missing.into_iter().collect();
        Ok(after)
    }
}

/// A path, and then each folder that it is in.
fn with_folders(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| path.rsplit_once('/').map(|(folder, _)| folder))
}
