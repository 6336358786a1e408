use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sousa_model::End;

/// An attempt's log: exactly what it printed. The file is made with the first byte.
pub struct Log {
    path: PathBuf,
    file: Option<io::Result<File>>,
}

impl Log {
    pub fn new(path: &Path) -> Log {
        Log { path: path.to_owned(), file: None }
    }

    /// A log that cannot be written does not stop the task, which may be hours into its work.
    pub fn write(&mut self, bytes: &[u8]) {
        if let Ok(file) = self.file.get_or_insert_with(|| create(&self.path))
            && let Err(error) = file.write_all(bytes)
        {
            self.file = Some(Err(error));
        }
    }

    /// Has the attempt's end say so if its log was cut short.
    pub fn close(self, end: &mut End) {
        if let Some(Err(error)) = self.file {
            note(end, &format!("has a log that is cut short: {error}"));
        }
    }
}

pub fn note(end: &mut End, text: &str) {
    end.reason = Some(end.reason.as_ref().map_or(text.to_owned(), |reason| format!("{reason}, and {text}")));
}

fn create(path: &Path) -> io::Result<File> {
    let open = || File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    open().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        open()
    })
}
