//! Collects a task's outputs: `setValue` markers in what it prints, then the lines of `$SOUSA_OUTPUT`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memchr::{memchr_iter, memmem};
use sousa_model::{Settings, Values, check_param_name, shorten};

use super::mask::Mask;

const OPEN: &[u8] = b"{setValue(";
const CLOSE: &[u8] = b")}";
/// A marker that is not closed within this many lines was none.
const MAX_LINES: usize = 1024;
pub const HOLDS_SECRET: &str =
    "put a secret into its outputs, which are stored; let the later task name the secret itself";

pub struct Outputs<'a> {
    settings: &'a Settings,
    /// Values that hold a marker. A task that prints one has set nothing.
    quoted: &'a [String],
    values: Values,
    bytes: usize,
    /// The inside of an open marker or, outside one, the last few bytes, which may begin one.
    pending: Vec<u8>,
    /// The lines of the open marker so far.
    open_lines: Option<usize>,
    /// Whether the open marker has outgrown the limit, and only its end is still looked for.
    is_oversized: bool,
    fault: Option<String>,
}

impl<'a> Outputs<'a> {
    pub fn new(settings: &'a Settings, quoted: &'a [String]) -> Outputs<'a> {
        Outputs {
            settings,
            quoted,
            values: Values::new(),
            bytes: 0,
            pending: Vec::new(),
            open_lines: None,
            is_oversized: false,
            fault: None,
        }
    }

    /// Looks through the next piece of what the task prints, in memory that does not grow with the log.
    pub fn scan(&mut self, printed: &[u8]) {
        let mut text = std::mem::take(&mut self.pending);
        // The start of `text` is never searched again inside a marker, but for a `)` at its very end.
        let (mut start, mut searched) = (0, text.len());
        text.extend(printed);
        loop {
            let Some(lines) = self.open_lines else {
                let is_marker = |&at: &usize| at > 0 && b"$#".contains(&text[start + at - 1]);
                let Some(at) = memmem::find_iter(&text[start..], OPEN).find(is_marker) else {
                    start = start.max(text.len().saturating_sub(OPEN.len()));
                    break;
                };
                start += at + OPEN.len();
                (searched, self.open_lines, self.is_oversized) = (start, Some(0), false);
                continue;
            };
            let from = searched.saturating_sub(1).max(start);
            let close = memmem::find(&text[from..], CLOSE).map(|at| from + at);
            let newlines = || memchr_iter(b'\n', &text[searched..close.unwrap_or(text.len()).max(searched)]);
            if let Some(at) = newlines().nth(MAX_LINES - lines) {
                (start, self.open_lines) = (searched + at, None);
            } else if let Some(close) = close {
                self.marker(&text[start..close]);
                (start, self.open_lines) = (close + CLOSE.len(), None);
            } else {
                self.open_lines = Some(lines + newlines().count());
                if text.len() - start > self.settings.max_outputs {
                    (start, self.is_oversized) = (text.len() - 1, true);
                }
                break;
            }
        }
        text.drain(..start);
        self.pending = text;
    }

    fn marker(&mut self, inside: &[u8]) {
        if self.is_oversized {
            self.fault = self.settings.check_outputs(usize::MAX).err();
            return;
        }
        let name_part = inside.split_inclusive(|&byte| byte == b'=').next().unwrap_or(inside);
        if self.quoted.iter().any(|value| memmem::find(value.as_bytes(), &[OPEN, name_part].concat()).is_some()) {
            return;
        }
        // Anything else is a log that happens to show such a marker, say in a script's source.
        let Some(at) = memchr::memchr(b'=', inside) else { return };
        let name = String::from_utf8_lossy(&inside[..at]);
        if check_param_name(name.trim()).is_ok() {
            match std::str::from_utf8(&inside[at + 1..]) {
                Ok(value) => self.set(name.trim(), value),
                Err(_) => {
                    self.fault = Some(format!("set `{name}` to a value that is not UTF-8; convert it with iconv"))
                }
            }
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        if self.fault.is_none() {
            let earlier = self.values.insert(name.to_owned(), value.to_owned());
            self.bytes =
                self.bytes + value.len() + name.len() - earlier.map_or(0, |earlier| earlier.len() + name.len());
            self.fault = self.settings.check_outputs(self.bytes).err();
        }
    }

    /// Adds the lines of the output file, if the task made one.
    pub fn finish(mut self, path: &Path, secrets: &[String]) -> Result<Values, String> {
        let mut bytes = Vec::new();
        // Twice the limit leaves room for line ends and for values that were set again.
        let most = self.settings.max_outputs.saturating_mul(2);
        match File::open(path).and_then(|file| file.take(most as u64).read_to_end(&mut bytes)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(format!("left a $SOUSA_OUTPUT that cannot be read: {error}"));
            }
            _ if bytes.len() == most => self.settings.check_outputs(most)?,
            _ => {}
        }
        if self.values.values().map(String::as_bytes).chain([&bytes[..]]).any(|bytes| Mask::is_in(secrets, bytes)) {
            return Err(HOLDS_SECRET.into());
        }
        let text =
            String::from_utf8(bytes).map_err(|_| "wrote to $SOUSA_OUTPUT what is not UTF-8; convert it with iconv")?;
        self.lines(text.trim_start_matches('\u{feff}'))?;
        self.fault.map_or(Ok(self.values), Err)
    }

    fn lines(&mut self, text: &str) -> Result<(), String> {
        let mut lines = text.lines();
        while let Some(line) = lines.by_ref().find(|line| !line.trim().is_empty()) {
            let bad_line = |cause: &str| format!("wrote the line `{}` to $SOUSA_OUTPUT, but {cause}", shorten(line));
            let is_block = |(name, _): &(&str, &str)| !name.contains('=');
            let (name, value) = match (line.split_once("<<").filter(is_block), line.split_once('=')) {
                (Some((name, word)), _) => {
                    let mut is_closed = false;
                    let inside = lines.by_ref().take_while(|line| {
                        is_closed = *line == word.trim();
                        !is_closed
                    });
                    let value = inside.collect::<Vec<_>>().join("\n");
                    (
                        name,
                        is_closed
                            .then_some(value)
                            .ok_or_else(|| bad_line("not its closing word; end the value with that"))?,
                    )
                }
                (None, Some((name, value))) if name.ends_with(' ') => (name, value.trim_start().to_owned()),
                (None, Some((name, value))) => (name, value.to_owned()),
                (None, None) => {
                    return Err(bad_line("it has no `=`; write name=value, or name<<END for a value of several lines"));
                }
            };
            check_param_name(name.trim()).map_err(|error| bad_line(&error))?;
            self.set(name.trim(), &value);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(printed: &str, chunk: usize, file: &str) -> Result<Vec<String>, String> {
        let settings = Settings { max_outputs: 5000, ..Settings::default() };
        let mut outputs = Outputs::new(&settings, &[]);
        for piece in printed.as_bytes().chunks(chunk) {
            outputs.scan(piece);
            assert!(outputs.pending.len() <= 5000);
        }
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        Ok(outputs.finish(path.path(), &[])?.iter().map(|(name, value)| format!("{name}:{value}")).collect())
    }

    #[test]
    fn markers_are_found_however_the_log_is_cut() {
        let printed = "x ${setValue(a=1)} #{setValue(b=x=(y))}${setValue(a=2)}\n{setValue(no=1)} ${setValue(no)} \
                       ${setValue(多行=一\n二)} #{setValue(e=)} ${setValue(open=";
        for chunk in 1..printed.len() {
            assert_eq!(
                collect(printed, chunk, "").unwrap(),
                ["a:2", "b:x=(y)", "e:", "多行:一\n二"],
                "chunks of {chunk}"
            );
        }
    }

    #[test]
    fn a_marker_left_open_is_given_up() {
        let printed = format!("${{setValue(a={})}} ${{setValue(b=1)}}", "line of the log\n".repeat(1025));
        for chunk in [1, 7, 100_000] {
            assert_eq!(collect(&printed, chunk, "").unwrap(), ["b:1"]);
        }
    }

    #[test]
    fn the_file_is_read_as_people_write_it() {
        let file = "\u{feff}a=1\r\n\r\nb = two words\nurl=x?y=1<<2\nlist<<END\n一\n\n二\nEND\npad= x \n";
        assert_eq!(
            collect("#{setValue(a=0)}", 99, file).unwrap(),
            ["a:1", "b:two words", "list:一\n\n二", "pad: x ", "url:x?y=1<<2"]
        );
    }

    #[test]
    fn bad_or_oversized_outputs_name_their_cause() {
        let large = "x".repeat(6000);
        assert!(collect("", 1, "a=1\nsecond line").unwrap_err().contains("`second line`"));
        assert!(collect("", 1, "a<<END\n1").unwrap_err().contains("closing word"));
        assert!(collect("", 1, "a b=1").unwrap_err().contains("not a parameter name"));
        assert!(collect("", 1, &format!("a={large}")).unwrap_err().contains("limits.outputs"));
        assert!(collect("", 1, &format!("a={large}{large}")).unwrap_err().contains("limits.outputs"));
        for chunk in [100, 100_000] {
            assert!(collect(&format!("${{setValue(a={large})}}"), chunk, "").unwrap_err().contains("limits.outputs"));
        }
    }
}
