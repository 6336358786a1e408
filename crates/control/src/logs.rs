//! A run's logs as one stream. It gives stretches of files, so its memory does not grow with them.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use sousa_api::{Code, DetailQuery, LogQuery};
use sousa_model::{Attempt, AttemptId, JobState, Labels, Run, RunId, is_within};
use sousa_store::{Home, Store};

use crate::{Reader, Result, find, tail};

pub struct LogReader {
    home: Home,
    run: Run,
    query: LogQuery,
    /// The task whose end also ends a following.
    awaited: Option<(RunId, String)>,
    labels: Labels,
    newest: AttemptId,
    /// To be read in this round, each with whether its attempt had ended before that.
    due: VecDeque<(Log, bool)>,
    open: Vec<Log>,
    /// The log that was given from last, and whether its last line was ended.
    current: Option<(AttemptId, bool)>,
    /// A remark for the reader, apart from the stream.
    pub note: Option<String>,
}

struct Log {
    attempt: Attempt,
    label: String,
    /// How much of it is given.
    offset: Option<u64>,
}

/// A heading, which may be empty, and a stretch of a log.
pub type Piece = io::Chain<io::Cursor<String>, io::Take<File>>;

impl LogReader {
    /// How long to wait between two looks.
    pub const PAUSE: Duration = Duration::from_millis(50);

    pub fn open(reader: Reader, id: RunId, query: LogQuery) -> Result<LogReader> {
        let (store, newest) = (reader.store, AttemptId(query.after.unwrap_or(0)));
        let mut logs = LogReader {
            home: store.home().clone(),
            run: find(store, id)?,
            query,
            awaited: None,
            labels: Labels::new(id),
            newest,
            due: VecDeque::new(),
            open: Vec::new(),
            current: None,
            note: None,
        };
        logs.open = logs.find_new(store)?;
        let (Some(label), follows) = (logs.query.task.clone(), logs.follows()) else { return Ok(logs) };
        // Without a task, and from here on while following, the earlier attempts belong to the story too.
        if logs.query.attempt.is_none() {
            let latest: HashMap<String, AttemptId> =
                logs.open.iter().map(|log| (log.label.clone(), log.attempt.id)).collect();
            logs.open.retain(|log| latest[&log.label] == log.attempt.id);
            if let [Log { attempt: Attempt { number: number @ 2.., .. }, .. }] = logs.open[..] {
                logs.note = Some(format!("This is attempt {number} of `{label}`; --attempt shows an earlier one."));
            }
        }
        if logs.open.is_empty() || follows {
            let is_coming = follows && !logs.run.state.is_ended();
            let look = |label: &str| {
                reader.detail(id, &DetailQuery { task: Some(label.into()), brief: Some(true) }, |_| Default::default())
            };
            let detail = match look(&label) {
                // An item, or a task of a sub-workflow, that is yet to come.
                Err(_) if is_coming && label.contains(['[', '/']) => {
                    look(label.split(['[', '/']).next().unwrap_or(&label))?
                }
                detail => detail?,
            };
            let Some(job) = detail.focused() else { return Ok(logs) };
            logs.awaited = Some((detail.run.id, job.name.clone()));
            match logs.query.attempt {
                _ if is_coming && !job.state.is_ended() || !logs.open.is_empty() => {}
                Some(number) => {
                    return Err(Code::NotFound
                        .because(format!("`{label}` has no attempt {number}; `sousa show {id} '{label}'` lists them"))
                        .at("attempt")
                        .into());
                }
                None => logs.note = Some(format!("`{label}` has no log: it {}", job.why())),
            }
        }
        Ok(logs)
    }

    fn follows(&self) -> bool {
        self.query.follow.unwrap_or(false)
    }

