//! Removing what is old. Rows go first, so that a crash leaves at worst files that nothing refers to.

use sousa_model::catalog::{Kept, Project};
use sousa_model::{ProjectId, Run, RunId, Time};

use crate::rows::{self, RUN};
use crate::{Home, Result, Store, Transaction};

impl Store {
    /// A server's outermost runs that were created from `after` on and ended before `cutoff`, oldest first.
    pub fn ended_before(&self, cutoff: Time, after: (Time, RunId), limit: usize) -> Result<Vec<Run>> {
        let sql = format!(
            "SELECT {RUN} FROM runs WHERE created >= ? AND (created > ? OR id + 0 > ?) AND created < ? AND ended < ? \
            AND id - root = 0 AND project + 0 > 0 ORDER BY created, id LIMIT ?"
        );
        self.db.all(&sql, values![after.0, after.0, after.1, cutoff, cutoff, limit], rows::run)
    }

    pub fn has_children(&self, root: RunId) -> Result<bool> {
        Ok(self.db.one::<RunId>("SELECT id FROM runs WHERE root = ? AND id <> root LIMIT 1", values![root])?.is_some())
    }

    /// The earliest logical time among a workflow's runs that have not ended, are paused, or ended since `cutoff`.
    pub fn earliest_kept(&self, project: ProjectId, workflow: &str, cutoff: Time) -> Result<Option<Time>> {
        let sql = "SELECT logical_time FROM runs WHERE project = ? AND workflow = ? \
            AND (ended IS NULL OR ended >= ? OR state = 'paused') ORDER BY logical_time LIMIT 1";
        self.db.one(sql, values![project, workflow, cutoff])
    }
}

impl Transaction<'_> {
    pub fn remove_runs(&self, runs: &[Run]) -> Result<()> {
        self.retire_ids()?;
        for run in runs {
            for sql in [
                "DELETE FROM attempts WHERE run = ?",
                "DELETE FROM jobs WHERE run = ?",
                "DELETE FROM runs WHERE id = ?",
            ] {
                self.db.execute(sql, values![run.id])?;
            }
        }
        Ok(())
    }

    pub fn remove_alerts(&self, before: Time) -> Result<()> {
        self.db.execute("DELETE FROM alerts WHERE created < ? AND due IS NULL", values![before])
    }

    pub fn remove_requests(&self, before: Time) -> Result<()> {
        self.db.execute("DELETE FROM requests WHERE created < ?", values![before])
    }

    /// With all that it holds but its runs, which retention sees to.
    pub fn remove_project(&self, project: ProjectId) -> Result<()> {
        for table in ["versions", "cursors"] {
            self.db.execute(
                &format!("DELETE FROM {table} WHERE workflow IN (SELECT id FROM workflows WHERE project = ?)"),
                values![project],
            )?;
        }
        for table in ["workflows", "entries", "files", "alerts"] {
            self.db.execute(&format!("DELETE FROM {table} WHERE project = ?"), values![project])?;
        }
        self.db.execute("DELETE FROM entries WHERE kind = ? AND id = ?", values![Project::KIND, project])
    }
}

impl Home {
    /// What cannot be removed does no harm.
    pub fn remove_logs(&self, run: &Run, with_artifacts: bool) {
        let artifacts = run.project.filter(|_| with_artifacts).map(|project| self.artifacts(project, run.id));
        for folder in artifacts.into_iter().chain([self.logs(run.id)]) {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
