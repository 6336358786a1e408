//! Opens the database, and brings its format up to date.

use std::fs::File;
use std::time::Duration;

use rusqlite::Connection;

use crate::error::InStore;
use crate::{Error, Home, Result, Store};

/// Each takes the format one version on. One that was released is never changed.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];

impl Store {
    pub fn open(home: Home) -> Result<Store> {
        Home::create(home.path())?;
        // SQLite does not wait its turn when it sets a database up, so processes that start together take turns here.
        let folder = File::open(home.path()).and_then(|folder| folder.lock().map(|()| folder));
        let folder = folder.map_err(|error| Error::io(home.path(), &error))?;

        let connection = connect(&home).in_store(&home)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).in_store(&home)?;
        let Some(missing) = MIGRATIONS.get(version as usize..) else {
            return Err(Error::new(&home.database(), "a newer sousa has written it", "upgrade this one"));
        };
        if !missing.is_empty() {
            let steps =
                format!("BEGIN IMMEDIATE; {} PRAGMA user_version = {}; COMMIT;", missing.concat(), MIGRATIONS.len());
            connection.execute_batch(&steps).in_store(&home)?;
            // A new home must itself outlast a power cut. Its parent may not be ours to read.
            let _ = home.path().parent().map(|parent| File::open(parent).and_then(|parent| parent.sync_all()));
        }
        drop(folder);
        Ok(Store { connection, home })
    }
}

fn connect(home: &Home) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(home.database())?;
    connection.busy_handler(Some(wait_briefly))?;
    // FULL syncs the log at every commit, and nothing weaker survives a power cut.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
    Ok(connection)
}

/// Commits take a fraction of a millisecond. SQLite's own handler backs off to 100 ms, and would let one busy run
/// starve the others.
fn wait_briefly(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if tries < 1000 { 100 } else { 1000 }));
    tries < 60_000
}