    fn find_new(&mut self, store: &Store) -> Result<Vec<Log>> {
        let mut attempts = Vec::new();
        store.snapshot(|| {
            store.family(self.run.root)?.iter().try_for_each(|run| {
                run.parent.iter().for_each(|caller| self.labels.add(run.id, caller.run, caller));
                store.attempts(run.id, self.newest).map(|found| attempts.extend(found))
            })
        })?;
        attempts.sort_by_key(|attempt| attempt.id);
        self.newest = attempts.last().map_or(self.newest, |last| last.id);
        let LogQuery { task, attempt: number, .. } = &self.query;
        let log = |attempt: Attempt| {
            let label = self
                .labels
                .of(attempt.job.run, &attempt.job)
                .filter(|label| task.as_ref().is_none_or(|task| is_within(label, task)))?;
            (attempt.child.is_none() && number.is_none_or(|number| number == attempt.number)).then_some(Log {
                attempt,
                label,
                offset: None,
            })
        };
        Ok(attempts.into_iter().filter_map(log).collect())
    }

    /// Starts a round of [`LogReader::piece`], and tells whether it is the last.
    pub fn look(&mut self, store: &Store) -> Result<bool> {
        // Asked first, so that nothing written before the end is missed.
        let is_over = !self.follows() || self.is_over(store)?;
        if self.follows() {
            let new = self.find_new(store)?;
            self.open.extend(new.into_iter().map(|log| Log { offset: Some(0), ..log }));
        }
        for log in std::mem::take(&mut self.open) {
            let has_ended = is_over
                || log.attempt.end.is_some()
                || store.attempt(log.attempt.id)?.is_none_or(|now| now.end.is_some());
            self.due.push_back((log, has_ended));
        }
        Ok(is_over)
    }

    fn is_over(&self, store: &Store) -> Result<bool> {
        // The tasks of an interrupted run go on printing.
        let is_alive = self.run.project.is_some()
            || crate::is_owned(&self.home, self.run.root)
            || self.open.iter().any(|log| sousa_worker::is_supervised(&self.home.record(&self.run, log.attempt.id)));
        let task = self.awaited.as_ref().map(|(run, task)| store.task_state(*run, task)).transpose()?.flatten();
        Ok(!is_alive
            || task.is_some_and(JobState::is_ended)
            || store.run(self.run.id)?.is_none_or(|run| run.state.is_ended()))
    }

    /// The next of this round.
    pub fn piece(&mut self) -> io::Result<Option<Piece>> {
        while let Some((mut log, has_ended)) = self.due.pop_front() {
            let piece = self.more_of(&mut log)?;
            self.open.extend((!has_ended).then_some(log));
            if piece.is_some() {
                return Ok(piece);
            }
        }
        Ok(None)
    }

    fn more_of(&mut self, log: &mut Log) -> io::Result<Option<Piece>> {
        let mut file = match File::open(self.home.log(log.attempt.job.run, log.attempt.id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                log.offset = Some(0);
                return Ok(None);
            }
            file => file?,
        };
        let start = match (log.offset, self.query.tail) {
            (None, Some(lines)) => tail::start_of_last(&file, lines, self.query.reach.unwrap_or(u64::MAX))?,
            (offset, _) => offset.unwrap_or(0),
        };
        let end = file.metadata()?.len();
        log.offset = Some(end);
        if end <= start {
            return Ok(None);
        }
        let mut heading = String::new();
        if self.current.is_none_or(|(attempt, _)| attempt != log.attempt.id) {
            heading.extend(self.current.is_some_and(|(_, is_ended)| !is_ended).then_some('\n'));
            // One job's log comes bare, so that it can be piped.
            if self.query.task.as_ref() != Some(&log.label) {
                let number =
                    if log.attempt.number > 1 { format!(" (attempt {})", log.attempt.number) } else { String::new() };
                heading += &format!("==> {}{number} <==\n", log.label);
            }
        }
        let mut last = [0];
        file.read_exact_at(&mut last, end - 1)?;
        self.current = Some((log.attempt.id, last == *b"\n"));
        file.seek(SeekFrom::Start(start))?;
        Ok(Some(io::Cursor::new(heading).chain(file.take(end - start))))
    }
}
