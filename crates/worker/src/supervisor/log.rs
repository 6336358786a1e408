use std::fs::File;
use std::io::{self, Write};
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
    pub fn new(path: &Path, file: Option<File>, secrets: &[String]) -> Log {
        Log { mask: Mask::new(secrets), sink: Sink { path: path.to_owned(), file: file.map(emptied) } }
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
            && let Ok(file) = self.file.get_or_insert_with(|| crate::handles::open_log(&self.path).and_then(emptied))
            && let Err(error) = file.write_all(bytes)
        {
            self.file = Some(Err(error));
        }
    }
}

/// If the database was replaced, an earlier attempt may have had its name.
fn emptied(file: File) -> io::Result<File> {
    if file.metadata()?.len() > 0 {
        file.set_len(0)?;
    }
    Ok(file)
}

pub fn note(end: &mut End, text: &str) {
    end.reason = Some(end.reason.as_ref().map_or(text.to_owned(), |reason| format!("{reason}, and {text}")));
}
