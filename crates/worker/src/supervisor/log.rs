use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sousa_model::End;

use super::mask::Mask;

/// An attempt's log: exactly what it printed, but for its secrets. The file is made with the first byte.
pub struct Log {
    mask: Mask,
    sink: Sink,
}

struct Sink {
    path: PathBuf,
    file: Option<io::Result<File>>,
}

impl Log {
    pub fn new(path: &Path, secrets: &[String]) -> Log {
        Log { mask: Mask::new(secrets), sink: Sink { path: path.to_owned(), file: None } }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.mask.pass(bytes, &mut |bytes| self.sink.write(bytes));
    }

    /// Has the attempt's end say so if its log was cut short.
    pub fn close(mut self, end: &mut End) {
        self.mask.finish(&mut |bytes| self.sink.write(bytes));
        if let Some(Err(error)) = self.sink.file {
            note(end, &format!("has a log that is cut short: {error}"));
        }
    }
}

impl Sink {
    /// A log that cannot be written does not stop the task, which may be hours into its work.
    fn write(&mut self, bytes: &[u8]) {
        if !bytes.is_empty()
            && let Ok(file) = self.file.get_or_insert_with(|| create(&self.path))
            && let Err(error) = file.write_all(bytes)
        {
            self.file = Some(Err(error));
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
