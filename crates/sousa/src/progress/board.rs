//! Writes the progress from a thread of its own, so that a slow or stalled reader never holds the run up.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use console::{Term, style, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};
use sousa_model::{AttemptId, Time, units};

use crate::text;

const FRAME: Duration = Duration::from_millis(100);
const MOST_ROWS: usize = 12;

enum Update {
    Start(AttemptId, Row),
    End(AttemptId),
    Advance,
    /// A line for a log file or a pipe.
    Plain(String),
    /// A line to keep, and the log whose last line follows it.
    Print(String, Option<PathBuf>),
}

struct Row {
    label: String,
    started: Time,
    log: Option<PathBuf>,
}

pub struct Board {
    updates: Sender<Update>,
    pub is_live: bool,
    /// Dropping the sender ends the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Board {
    /// With how many tasks are done and how many there are, it keeps a live display below its lines.
    pub fn new(live: Option<(usize, usize)>) -> Board {
        let ((updates, received), (closing, closed)) = (mpsc::channel(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let bar = live.map(|(done, total)| {
                let look = ProgressStyle::with_template("{msg}{bar:30.cyan/dim} {pos}/{len} tasks, {elapsed}");
                let look = look.expect("the template is valid").progress_chars("━━─");
                ProgressBar::new(total as u64).with_position(done as u64).with_style(look)
            });
            let (mut rows, mut is_open) = (BTreeMap::new(), true);
            while is_open {
                is_open = closed.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout);
                match &bar {
                    Some(bar) => draw(bar, &mut rows, received.try_iter()),
                    None => write_plain(received.try_iter()),
                }
            }
            bar.inspect(|bar| bar.finish_and_clear());
        });
        Board { updates, is_live: live.is_some(), thread: Some((closing, thread)) }
    }

    pub fn plain(&self, line: String) {
        let _ = self.updates.send(Update::Plain(line));
    }

    pub fn start(&self, attempt: AttemptId, label: String, started: Time, log: Option<PathBuf>) {
        let _ = self.updates.send(Update::Start(attempt, Row { label, started, log }));
    }

    pub fn end(&self, attempt: AttemptId) {
        let _ = self.updates.send(Update::End(attempt));
    }

    pub fn advance(&self) {
        let _ = self.updates.send(Update::Advance);
    }

    pub fn print(&self, state: &str, line: &str, log: Option<PathBuf>) {
        let mark = match state {
            "succeeded" => "✓",
            "failed" => "✗",
            "skipped" | "blocked" => "-",
            _ => "!",
        };
        let _ = self
            .updates
            .send(Update::Print(format!("{} {line}", text::style_of(state).for_stderr().apply_to(mark)), log));
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if let Some((closing, thread)) = self.thread.take() {
            drop(closing);
            let _ = thread.join();
        }
    }
}

fn write_plain(updates: impl Iterator<Item = Update>) {
    let lines: String =
        updates.filter_map(|update| if let Update::Plain(line) = update { Some(line + "\n") } else { None }).collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

fn draw(bar: &ProgressBar, rows: &mut BTreeMap<AttemptId, Row>, updates: impl Iterator<Item = Update>) {
    let (height, width) = Term::stderr().size();
    // The line itself is never cut; the log's last line gets the room that is left.
    let with_log = |line: String, log: Option<&Path>| {
        let room = usize::from(width).saturating_sub(console::measure_text_width(&line) + 3);
        match log
            .filter(|_| room > 8)
            .and_then(|log| text::log_lines(&sousa_control::tail::last_lines(log, 1, text::LOG_REACH).ok()?).pop())
        {
            Some(last) => format!("{line}  {}\n", style(truncate_str(&last, room, "…")).for_stderr().dim()),
            None => line + "\n",
        }
    };
    let mut kept = String::new();
    for update in updates {
        match update {
            Update::Start(attempt, row) => _ = rows.insert(attempt, row),
            Update::End(attempt) => _ = rows.remove(&attempt),
            Update::Plain(line) => kept += &with_log(line, None),
            Update::Advance => bar.inc(1),
            Update::Print(line, log) => kept += &with_log(line, log.as_deref()),
        }
    }
    let (most, now) = (MOST_ROWS.min(usize::from(height).saturating_sub(3)), Time::now());
    let row = |Row { label, started, log }: &Row| {
        with_log(
            format!("{} {label} {}", style("▸").for_stderr().cyan(), units::duration(now.since(*started))),
            log.as_deref(),
        )
    };
    let more = (rows.len() > most).then(|| format!("  and {} more\n", rows.len() - most));
    bar.set_message(rows.values().take(most).map(row).chain(more).collect::<String>());
    if !kept.is_empty() {
        bar.println(kept);
    }
}
