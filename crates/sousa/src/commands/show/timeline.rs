//! A run's jobs as bars on one time axis, with the critical path marked.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;
use sousa_api::{AttemptDetail, JobDetail, RunDetail};
use sousa_model::{JobState, Time, units};

use crate::commands::outcome::state_name;
use crate::place::Place;
use crate::text;

const MOST_ROWS: usize = 100;
/// A stretch in which nothing ran, as before a resume, is drawn no longer than this share of the rest.
const GAP_SHARE: i64 = 4;

struct Row {
    cells: Vec<String>,
    is_critical: bool,
    /// Start, end and state of each attempt.
    spans: Vec<(Time, Time, std::borrow::Cow<'static, str>)>,
}

pub fn print(out: &mut impl Write, place: &Place, detail: &RunDetail, all: bool) -> Result<()> {
    let mut table = Table {
        place,
        rows: Vec::new(),
        left_out: 0,
        most: if all { usize::MAX } else { MOST_ROWS },
        now: Time::now(),
    };
    table.add(detail, 0, true)?;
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

    let mut names: Vec<&str> = detail.critical_path.iter().map(String::as_str).collect();
    if names.len() > 12 && !all {
        names.splice(6..names.len() - 5, ["…"]);
    }
    if !names.is_empty() {
        writeln!(out, "\n* critical path: {}", names.join(" → "))?;
    }
    Ok(())
}

struct Table<'a> {
    place: &'a Place,
    rows: Vec<Row>,
    left_out: usize,
    most: usize,
    now: Time,
}

impl Table<'_> {
    /// Adds a run's rows, with those of its sub-workflows below their callers.
    fn add(&mut self, detail: &RunDetail, depth: usize, is_on_path: bool) -> Result<()> {
        let critical: HashSet<&String> = detail.critical_path.iter().filter(|_| is_on_path).collect();
        // Of too many, those that need attention are kept, and then those on the critical path.
        let mut jobs: Vec<(usize, &JobDetail)> = detail.jobs().enumerate().collect();
        let needs_attention = |job: &JobDetail| {
            matches!(job.state, JobState::Failed | JobState::Stopped | JobState::Running | JobState::Retrying)
        };
        jobs.sort_by_key(|(_, job)| (!needs_attention(job), job.item.is_some(), !critical.contains(&job.name)));
        let room = jobs.len().min(self.most);
        self.most -= room;
        self.left_out += jobs.drain(room..).count();
        jobs.sort_by_key(|(position, _)| *position);
        let (mut last_item, now) = (None, self.now);
        for (_, job) in jobs {
            if job.item.is_none() {
                last_item =
                    job.attempts_under().max_by_key(|(_, attempt)| attempt.end_or(now)).map(|(owner, _)| &owner.label);
            }
            let attempts: Vec<&AttemptDetail> = job.attempts_under().map(|(_, attempt)| attempt).collect();
            let is_critical = critical.contains(&job.name) && (job.item.is_none() || last_item == Some(&job.label));
            let spans: Vec<_> = attempts
                .iter()
                .map(|attempt| (attempt.started.0, attempt.end_or(now), attempt.state.clone()))
                .collect();
            let depth = depth + usize::from(job.item.is_some());
            let cells = [
                format!("{} {}{}", if is_critical { '*' } else { ' ' }, "  ".repeat(depth), job.label),
                text::state(state_name(job.state, detail))
                    + if attempts.iter().any(|attempt| attempt.slow) { ", slow" } else { "" },
                if job.attempts.is_empty() { String::new() } else { job.attempts.len().to_string() },
                if spans.is_empty() {
                    String::new()
                } else {
                    units::duration(Axis::new(spans.iter().map(|span| (span.0, span.1)).collect()).busy())
                },
            ];
            self.rows.push(Row {
                cells: cells.into_iter().chain(super::usage(&attempts)).collect(),
                is_critical,
                spans,
            });
            if let Some(child) = job.run {
                self.add(&self.place.detail(child, None, false)?, depth + 1, is_critical)?;
            }
        }
        Ok(())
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
        for &(start, end, ref state) in &row.spans {
            let first = self.column(start, width).min(width - 1);
            states[first..self.column(end, width).clamp(first + 1, width)].fill(Some(&**state));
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
