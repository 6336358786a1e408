//! A server's workflows, their versions, and how far their schedules have come.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use sousa_model::{Cursor, DefinitionId, ProjectId, Time, WorkflowId};

use crate::sql::upsert;
use crate::{Result, Store, Transaction};

/// A workflow as it is now.
#[derive(Clone, Debug)]
pub struct Current {
    pub id: WorkflowId,
    pub project: ProjectId,
    pub name: String,
    /// Where its file was in the folder that was applied.
    pub path: String,
    pub version: u32,
    pub definition: DefinitionId,
    pub is_on: bool,
    pub is_removed: bool,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub number: u32,
    pub definition: DefinitionId,
    pub author: String,
    pub created: Time,
}

const CURRENT: &str = "id, project, name, path, version, definition, is_on, removed";

fn current(row: &mut crate::sql::Row) -> Result<Current> {
    Ok(Current {
        id: row.next()?,
        project: row.next()?,
        name: row.next()?,
        path: row.next()?,
        version: row.next()?,
        definition: row.next()?,
        is_on: row.next()?,
        is_removed: row.next()?,
    })
}

impl Store {
    /// In the order of their names, with those that were removed.
    pub fn workflows(&self, project: ProjectId) -> Result<Vec<Current>> {
        self.db.all(
            &format!("SELECT {CURRENT} FROM workflows WHERE project = ? ORDER BY name"),
            values![project],
            current,
        )
    }

    pub fn workflow(&self, project: ProjectId, name: &str) -> Result<Option<Current>> {
        Ok(self
            .db
            .all(
                &format!("SELECT {CURRENT} FROM workflows WHERE project = ? AND name = ?"),
                values![project, name],
                current,
            )?
            .pop())
    }

    /// Newest first.
    pub fn versions(&self, workflow: WorkflowId, before: u32, limit: usize) -> Result<Vec<Version>> {
        let sql = "SELECT number, definition, author, created FROM versions WHERE workflow = ? AND number < ? \
            ORDER BY number DESC LIMIT ?";
        self.db.all(sql, values![workflow, before, limit], |row| {
            Ok(Version { number: row.next()?, definition: row.next()?, author: row.next()?, created: row.next()? })
        })
    }

    /// Exactly as it was written.
    pub fn version_text(&self, workflow: WorkflowId, number: u32) -> Result<Option<String>> {
        self.db.one("SELECT text FROM versions WHERE workflow = ? AND number = ?", values![workflow, number])
    }

    pub fn cursors(&self) -> Result<BTreeMap<WorkflowId, Cursor>> {
        let cursors = self.db.all("SELECT workflow, signature, fired, checked FROM cursors", &[], |row| {
            Ok((row.next()?, Cursor { signature: row.next()?, fired: row.next()?, checked: row.next()? }))
        })?;
        Ok(cursors.into_iter().collect())
    }
}

impl Transaction<'_> {
    pub fn put_workflow(&self, workflow: &Current) -> Result<()> {
        let Current { id, project, name, path, version, definition, is_on, is_removed } = workflow;
        self.db.execute(
            &upsert("workflows", CURRENT, "id", "path, version, definition, is_on, removed"),
            values![id, project, name, path, version, definition, is_on, is_removed],
        )
    }

    /// Stores the version that `workflow` has come to.
    pub fn put_version(&self, workflow: &Current, author: &str, text: &str) -> Result<()> {
        self.db.execute(
            "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)",
            values![workflow.id, workflow.version, workflow.definition, author, Time::now(), text],
        )
    }

    pub fn put_cursor(&self, workflow: WorkflowId, cursor: &Cursor) -> Result<()> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            upsert("cursors", "workflow, signature, fired, checked", "workflow", "signature, fired, checked")
        });
        self.db.execute(&SQL, values![workflow, cursor.signature, cursor.fired, cursor.checked])
    }
}
