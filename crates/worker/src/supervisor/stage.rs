//! An attempt's own folder on a server: its files and its ancestors' artifacts go in, and its artifacts come out.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use sousa_model::{Script, Stage, shorten};
use walkdir::WalkDir;

use super::mask::Guarded;
use crate::Assignment;
use crate::handles::{Handles, private_folder};

/// The error is the rest of a sentence that starts with the task's name.
pub fn prepare(
    assignment: &Assignment,
    script: &Script,
    handles: &mut Handles,
    spare: &mut Spare,
) -> Result<(), String> {
    let Some(stage) = assignment.stage() else { return Ok(()) };
    let folder = Path::new(&script.folder);
    let mut make = || {
        if spare.0.take().is_none_or(|spare| fs::rename(spare, &stage.folder).is_err()) || script.folder != stage.folder
        {
            private_folder(folder)?;
        }
        // A tenant's folders lie where everyone can write.
        let outer = Path::new(&stage.folder).parent().unwrap_or(folder).symlink_metadata()?;
        if assignment.account.is_some()
            && (outer.uid() != rustix::process::geteuid().as_raw() || outer.mode() & 0o077 != 0)
        {
            return Err(io::Error::other("the folder above it is not this account's alone"));
        }
        if assignment.account.is_none() {
            *handles = Handles::open_store(assignment)?;
        }
        Ok(())
    };
    make().map_err(|error| format!("could not get its folder {}: {error}", stage.folder))?;
    let Some(store) = handles.store.as_ref().map(inside) else { return Ok(()) };
    for archive in &stage.archives {
        unpack(&store.join(archive), folder).map_err(|error| {
            format!(
                "could not get the artifacts of a task before it ({error}), as after retention.logs; \
                rerun from that task"
            )
        })?;
    }
    // Last, so that no artifact takes the place of a script.
    for file in &stage.files {
        let to = folder.join(&file.name);
        let copy = || {
            fs::create_dir_all(to.parent().unwrap_or(folder))?;
            let _ = fs::remove_file(&to);
            fs::copy(store.join(&file.digest), &to)?;
            fs::set_permissions(&to, Permissions::from_mode(if file.executable { 0o755 } else { 0o644 }))
        };
        copy().map_err(|error| format!("could not get its file `{}`: {error}", file.name))?;
    }
    Ok(())
}

/// A path to an open folder, which holds even where the folders above that cannot be entered.
fn inside(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/.", folder.as_raw_fd()).into()
}

/// One archive, or all that a sub-workflow has left, oldest first.
fn unpack(path: &Path, folder: &Path) -> io::Result<()> {
    if path.extension().is_some() {
        return tar::Archive::new(BufReader::new(File::open(path)?)).unpack(folder);
    }
    let mut archives: Vec<_> =
        WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file()).collect();
    archives.sort_by_cached_key(|entry| entry.metadata().ok().and_then(|metadata| metadata.modified().ok()));
    archives.iter().try_for_each(|entry| unpack(entry.path(), folder))
}

/// They are on disk when this returns, as the task's success will be.
pub fn keep_artifacts(
    assignment: &Assignment,
    script: &Script,
    secrets: &[String],
    handles: &Handles,
) -> Result<(), String> {
    let (Some(stage), Some(file), Some(store)) = (assignment.stage(), &handles.archive, &handles.store) else {
        return Ok(());
    };
    let folder = Path::new(&script.folder);
    let found = stage.artifacts.iter().map(|pattern| find(folder, pattern)).collect::<Result<Vec<_>, _>>()?;
    let pack = || {
        file.set_len(0)?;
        let mut archive = tar::Builder::new(BufWriter::with_capacity(256 * 1024, Guarded::new(file, secrets)));
        for path in found.iter().flatten() {
            let name = path.strip_prefix(folder).unwrap_or(path);
            if path.is_dir() {
                archive.append_dir_all(Path::new(".").join(name), path)?
            } else {
                archive.append_path_with_name(path, name)?
            }
        }
        archive.into_inner()?.flush()?;
        file.sync_all()?;
        let mut folders = stage.archive.iter().flat_map(|archive| Path::new(archive).ancestors().skip(1));
        folders.try_for_each(|inner| File::open(inside(store).join(inner))?.sync_all())
    };
    pack().inspect_err(|_| _ = file.set_len(0)).map_err(|error| format!("could not store its artifacts: {error}"))
}

fn find(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    if !Path::new(pattern).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        || pattern.is_empty()
    {
        return Err(format!("has the artifact `{}`, which lies outside its folder", shorten(pattern)));
    }
    let whole = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    let found: Vec<PathBuf> = match folder.join(pattern) {
        exact if exact.exists() => vec![exact],
        _ => glob::glob(&whole).into_iter().flatten().flatten().collect(),
    };
    if found.is_empty() {
        return Err(format!("did not leave its artifact `{}`", shorten(pattern)));
    }
    Ok(found)
}

/// A folder that an attempt has left as it found it. Renaming that costs far less than making and removing one.
#[derive(Default)]
pub struct Spare(Option<PathBuf>);

impl Spare {
    pub fn clear(&mut self, stage: &Stage) {
        let folder = Path::new(&stage.folder);
        let is_untouched = folder.symlink_metadata().is_ok_and(|own| own.is_dir() && own.mode() & 0o7777 == 0o700)
            && folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if is_untouched && self.0.is_none() {
            self.0 = Some(folder.with_file_name(format!("spare-{}", std::process::id())))
                .filter(|spare| fs::rename(folder, spare).is_ok());
            if self.0.is_some() {
                return;
            }
        }
        // Some tools leave folders that cannot be written.
        let _ = fs::remove_dir_all(folder).or_else(|_| {
            for inner in WalkDir::new(folder)
                .follow_root_links(false)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_dir())
            {
                fs::set_permissions(inner.path(), Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(folder)
        });
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(fs::remove_dir);
    }
}
