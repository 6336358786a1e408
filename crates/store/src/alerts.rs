//! The outbox. An alert is stored together with what it tells of, and stays due until its recipient has taken it.

use sousa_model::{Notice, ProjectId, RunId, Time};

use crate::sql::{Json, Row};
use crate::{Result, Store, Transaction};

#[derive(Clone, Debug)]
pub struct Alert {
    pub id: i64,
    pub project: ProjectId,
    /// A channel's name, or a mail address.
    pub recipient: String,
    pub notice: Notice,
    pub created: Time,
    /// Absent once it is sent or given up.
    pub due: Option<Time>,
    pub tries: u32,
    pub sent: Option<Time>,
    pub error: Option<String>,
}

const COLUMNS: &str = "id, project, recipient, message, created, due, tries, sent, error";

fn alert(row: &mut Row) -> Result<Alert> {
    Ok(Alert {
        id: row.next()?,
        project: row.next()?,
        recipient: row.next()?,
        notice: row.next::<Json<_>>()?.0,
        created: row.next()?,
        due: row.next()?,
        tries: row.next()?,
        sent: row.next()?,
        error: row.next()?,
    })
}

impl Store {
    /// Newest first.
    pub fn alerts(&self, project: ProjectId, before: i64, limit: usize) -> Result<Vec<Alert>> {
        self.db.all(
            &format!("SELECT {COLUMNS} FROM alerts WHERE project = ? AND id < ? ORDER BY id DESC LIMIT ?"),
            values![project, before, limit],
            alert,
        )
    }

    /// Those who have unsent alerts.
    pub fn alert_recipients(&self) -> Result<Vec<String>> {
        self.db.all("SELECT DISTINCT recipient FROM alerts WHERE due IS NOT NULL", &[], |row| row.next())
    }

    /// A recipient's unsent alert that is due first.
    pub fn next_alert(&self, recipient: &str) -> Result<Option<Alert>> {
        let sql =
            format!("SELECT {COLUMNS} FROM alerts WHERE recipient = ? AND due IS NOT NULL ORDER BY due, id LIMIT 1");
        Ok(self.db.all(&sql, values![recipient], alert)?.pop())
    }

    pub fn unsent_alerts(&self) -> Result<usize> {
        Ok(self.db.one("SELECT count(*) FROM alerts WHERE due IS NOT NULL", &[])?.unwrap_or(0))
    }

    pub fn alerts_since(&self, run: RunId, recipient: &str, since: Time) -> Result<usize> {
        Ok(self
            .db
            .one(
                "SELECT count(*) FROM alerts WHERE run = ? AND recipient = ? AND created + 0 >= ?",
                values![run, recipient, since],
            )?
            .unwrap_or(0))
    }
}

impl Transaction<'_> {
    pub fn put_alert(&self, project: ProjectId, recipient: &str, notice: &Notice) -> Result<()> {
        let (id, now) = (self.new_id("alert")?, Time::now());
        self.db.execute(
            "INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, 0, NULL, NULL)",
            values![id, project, notice.run, recipient, Json(notice), now, now],
        )
    }

    /// Stores how a try went.
    pub fn update_alert(&self, alert: &Alert) -> Result<()> {
        self.db.execute(
            "UPDATE alerts SET due = ?, tries = ?, sent = ?, error = ? WHERE id = ?",
            values![alert.due, alert.tries, alert.sent, alert.error, alert.id],
        )
    }
}
