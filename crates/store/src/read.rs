use rusqlite::{Params, Row, params};
use sousa_model::{Attempt, AttemptId, DefinitionId, JobState, Run, RunId, RunState, Source, Stored, Time};

use crate::error::InStore;
use crate::rows::{self, ATTEMPT, JOB, RUN};
use crate::{Result, Store};

/// Which runs to list.
#[derive(Default)]
pub struct RunFilter {
    pub workflow: Option<String>,
    pub state: Option<RunState>,
    /// Only runs that were created since then.
    pub since: Option<Time>,
    pub with_sub_workflows: bool,
    pub limit: u32,
}

impl Store {
    /// Has all that `read` reads come from one moment.
    pub fn snapshot<T, E: From<crate::Error>>(
        &self,
        read: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        self.execute("BEGIN")?;
        let result = read();
        self.execute("COMMIT")?;
        result
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        Ok(self.query(&format!("SELECT {RUN} FROM runs WHERE id = ?"), [id.0], rows::run)?.pop())
    }

    /// Newest first.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        let sql = format!(
            "SELECT {RUN} FROM runs WHERE (?1 OR id = root) AND workflow = ifnull(?2, workflow) AND state = ifnull(?3, state) \
             AND created >= ?5 ORDER BY id DESC LIMIT ?4"
        );
        let state = filter.state.map(<&str>::from);
        self.query(
            &sql,
            params![
                filter.with_sub_workflows,
                filter.workflow,
                state,
                filter.limit,
                filter.since.map_or(i64::MIN, |time| time.0)
            ],
            rows::run,
        )
    }

    /// A run and those of its sub-workflows, oldest first.
    pub fn family(&self, root: RunId) -> Result<Vec<Run>> {
        self.query(&format!("SELECT {RUN} FROM runs WHERE root = ? ORDER BY id"), [root.0], rows::run)
    }

    pub fn stored(&self, run: Run) -> Result<Stored> {
        let jobs = self.query(&format!("SELECT {JOB} FROM jobs WHERE run = ?"), [run.id.0], rows::job)?;
        let sql = format!("SELECT {ATTEMPT} FROM attempts WHERE run = ? AND ended IS NULL ORDER BY id");
        Ok(Stored { attempts: self.query(&sql, [run.id.0], rows::attempt)?, run, jobs })
    }

    /// The state of a task's job, if one is stored.
    pub fn task_state(&self, run: RunId, task: &str) -> Result<Option<JobState>> {
        let sql = "SELECT state FROM jobs WHERE run = ? AND task = ? AND item = ''";
        Ok(self.query(sql, params![run.0, task], |row| rows::word(row, 0))?.pop())
    }

    /// Oldest first.
    pub fn attempts(&self, run: RunId) -> Result<Vec<Attempt>> {
        self.query(&format!("SELECT {ATTEMPT} FROM attempts WHERE run = ? ORDER BY id"), [run.0], rows::attempt)
    }

    /// The attempts of a run and its sub-workflows that came after `after`, oldest first.
    pub fn family_attempts(&self, root: RunId, after: AttemptId) -> Result<Vec<Attempt>> {
        let sql = format!(
            "SELECT {ATTEMPT} FROM attempts WHERE run IN (SELECT id FROM runs WHERE root = ?) AND id > ? ORDER BY id"
        );
        self.query(&sql, [root.0, after.0], rows::attempt)
    }

    pub fn attempt(&self, id: AttemptId) -> Result<Option<Attempt>> {
        Ok(self.query(&format!("SELECT {ATTEMPT} FROM attempts WHERE id = ?"), [id.0], rows::attempt)?.pop())
    }

    /// Whether any command still waits for the run's owner.
    pub fn has_commands(&self, run: RunId) -> Result<bool> {
        Ok(!self.query("SELECT 1 FROM commands WHERE run = ?", [run.0], |_| Ok(()))?.is_empty())
    }

    pub fn definition(&self, id: DefinitionId) -> Result<Vec<Source>> {
        let sql = "SELECT path, text, links FROM definition_files WHERE definition = ? ORDER BY position";
        self.query(sql, [id.0], |row| Ok(Source { path: row.get(0)?, text: row.get(1)?, links: rows::json(row, 2)? }))
    }

    pub(crate) fn query<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let statement = self.connection.prepare_cached(sql);
        statement.and_then(|mut statement| statement.query_map(values, read)?.collect()).in_store(&self.home)
    }
}
