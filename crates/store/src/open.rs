//! Opens the database, and brings its format up to date.

use std::fs::File;

use crate::error::At;
use crate::sql::Db;
use crate::{Home, Result, Store};

/// Each takes the format one version on. One that was released is never changed.
pub(crate) const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];

impl Store {
    /// In PostgreSQL if there is a `url`, and otherwise in the home.
    pub fn open(home: Home, url: Option<&str>) -> Result<Store> {
        Home::create(home.path())?;
        // SQLite does not wait its turn when it sets a database up, so processes that start together take turns here.
        let folder = File::open(home.path()).and_then(|folder| folder.lock().map(|()| folder)).at(home.path())?;
        let mut store = Store { db: Db::open(&home, url)?, home };
        if store.db.format()? != MIGRATIONS.len() {
            store.migrate()?;
        }
        drop(folder);
        if url.is_some() {
            let instance = store.counter("instance")?;
            store.home = store.home.of_instance(instance);
        }
        Ok(store)
    }

    fn migrate(&self) -> Result<()> {
        let transaction = self.begin()?;
        let format = self.db.format()?;
        let missing = MIGRATIONS
            .get(format..)
            .ok_or_else(|| self.db.error("a newer sousa has written it".into(), "upgrade this one"))?;
        self.db.migrate(&missing.concat(), MIGRATIONS.len())?;
        if format == 0 {
            transaction.raise_counter("instance", i64::from_str_radix(&crate::random_text()[..12], 16).unwrap_or(1))?;
        }
        transaction.commit()?;
        // A new home must itself outlast a power cut. Its parent may not be ours to read.
        let _ = self.home.path().parent().map(Home::sync);
        Ok(())
    }

    /// Takes the right to schedule in this database, and tells whether no other server has it.
    pub fn lead(&self) -> Result<bool> {
        self.db.lead()
    }
}
