//! A backup is one tar file: the rows of one moment as lines of JSON, the keys, the files and the logs. It is the
//! same from SQLite and PostgreSQL, and goes into either.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use crate::error::At;
use crate::open::MIGRATIONS;
use crate::sql::Value;
use crate::{Error, Home, Result, Store, Transaction, Vault};

const TABLES: [&str; 14] = [
    "definitions",
    "definition_files",
    "runs",
    "jobs",
    "attempts",
    "commands",
    "counters",
    "entries",
    "workflows",
    "versions",
    "cursors",
    "files",
    "alerts",
    "audit",
];
const FOLDERS: [&str; 2] = ["files", "logs"];
const ROWS: &str = "rows.jsonl";
const KEYS: &str = "secret.key";
/// Written last, so that a backup which was cut short is known for one. It holds the format's version, and
/// the digest of all before it.
const SEAL: &str = "sousa-backup";

fn bad(cause: impl ToString) -> Error {
    Error::of("the backup", cause.to_string(), "give a whole file that `sousa backup` wrote")
}

impl Store {
    /// Whether it holds no more than a server's first start has made.
    pub fn is_untouched(&self) -> Result<bool> {
        let sql = "SELECT NOT EXISTS (SELECT 1 FROM runs) AND NOT EXISTS (SELECT 1 FROM workflows) AND NOT EXISTS \
            (SELECT 1 FROM files) AND (SELECT count(*) FROM entries WHERE kind <> 'token') <= 2";
        Ok(self.db.one(sql, &[])? == Some(true))
    }

    pub fn back_up(&self, out: impl Write) -> Result<()> {
        let scratch = self.home.scratch();
        Home::create(&scratch)?;
        let rows = NamedTempFile::new_in(&scratch).at(&scratch)?;
        let mut lines = BufWriter::new(&rows);
        let mut line = |value: &dyn Fn(&mut dyn Write) -> serde_json::Result<()>| {
            value(&mut lines).map_err(io::Error::from).and_then(|()| writeln!(lines)).at(&scratch)
        };
        self.snapshot(|| {
            TABLES.iter().try_for_each(|table| {
                line(&|out| serde_json::to_writer(out, table))?;
                self.db.each(&format!("SELECT * FROM {table}"), &[], |row| {
                    line(&|out| serde_json::to_writer(out, row.values))
                })
            })
        })?;
        lines.flush().at(&scratch)?;
        let pack = || {
            let (mut archive, mut sum) = (tar::Builder::new(BufWriter::with_capacity(256 * 1024, out)), Sha256::new());
            append(&mut archive, &mut sum, rows.path(), Path::new(ROWS))?;
            append(&mut archive, &mut sum, &self.home.keys(), Path::new(KEYS))?;
            // After the rows, so that all which those refer to is there.
            for entry in FOLDERS.iter().flat_map(|folder| WalkDir::new(self.home.data().join(folder))) {
                match entry.map_err(io::Error::from) {
                    Ok(entry) if entry.file_type().is_file() => append(
                        &mut archive,
                        &mut sum,
                        entry.path(),
                        entry.path().strip_prefix(self.home.data()).unwrap_or(entry.path()),
                    )?,
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            let seal = format!("{} {}", MIGRATIONS.len(), hex::encode(sum.finalize()));
            archive.append_data(&mut header(seal.len() as u64), SEAL, seal.as_bytes())?;
            archive.into_inner()?.flush()
        };
        pack().map_err(|error| {
            Error::of("the backup's file", error.to_string(), "check the space and the permissions there")
        })
    }
}

fn header(size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o644);
    header.set_mtime(sousa_model::Time::now().timestamp().as_second() as u64);
    header
}

/// A log may grow or be removed meanwhile, so it is taken at the length that it has when it is opened.
fn append(archive: &mut tar::Builder<impl Write>, sum: &mut Sha256, path: &Path, name: &Path) -> io::Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let size = file.metadata()?.len();
    archive.append_data(&mut header(size), name, Summed::new(file.chain(io::repeat(0)).take(size), name, sum))
}

/// Adds a file's name, and all that is read of it, to a digest.
struct Summed<'a, R>(R, &'a mut Sha256);

impl<'a, R> Summed<'a, R> {
    fn new(file: R, name: &Path, sum: &'a mut Sha256) -> Summed<'a, R> {
        sum.update(name.as_os_str().as_encoded_bytes());
        Summed(file, sum)
    }
}

impl<R: Read> Read for Summed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(&buffer[..count]))
    }
}

