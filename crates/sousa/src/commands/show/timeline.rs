//! A run's jobs as bars on one time axis, with the critical path marked.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;
use sousa_model::{Attempt, JobState, Time, units};

use crate::report::{Entry, Reader, Report, attempt_state};
use crate::text;

const MOST_ROWS: usize = 100;
/// A stretch in which nothing ran, as before a resume, is drawn no longer than this share of the rest.
const GAP_SHARE: i64 = 4;

struct Row {
    cells: Vec<String>,
    is_critical: bool,
    /// Start, end and state of each attempt.
    spans: Vec<(Time, Time, &'static str)>,
}

pub fn print(out: &mut impl Write, reader: &mut Reader, report: &Report, all: bool) -> Result<()> {
    let mut table = Table {
        reader,
        rows: Vec::new(),
        left_out: 0,
        most: if all { usize::MAX } else { MOST_ROWS },
        now: Time::now(),
    };
    let path = table.add(report, 0, true)?;
    let Table { mut rows, left_out, .. } = table;

    let axis = Axis::new(rows.iter().flat_map(|row| &row.spans).map(|&(start, end, _)| (start, end)).collect());
    let widest = |column: usize| {
        rows.iter().map(|row| console::measure_text_width(&row.cells[column]).max(6) + 2).max().unwrap_or(0)
    };
    let columns = console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let room = columns.unwrap_or(120).saturating_sub((1..6).map(widest).sum::<usize>() + 1);
    let width = room.saturating_sub(widest(0)).clamp(12, 60);
    // On a terminal, long names give way, or every row would wrap.
    for row in rows.iter_mut().filter(|_| columns.is_some()) {
        row.cells[0] = console::truncate_str(&row.cells[0], room.saturating_sub(width + 2).max(12), "…").into_owned();
    }
    let line = |row: &Row| row.cells.iter().cloned().chain([axis.bar(row, width)]).collect();
    let heading = text::heading(["  TASK", "STATE", "TRIES", "TOOK", "CPU", "MEMORY", "TIMELINE"]);
    text::table(out, &[heading].into_iter().chain(rows.iter().map(line)).collect::<Vec<_>>())?;
    if left_out > 0 {
        writeln!(out, "  and {left_out} more, which --all lists")?;
    }

    let mut names: Vec<&str> = path.iter().map(|&task| &*report.view.workflow().tasks[task].name).collect();
    if names.len() > 12 && !all {
        names.splice(6..names.len() - 5, ["…"]);
    }
    if !names.is_empty() {
        writeln!(out, "\n* critical path: {}", names.join(" → "))?;
    }
    Ok(())
}

struct Table<'a, 'r> {
    reader: &'a mut Reader<'r>,
    rows: Vec<Row>,
    left_out: usize,
    most: usize,
    now: Time,
}

impl Table<'_, '_> {
    /// Adds a run's rows, with those of its sub-workflows below their callers. Gives its critical path.
    fn add(&mut self, report: &Report, depth: usize, is_on_path: bool) -> Result<Vec<usize>> {
        let path = report.critical_path();
        let critical: HashSet<usize> = path.iter().copied().filter(|_| is_on_path).collect();
        // Of too many, those that need attention are kept, and then those on the critical path.
        let mut entries: Vec<(usize, Entry)> = report.entries().enumerate().collect();
        let needs_attention = |entry: &Entry| {
            matches!(entry.job.state, JobState::Failed | JobState::Stopped | JobState::Running | JobState::Retrying)
        };
        entries
            .sort_by_key(|(_, entry)| (!needs_attention(entry), entry.item.is_some(), !critical.contains(&entry.task)));
        let room = entries.len().min(self.most);
        self.most -= room;
        self.left_out += entries.drain(room..).count();
        entries.sort_by_key(|(position, _)| *position);

        let end = |attempt: &Attempt| attempt.end.as_ref().map_or(self.now, |end| end.at);
        let mut last_item = None;
        let rows: Vec<(Row, Entry)> = entries
            .into_iter()
            .map(|(_, entry)| {
                let attempts = report.attempts_under(entry);
                let last = attempts.iter().max_by_key(|attempt| end(attempt));
                if entry.item.is_none() {
                    last_item = last.map(|attempt| &attempt.job);
                }
                let is_critical =
                    critical.contains(&entry.task) && (entry.item.is_none() || last_item == Some(&entry.job.key));
                let spans: Vec<_> =
                    attempts.iter().map(|attempt| (attempt.started, end(attempt), attempt_state(attempt))).collect();
                let indent = "  ".repeat(depth + usize::from(entry.item.is_some()));
                let state = if entry.job.state == JobState::Waiting && report.run().state.is_ended() {
                    "not run"
                } else {
                    entry.job.state.into()
                };
                let cells = [
                    format!("{} {indent}{}", if is_critical { '*' } else { ' ' }, entry.job.key),
                    text::state(state) + if attempts.iter().any(|attempt| attempt.warned) { ", slow" } else { "" },
                    if entry.job.attempts == 0 { String::new() } else { entry.job.attempts.to_string() },
                    if spans.is_empty() {
                        String::new()
                    } else {
                        units::duration(Axis::new(spans.iter().map(|span| (span.0, span.1)).collect()).busy())
                    },
                ];
                (Row { cells: cells.into_iter().chain(super::usage(&attempts)).collect(), is_critical, spans }, entry)
            })
            .collect();

        for (row, entry) in rows {
            let (is_critical, depth) = (row.is_critical, depth + 1 + usize::from(entry.item.is_some()));
            self.rows.push(row);
            if let Some(child) = entry.job.child {
                let child = self.reader.read(child)?;
                self.add(&child, depth, is_critical)?;
            }
        }
        Ok(path)
    }
}

/// The stretches in which something ran, each with where it starts on the axis.
struct Axis {
    stretches: Vec<(Time, Time, i64)>,
    length: i64,
}

impl Axis {
    fn new(mut spans: Vec<(Time, Time)>) -> Axis {
        spans.sort();
        let mut axis = Axis { stretches: Vec::new(), length: 0 };
        for (start, end) in spans {
            match axis.stretches.last_mut() {
                Some((_, last, _)) if start <= *last => *last = end.max(*last),
                _ => axis.stretches.push((start, end.max(start), 0)),
            }
        }
        let (longest_gap, mut previous) = (axis.busy().as_micros() as i64 / GAP_SHARE, None::<Time>);
        for (start, end, offset) in &mut axis.stretches {
            *offset = axis.length + previous.map_or(0, |previous| (start.0 - previous.0).min(longest_gap));
            (axis.length, previous) = (*offset + end.0 - start.0, Some(*end));
        }
        axis
    }

    fn busy(&self) -> std::time::Duration {
        self.stretches.iter().map(|(start, end, _)| end.since(*start)).sum()
    }

    fn column(&self, time: Time, width: usize) -> usize {
        let (start, _, offset) =
            self.stretches[self.stretches.partition_point(|stretch| stretch.0 <= time).saturating_sub(1)];
        ((offset + time.0 - start.0).max(0) as f64 / self.length.max(1) as f64 * width as f64).round() as usize
    }

    fn bar(&self, row: &Row, width: usize) -> String {
        let mut states = vec![None; width];
        for &(start, end, state) in &row.spans {
            let first = self.column(start, width).min(width - 1);
            states[first..self.column(end, width).clamp(first + 1, width)].fill(Some(state));
        }
        let draw = |same: &[Option<&str>]| match same[0] {
            Some(state) => {
                text::style_of(state).apply_to(if row.is_critical { "█" } else { "▒" }.repeat(same.len())).to_string()
            }
            None => " ".repeat(same.len()),
        };
        states.chunk_by(PartialEq::eq).map(draw).collect()
    }
}
