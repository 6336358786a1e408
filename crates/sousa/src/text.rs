//! How states, times and tables look.

use std::io::{self, Write};

use console::{Alignment, Style, measure_text_width, pad_str};
use jiff::tz::TimeZone;
use sousa_model::{Run, Time};
use sousa_params::moment;

/// Progress and remarks go to standard error. If no one is reading that, the work still goes on.
pub fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(line: &str) {
    say(&format!("{} {line}", console::style("warning:").for_stderr().yellow().bold()));
}

/// The colour of a run's, a job's or an attempt's state.
pub fn style_of(state: &str) -> Style {
    match state {
        "succeeded" => Style::new().green(),
        "failed" | "timed_out" | "lost" | "refused" => Style::new().red(),
        "running" => Style::new().cyan(),
        "skipped" | "disabled" | "excluded" | "waiting" | "queued" => Style::new().dim(),
        _ => Style::new().yellow(),
    }
}

pub fn state(state: &str) -> String {
    style_of(state).apply_to(state).to_string()
}

/// A run's zone. One that this machine does not know is shown as UTC, with its offset.
pub fn zone_of(run: &Run) -> TimeZone {
    moment::zone(&run.zone).unwrap_or(TimeZone::UTC)
}

pub fn local(time: Time, zone: &TimeZone) -> String {
    moment::in_zone(time, zone).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn logical_time(time: Time, zone: &TimeZone) -> String {
    let name = zone.iana_name().map_or_else(|| moment::in_zone(time, zone).strftime("%:z").to_string(), String::from);
    format!("{} {name}", local(time, zone))
}

pub fn rfc3339(time: Time, zone: &TimeZone) -> String {
    time.timestamp().display_with_offset(zone.to_offset(time.timestamp())).to_string()
}

/// Lines up columns by their width on screen, which for Chinese is not their length.
pub fn table(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    let width =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| measure_text_width(cell)).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    for row in rows {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None)).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

pub fn heading<const N: usize>(titles: [&str; N]) -> Vec<String> {
    titles.map(|title| console::style(title).bold().to_string()).into()
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}