/// A backup that is unpacked and known to be whole.
pub struct Backup(TempDir);

impl Backup {
    pub fn unpack(home: &Home, input: impl Read) -> Result<Backup> {
        Home::create(&home.scratch())?;
        let folder = TempDir::new_in(home.scratch()).at(&home.scratch())?;
        let mut sum = Sha256::new();
        for entry in tar::Archive::new(BufReader::new(input)).entries().map_err(bad)? {
            let mut entry = entry.map_err(|_| bad("it is not a tar file, or is cut short"))?;
            let name = entry.path().map_err(bad)?.into_owned();
            let is_plain = entry.header().entry_type().is_file() && name.is_relative();
            if is_plain && entry.unpack_in(folder.path()).map_err(bad)? && name != Path::new(SEAL) {
                let file = File::open(folder.path().join(&name)).map_err(bad)?;
                io::copy(&mut Summed::new(file, &name, &mut sum), &mut io::sink()).map_err(bad)?;
            }
        }
        match fs::read_to_string(folder.path().join(SEAL)).unwrap_or_default().split_once(' ') {
            None => return Err(bad("it is cut short, or is none of sousa's")),
            Some((format, _)) if format.parse() != Ok(MIGRATIONS.len()) => {
                return Err(Error::of("the backup", "a newer sousa has written it".into(), "upgrade this one"));
            }
            Some((_, digest)) if digest != hex::encode(sum.finalize()) => {
                return Err(bad("it has been damaged or changed"));
            }
            Some(_) => {}
        }
        WalkDir::new(folder.path()).into_iter().flatten().try_for_each(|entry| Home::sync(entry.path()))?;
        Ok(Backup(folder))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces every row. Ids that this database has given out stay used. Keys and contents are only added to.
    pub fn load(&self, transaction: &Transaction) -> Result<()> {
        let db = &transaction.db;
        transaction.retire_ids()?;
        for table in TABLES.iter().chain(&["requests"]).filter(|table| **table != "counters") {
            db.execute(&format!("DELETE FROM {table}"), &[])?;
        }
        let mut table = None;
        for line in BufReader::new(File::open(self.path(ROWS)).map_err(bad)?).lines() {
            let line = line.map_err(bad)?;
            if line.starts_with('"') {
                table = TABLES.iter().find(|table| **table == line.trim_matches('"'));
                continue;
            }
            match (table, &serde_json::from_str::<Vec<Value>>(&line).map_err(bad)?[..]) {
                (Some(&"counters"), [Value::Text(name), _]) if name == "instance" => {}
                (Some(&"counters"), [Value::Text(name), Value::Integer(last)]) => {
                    transaction.raise_counter(name, *last)?
                }
                (Some(table), values) => {
                    db.execute(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; values.len()].join(", ")), values)?
                }
                (None, _) => return Err(bad("it has rows of no known table")),
            }
        }
        // They may have been sent since, and the schedules may have fired.
        db.execute("UPDATE alerts SET due = NULL, error = 'dropped by a restore' WHERE due IS NOT NULL", &[])?;
        db.execute("UPDATE cursors SET signature = ''", &[])?;
        Vault::open_with(transaction.home(), &fs::read_to_string(self.path(KEYS)).unwrap_or_default())?;
        // They are needed from the commit on, which a crash may keep `finish` from following.
        for entry in WalkDir::new(self.path("files")).into_iter().flatten() {
            let to = transaction.home().data().join(entry.path().strip_prefix(self.0.path()).unwrap_or(entry.path()));
            if entry.file_type().is_dir() {
                // A tenant reads below its project's folder.
                fs::set_permissions(entry.path(), Permissions::from_mode(0o755)).at(entry.path())?;
                Home::create(&to)?;
            } else if !to.exists() {
                fs::hard_link(entry.path(), &to).at(&to)?;
                Home::sync(to.parent().unwrap_or(&to))?;
            }
        }
        Ok(())
    }

    /// For after the commit: the logs and files that were there go, with the rows that they were of.
    pub fn finish(self, home: &Home) -> Result<()> {
        for folder in FOLDERS {
            let (old, new) = (home.data().join(folder), self.path(folder));
            Home::create(&old)?;
            Home::create(&new)?;
            renameat_with(CWD, &old, CWD, &new, RenameFlags::EXCHANGE).map_err(io::Error::from).at(&old)?;
        }
        Home::sync(home.data())
    }
}
