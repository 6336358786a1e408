//! What an attempt needs of `SOUSA_HOME`. A tenant's supervisor cannot enter that, so its worker opens these for it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use sousa_model::Stage;

use crate::Assignment;

#[derive(Default)]
pub struct Handles {
    pub record: Option<File>,
    pub log: Option<File>,
    /// The folder of the project's files and artifacts.
    pub store: Option<File>,
    /// Where its own artifacts go. It is not emptied until they are there, as this may be a running attempt's.
    pub archive: Option<File>,
}

impl Handles {
    /// In the order of the fields. Each is there only if those before it are.
    pub fn open_all(assignment: &Assignment) -> io::Result<Vec<File>> {
        let Handles { store, archive, .. } = Handles::open_store(assignment)?;
        Ok([Some(open_record(&assignment.record)?), Some(open_log(&assignment.log)?), store, archive]
            .into_iter()
            .flatten()
            .collect())
    }

    pub fn received(handles: Vec<OwnedFd>) -> Handles {
        let mut files = handles.into_iter().map(File::from);
        Handles { record: files.next(), log: files.next(), store: files.next(), archive: files.next() }
    }

    /// Only for an attempt that has files or artifacts.
    pub fn open_store(assignment: &Assignment) -> io::Result<Handles> {
        let needs_it =
            |stage: &&Stage| !stage.files.is_empty() || !stage.archives.is_empty() || stage.archive.is_some();
        let Some((stage, store)) = assignment.stage().filter(needs_it).zip(assignment.store.as_ref()) else {
            return Ok(Handles::default());
        };
        let archive = stage.archive.as_ref().map(|archive| store.join(archive));
        let folder = archive.as_ref().and_then(|archive| archive.parent()).unwrap_or(store);
        fs::create_dir_all(folder)?;
        for inner in folder.ancestors().take_while(|inner| inner.starts_with(store)) {
            fs::set_permissions(inner, Permissions::from_mode(0o755))?;
        }
        let open = |path| {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            file.set_permissions(Permissions::from_mode(0o644)).map(|()| file)
        };
        Ok(Handles {
            store: Some(File::open(store)?),
            archive: archive.as_ref().map(open).transpose()?,
            ..Handles::default()
        })
    }
}

pub fn open_record(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

pub fn open_log(path: &Path) -> io::Result<File> {
    let open = || File::options().append(true).create(true).mode(0o600).open(path);
    open().or_else(|_| {
        private_folder(path.parent().unwrap_or(path))?;
        open()
    })
}

pub fn private_folder(path: &Path) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(path)
}
