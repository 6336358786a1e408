//! The live part of the display. A thread of its own draws it, so a slow terminal never holds a task up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use console::{Term, style, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};
use sousa_model::{AttemptId, Time, units};

use crate::{tail, text};

const FRAME: Duration = Duration::from_millis(100);
const MOST_ROWS: usize = 12;

enum Update {
    Start(AttemptId, Row),
    End(AttemptId),
    Advance,
    /// A line to keep, and the log whose last line follows it.
    Print(String, Option<PathBuf>),
}

struct Row {
    label: String,
    started: Time,
    log: PathBuf,
}

pub struct Board {
    updates: Sender<Update>,
    /// Dropping the sender ends the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Board {
    pub fn new(done: usize, total: usize) -> Board {
        let look = ProgressStyle::with_template("{msg}{bar:30.cyan/dim} {pos}/{len} tasks, {elapsed}")
            .expect("the template is valid");
        let bar = ProgressBar::new(total as u64).with_position(done as u64).with_style(look.progress_chars("━━─"));
        let ((updates, received), (closing, closed)) = (mpsc::channel(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let mut rows = BTreeMap::new();
            while closed.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
                draw(&bar, &mut rows, received.try_iter());
            }
            draw(&bar, &mut rows, received.try_iter());
            bar.finish_and_clear();
        });
        Board { updates, thread: Some((closing, thread)) }
    }

    pub fn start(&self, attempt: AttemptId, label: String, started: Time, log: PathBuf) {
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

fn draw(bar: &ProgressBar, rows: &mut BTreeMap<AttemptId, Row>, updates: impl Iterator<Item = Update>) {
    let (height, width) = Term::stderr().size();
    // The line itself is never cut; the log's last line gets the room that is left.
    let with_log = |line: String, log: Option<&Path>| {
        let room = usize::from(width).saturating_sub(console::measure_text_width(&line) + 3);
        match log.filter(|_| room > 8).and_then(|log| tail::last_lines(log, 1).pop()) {
            Some(last) => format!("{line}  {}\n", style(truncate_str(&last, room, "…")).for_stderr().dim()),
            None => line + "\n",
        }
    };
    let mut kept = String::new();
    for update in updates {
        match update {
            Update::Start(attempt, row) => _ = rows.insert(attempt, row),
            Update::End(attempt) => _ = rows.remove(&attempt),
            Update::Advance => bar.inc(1),
            Update::Print(line, log) => kept += &with_log(line, log.as_deref()),
        }
    }
    let (most, now) = (MOST_ROWS.min(usize::from(height).saturating_sub(3)), Time::now());
    let row = |Row { label, started, log }: &Row| {
        with_log(
            format!("{} {label} {}", style("▸").for_stderr().cyan(), units::duration(now.since(*started))),
            Some(log),
        )
    };
    let more = (rows.len() > most).then(|| format!("  and {} more\n", rows.len() - most));
    bar.set_message(rows.values().take(most).map(row).chain(more).collect::<String>());
    if !kept.is_empty() {
        bar.println(kept);
    }
}
