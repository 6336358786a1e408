//! What people set up by name: projects, users, pools and the rest of [`sousa_model::catalog`].

use sousa_model::catalog::Kept;
use sousa_model::{ProjectId, Time};

use crate::sql::{Json, Row, upsert};
use crate::{Result, Store, Transaction};

/// Stands for the project of what belongs to the whole server.
pub const GLOBAL: ProjectId = ProjectId(0);

const COLUMNS: &str = "project, name, id, updated, body";

#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub project: ProjectId,
    pub name: String,
    pub id: i64,
    pub updated: Time,
    pub value: T,
}

fn entry<T: Kept>(row: &mut Row) -> Result<Entry<T>> {
    Ok(Entry {
        project: row.next()?,
        name: row.next()?,
        id: row.next()?,
        updated: row.next()?,
        value: row.next::<Json<T>>()?.0,
    })
}

impl Store {
    pub fn entry<T: Kept>(&self, project: ProjectId, name: &str) -> Result<Option<Entry<T>>> {
        let sql = format!("SELECT {COLUMNS} FROM entries WHERE kind = ? AND project = ? AND name = ?");
        Ok(self.db.all(&sql, values![T::KIND, project, name], entry)?.pop())
    }

    /// In the order of their names.
    pub fn entries<T: Kept>(&self, project: ProjectId) -> Result<Vec<Entry<T>>> {
        self.db.all(
            &format!("SELECT {COLUMNS} FROM entries WHERE kind = ? AND project = ? ORDER BY name"),
            values![T::KIND, project],
            entry,
        )
    }

    /// Those of this name in any project.
    pub fn namesakes<T: Kept>(&self, name: &str) -> Result<Vec<Entry<T>>> {
        self.db.all(
            &format!("SELECT {COLUMNS} FROM entries WHERE kind = ? AND name = ?"),
            values![T::KIND, name],
            entry,
        )
    }
}

impl Transaction<'_> {
    /// One that is replaced keeps its id.
    pub fn put<T: Kept>(&self, project: ProjectId, name: &str, value: T) -> Result<Entry<T>> {
        let id = self.entry::<T>(project, name)?.map_or_else(|| self.new_id(T::KIND), |known| Ok(known.id))?;
        let entry = Entry { project, name: name.to_owned(), id, updated: Time::now(), value };
        self.put_entry(&entry).map(|()| entry)
    }

    pub fn put_entry<T: Kept>(&self, entry: &Entry<T>) -> Result<()> {
        let sql = upsert("entries", &format!("kind, {COLUMNS}"), "kind, project, name", "updated, body");
        self.db.execute(&sql, values![T::KIND, entry.project, entry.name, entry.id, entry.updated, Json(&entry.value)])
    }

    pub fn remove<T: Kept>(&self, project: ProjectId, name: &str) -> Result<()> {
        self.db
            .execute("DELETE FROM entries WHERE kind = ? AND project = ? AND name = ?", values![T::KIND, project, name])
    }
}
