use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, bail};
use sousa_model::{Attempt, AttemptId, JobState, Run, RunId};
use sousa_store::Store;

use crate::arguments::LogOptions;
use crate::labels::{Labels, is_within};
use crate::report::Reader;
use crate::setup::{Setup, find_run};
use crate::{tail, text};

const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub fn logs(setup: &Setup, run: &str, task: Option<&str>, options: &LogOptions) -> Result<()> {
    let store = setup.store()?;
    let run = find_run(&store, run)?;
    let mut printer = Printer::new(&store, &run, task, options, AttemptId(0));
    let mut found = printer.find_new()?;

    // Without a task, and while following, the earlier attempts belong to the story too.
    if let (Some(task), None) = (task, options.attempt) {
        let latest: HashMap<String, AttemptId> = found.iter().map(|log| (log.label.clone(), log.attempt.id)).collect();
        found.retain(|log| latest[&log.label] == log.attempt.id);
        if let [Log { attempt: Attempt { number: number @ 2.., .. }, .. }] = found[..] {
            text::say(&format!("This is attempt {number} of `{task}`; --attempt shows an earlier one."));
        }
    }
    let mut awaited = None;
    if let Some(label) = task.filter(|_| found.is_empty() || options.follow) {
        let mut reader = Reader::new(&store, &setup.settings);
        let (report, task, item) = match reader.find(run.id, label) {
            // An item, or a task of a sub-workflow, that is yet to come.
            Err(_) if options.follow && !run.state.is_ended() && label.contains(['[', '/']) => {
                reader.find(run.id, label.split(['[', '/']).next().unwrap_or(label))?
            }
            place => place?,
        };
        let entry = report.entry(task, item);
        awaited = Some((report.run().id, entry.job.key.task.to_string()));
        match options.attempt {
            _ if options.follow && !entry.job.state.is_ended() && !run.state.is_ended() || !found.is_empty() => {}
            Some(number) => bail!("`{label}` has no attempt {number}; `sousa show {} '{label}'` lists them", run.id),
            None => text::say(&format!("`{label}` has no log: it {}", report.why(entry))),
        }
    }
    printer.open = found;
    printer.print(awaited)
}

/// Prints a run's logs from a thread, beside the process that drives it.
pub struct Follower(JoinHandle<Result<()>>);

pub fn follow_beside(setup: &Setup, run: &Run, after: AttemptId) -> Result<Follower> {
    let (store, run) = (setup.store()?, run.clone());
    Ok(Follower(std::thread::spawn(move || {
        Printer::new(&store, &run, None, &LogOptions { follow: true, ..LogOptions::default() }, after).print(None)
    })))
}

impl Follower {
    /// Waits for the last lines. A reader that has gone away is no concern of the run's.
    pub fn finish(self) {
        let _ = self.0.join();
    }
}

struct Log {
    attempt: Attempt,
    label: String,
    /// How much of it is printed.
    offset: Option<u64>,
}

struct Printer<'a> {
    store: &'a Store,
    run: &'a Run,
    task: Option<&'a str>,
    options: &'a LogOptions,
    labels: Labels,
    newest: AttemptId,
    open: Vec<Log>,
    /// The log that was printed from last, and whether its last line was ended.
    current: Option<(AttemptId, bool)>,
}

impl<'a> Printer<'a> {
    fn new(
        store: &'a Store,
        run: &'a Run,
        task: Option<&'a str>,
        options: &'a LogOptions,
        after: AttemptId,
    ) -> Printer<'a> {
        Printer {
            store,
            run,
            task,
            options,
            labels: Labels::new(run.id),
            newest: after,
            open: Vec::new(),
            current: None,
        }
    }

    fn find_new(&mut self) -> Result<Vec<Log>> {
        let mut found = Vec::new();
        for attempt in self.store.family_attempts(self.run.root, self.newest)? {
            self.newest = attempt.id;
            if attempt.job.run != self.run.id && self.labels.of(&attempt.job).is_none() {
                self.store.family(self.run.root)?.iter().for_each(|run| self.labels.add(run));
            }
            let label =
                self.labels.of(&attempt.job).filter(|label| self.task.is_none_or(|task| is_within(label, task)));
            let is_wanted =
                attempt.child.is_none() && self.options.attempt.is_none_or(|number| number == attempt.number);
            found.extend(label.filter(|_| is_wanted).map(|label| Log { attempt, label, offset: None }));
        }
        Ok(found)
    }

    /// Prints what there is and, when following, what comes, until the run or the `awaited` task has ended.
    fn print(mut self, awaited: Option<(RunId, String)>) -> Result<()> {
        loop {
            // Asked first, so that nothing written before the end is missed.
            let is_over = !self.options.follow || self.is_over(awaited.as_ref())?;
            if self.options.follow {
                let new = self.find_new()?;
                self.open.extend(new.into_iter().map(|log| Log { offset: Some(0), ..log }));
            }
            for mut log in std::mem::take(&mut self.open) {
                let has_ended = log.attempt.end.is_some()
                    || self.store.attempt(log.attempt.id)?.is_none_or(|now| now.end.is_some());
                self.print_more(&mut log)?;
                self.open.extend((!has_ended).then_some(log));
            }
            if is_over {
                return Ok(());
            }
            std::thread::sleep(LOOK_AGAIN);
        }
    }

    fn is_over(&self, awaited: Option<&(RunId, String)>) -> Result<bool> {
        let (home, root) = (self.store.home(), self.run.root);
        // The tasks of an interrupted run go on printing.
        let is_alive = sousa_control::is_owned(home, root)
            || self.open.iter().any(|log| sousa_worker::is_supervised(&home.record(root, log.attempt.id)));
        let task = awaited.map(|(run, task)| self.store.task_state(*run, task)).transpose()?.flatten();
        Ok(!is_alive
            || task.is_some_and(JobState::is_ended)
            || self.store.run(self.run.id)?.is_none_or(|run| run.state.is_ended()))
    }

    fn print_more(&mut self, log: &mut Log) -> io::Result<()> {
        let mut file = match File::open(self.store.home().log(log.attempt.job.run, log.attempt.id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                log.offset = Some(0);
                return Ok(());
            }
            file => file?,
        };
        let start = match (log.offset, self.options.tail) {
            (None, Some(lines)) => tail::start_of_last(&file, lines, u64::MAX)?,
            (offset, _) => offset.unwrap_or(0),
        };
        let (end, mut out) = (file.metadata()?.len(), io::stdout().lock());
        log.offset = Some(end);
        if end <= start {
            return Ok(());
        }
        if self.current.is_none_or(|(attempt, _)| attempt != log.attempt.id) {
            out.write_all(if self.current.is_some_and(|(_, is_ended)| !is_ended) { b"\n" } else { b"" })?;
            // One job's log comes bare, so that it can be piped.
            if self.task != Some(&log.label) {
                let number =
                    if log.attempt.number > 1 { format!(" (attempt {})", log.attempt.number) } else { String::new() };
                writeln!(out, "{}", console::style(format!("==> {}{number} <==", log.label)).bold())?;
            }
        }
        let mut last = [0];
        file.read_exact_at(&mut last, end - 1)?;
        self.current = Some((log.attempt.id, last == *b"\n"));
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut file.take(end - start), &mut out)?;
        out.flush()
    }
}
