//! Reads runs, jobs and attempts.

use std::cmp::Reverse;
use std::time::Duration;

use sousa_model::catalog::Project;
use sousa_model::{Attempt, AttemptId, BackfillId, JobState, Past, ProjectId, Run, RunId, RunState, Stored, Time};

use crate::rows::{self, ATTEMPT, JOB, RUN};
use crate::sql::{Bind, Word};
use crate::{GLOBAL, Result, Store};

/// Stands for the project of the runs of `sousa run`, which have none.
pub const LOCAL: ProjectId = ProjectId(0);

/// The runs that say something about their logical time.
const COUNTS: &str = "(begun = 1 OR state IN ('queued', 'paused'))";

/// Which runs to list.
#[derive(Clone, Default)]
pub struct RunFilter {
    /// All of them, if absent.
    pub projects: Option<Vec<ProjectId>>,
    pub workflow: Option<String>,
    /// Any of them, if empty.
    pub states: Vec<RunState>,
    /// Only runs that were created since then.
    pub since: Option<Time>,
    pub backfill: Option<BackfillId>,
    pub before: Option<RunId>,
    pub with_sub_workflows: bool,
    pub limit: Option<usize>,
}

impl Store {
    /// Has all that `read` reads come from one moment.
    pub fn snapshot<T, E: From<crate::Error>>(
        &self,
        read: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let _snapshot = self.open_transaction(false)?;
        read()
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        Ok(self.db.all(&format!("SELECT {RUN} FROM runs WHERE id = ?"), values![id], rows::run)?.pop())
    }

