//! How states, times and tables look.

use std::io::{self, IsTerminal, Read, Write};

use console::{Alignment, Style, measure_text_width, pad_str};
use jiff::tz::TimeZone;
use sousa_api::RunSummary;
use sousa_params::moment;

/// How much of the end of a log is looked at for its last lines.
pub const LOG_REACH: u64 = 8 * 1024;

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

pub fn state<'a>(state: impl Into<&'a str>) -> String {
    let state = state.into();
    style_of(state).apply_to(state).to_string()
}

/// The zone that times are shown in where they have none of their own.
pub fn here() -> TimeZone {
    moment::stored_zone(&moment::local_zone())
}

pub fn logical_time(run: &RunSummary) -> String {
    moment::named(run.logical_time.0, &moment::stored_zone(&run.zone))
}

/// The last lines of a log, made safe to show among other text.
pub fn log_lines(bytes: &[u8]) -> Vec<String> {
    // Of a line that redraws itself, such as a progress bar, only the last state counts.
    let clean =
        |line: &str| console::strip_ansi_codes(line.rsplit('\r').next().unwrap_or(line)).replace(char::is_control, " ");
    String::from_utf8_lossy(bytes).lines().map(clean).collect()
}

/// Asked for unseen on a terminal, and otherwise read from standard input: all of it, or one line.
pub fn read_hidden(what: &str, is_line: bool) -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(format!("{what}: "))?);
    }
    let mut text = String::new();
    if is_line { io::stdin().read_line(&mut text) } else { io::stdin().read_to_string(&mut text) }
        .map_err(|error| anyhow::anyhow!("cannot read standard input: {error}"))?;
    let text = text.trim_start_matches('\u{feff}');
    anyhow::ensure!(
        !text.is_empty(),
        "{} is to come on standard input, which is empty; pipe it in",
        what.to_lowercase()
    );
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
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
