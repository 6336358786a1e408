//! Who asked for what: the audit log, and the replies to requests that may come again.

use sousa_model::Time;

use crate::{Result, Store, Transaction};

#[derive(Clone, Debug)]
pub struct Audited {
    pub at: Time,
    pub user: String,
    pub address: String,
    pub project: Option<String>,
    pub action: String,
    pub target: String,
}

impl Store {
    /// Newest first, each with its id.
    pub fn audit_log(&self, before: i64, limit: usize) -> Result<Vec<(i64, Audited)>> {
        let sql =
            "SELECT id, at, author, address, project, action, target FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?";
        self.db.all(sql, values![before, limit], |row| {
            Ok((
                row.next()?,
                Audited {
                    at: row.next()?,
                    user: row.next()?,
                    address: row.next()?,
                    project: row.next()?,
                    action: row.next()?,
                    target: row.next()?,
                },
            ))
        })
    }

    /// The fingerprint of the request that came under this name, and the reply that it got.
    pub fn request(&self, name: &str) -> Result<Option<(String, String)>> {
        Ok(self
            .db
            .all("SELECT fingerprint, reply FROM requests WHERE name = ?", values![name], |row| {
                Ok((row.next()?, row.next()?))
            })?
            .pop())
    }
}

impl Transaction<'_> {
    pub fn audit(&self, Audited { at, user, address, project, action, target }: &Audited) -> Result<()> {
        self.db.execute(
            "INSERT INTO audit VALUES ((SELECT coalesce(max(id), 0) + 1 FROM audit), ?, ?, ?, ?, ?, ?)",
            values![at, user, address, project, action, target],
        )
    }

    pub fn put_request(&self, name: &str, fingerprint: &str, reply: &str) -> Result<()> {
        self.db.execute("INSERT INTO requests VALUES (?, ?, ?, ?)", values![name, fingerprint, reply, Time::now()])
    }
}