    /// Newest first. Each project and state is read apart, as an index then gives the runs in their order.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        let every = || {
            Ok(self.entries::<Project>(GLOBAL)?.iter().map(|project| ProjectId(project.id)).chain([LOCAL]).collect())
        };
        let projects: Vec<ProjectId> = filter.projects.clone().map_or_else(every, Ok)?;
        // Ids go with the time of creation, but for a clock that was set back.
        let first =
            "SELECT min(id) FROM (SELECT id FROM runs WHERE created >= ? ORDER BY created LIMIT 1000) AS earliest";
        let Some(mut first) = filter.since.map_or(Ok(Some(RunId(0))), |since| self.db.one(first, values![since]))?
        else {
            return Ok(Vec::new());
        };
        let (before, since, limit) = (
            filter.before.unwrap_or(RunId(i64::MAX)),
            filter.since.unwrap_or(Time::MIN),
            filter.limit.unwrap_or(usize::MAX),
        );
        let states: Vec<_> = if filter.states.is_empty() {
            vec![None]
        } else {
            filter.states.iter().map(|&state| Some(Word(state))).collect()
        };
        let mut runs: Vec<Run> = Vec::new();
        for (project, state) in projects.iter().flat_map(|project| states.iter().map(move |state| (project, state))) {
            // See the indexes.
            let id = match (filter.backfill, &filter.workflow, state) {
                (Some(_), ..) => "(id | 0)",
                (_, None, None) => "(id + 0)",
                (_, Some(_), None) => "(id - 0)",
                (_, None, Some(_)) => "(id * 1)",
                (_, Some(_), Some(_)) => "(id / 1)",
            };
            let range = format!("project = ? AND {id} >= ? AND {id} < ? AND created + 0 >= ?");
            let terms = [
                (&*range, Some(values![project, first, before, since].to_vec())),
                ("workflow = ?", filter.workflow.as_ref().map(|name| vec![name.bind()])),
                ("state = ?", state.as_ref().map(|state| vec![state.bind()])),
                ("backfill = ?", filter.backfill.as_ref().map(|id| vec![id.bind()])),
                ("id - root = 0", (!filter.with_sub_workflows).then(Vec::new)),
            ];
            let (terms, values): (Vec<&str>, Vec<_>) =
                terms.into_iter().filter_map(|(term, values)| Some((term, values?))).unzip();
            let sql = format!("SELECT {RUN} FROM runs WHERE {} ORDER BY {id} DESC LIMIT ?", terms.join(" AND "));
            runs.extend(self.db.all(&sql, &[values.concat(), vec![limit.bind()]].concat(), rows::run)?);
            runs.sort_by_key(|run| Reverse(run.id));
            runs.truncate(limit);
            first = runs.last().filter(|_| runs.len() == limit).map_or(first, |last| last.id);
        }
        Ok(runs)
    }

    /// The outermost runs of these projects that have not ended, oldest first.
    pub fn unended(&self, projects: Option<Vec<ProjectId>>) -> Result<Vec<Run>> {
        Ok(self
            .runs(&RunFilter { projects, states: RunState::UNENDED.into(), ..RunFilter::default() })?
            .into_iter()
            .rev()
            .collect())
    }

    /// The runs with a logical time from `from` on and before `to` that have begun or still may, earliest first.
    pub fn past(&self, project: ProjectId, workflow: &str, from: Time, to: Time) -> Result<Vec<Past>> {
        let sql = format!(
            "SELECT id, root, logical_time, state, started, ended, selection IS NULL FROM runs \
             WHERE project = ? AND workflow = ? AND logical_time >= ? AND logical_time < ? AND {COUNTS} ORDER BY logical_time"
        );
        self.db.all(&sql, values![project, workflow, from, to], |row| {
            Ok(Past {
                id: row.next()?,
                root: row.next()?,
                logical_time: row.next()?,
                state: row.word()?,
                started: row.next()?,
                ended: row.next()?,
                is_whole: row.next()?,
            })
        })
    }

    pub fn earliest(&self, project: ProjectId, workflow: &str) -> Result<Option<Time>> {
        self.db.one(
            &format!(
                "SELECT logical_time FROM runs WHERE project = ? AND workflow = ? AND {COUNTS} ORDER BY \
            logical_time LIMIT 1"
            ),
            values![project, workflow],
        )
    }

    /// How many of a backfill's runs are in each state.
    pub fn progress(&self, backfill: BackfillId) -> Result<Vec<(RunState, usize)>> {
        self.db.all(
            "SELECT state, count(*) FROM runs WHERE backfill = ? AND id - root = 0 GROUP BY state",
            values![backfill],
            |row| Ok((row.word()?, row.next()?)),
        )
    }

    /// How long each task took on average in a workflow's last ten successful runs.
    pub fn durations(&self, project: ProjectId, workflow: &str) -> Result<Vec<(String, Duration)>> {
        let sql = "SELECT task, CAST(avg(ended - started) AS BIGINT) FROM attempts WHERE outcome = 'succeeded' AND run IN \
            (SELECT id FROM runs WHERE project = ? AND workflow = ? AND state = 'succeeded' ORDER BY id / 1 DESC LIMIT 10) \
            GROUP BY task";
        self.db.all(sql, values![project, workflow], |row| Ok((row.next()?, Time(row.next()?).since(Time(0)))))
    }

    /// A run and those of its sub-workflows, oldest first.
    pub fn family(&self, root: RunId) -> Result<Vec<Run>> {
        let inner = self.db.all(
            &format!("SELECT {RUN} FROM runs WHERE root = ? AND id <> root ORDER BY id + 0"),
            values![root],
            rows::run,
        )?;
        Ok(self.run(root)?.into_iter().chain(inner).collect())
    }

    pub fn stored(&self, run: Run) -> Result<Stored> {
        let jobs = self.db.all(&format!("SELECT {JOB} FROM jobs WHERE run = ?"), values![run.id], rows::job)?;
        let sql = format!("SELECT {ATTEMPT} FROM attempts WHERE run = ? AND ended IS NULL ORDER BY id + 0");
        Ok(Stored { attempts: self.db.all(&sql, values![run.id], rows::attempt)?, run, jobs })
    }

    /// The state of a task's job, if one is stored.
    pub fn task_state(&self, run: RunId, task: &str) -> Result<Option<JobState>> {
        let sql = "SELECT state FROM jobs WHERE run = ? AND task = ? AND item = ''";
        Ok(self.db.all(sql, values![run, task], |row| row.word())?.pop())
    }

    /// Those that came after `after`, oldest first.
    pub fn attempts(&self, run: RunId, after: AttemptId) -> Result<Vec<Attempt>> {
        self.db.all(
            &format!("SELECT {ATTEMPT} FROM attempts WHERE run = ? AND id + 0 > ? ORDER BY id + 0"),
            values![run, after],
            rows::attempt,
        )
    }

    pub fn attempt(&self, id: AttemptId) -> Result<Option<Attempt>> {
        Ok(self.db.all(&format!("SELECT {ATTEMPT} FROM attempts WHERE id = ?"), values![id], rows::attempt)?.pop())
    }

    /// Whether any command still waits for the run's owner.
    pub fn has_commands(&self, run: RunId) -> Result<bool> {
        Ok(self.db.one::<RunId>("SELECT run FROM commands WHERE run = ?", values![run])?.is_some())
    }

    pub(crate) fn counter(&self, name: &str) -> Result<i64> {
        Ok(self.db.one("SELECT last FROM counters WHERE name = ?", values![name])?.unwrap_or(0))
    }
}
