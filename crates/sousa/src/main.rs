//! The command line.

mod arguments;
mod client;
mod commands;
mod contexts;
mod dates;
mod files;
mod gather;
mod place;
mod progress;
mod setup;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Exit codes: 0 is success, 1 a run that did not succeed, 2 bad input.
pub const FAILED: u8 = 1;
pub const BAD_INPUT: u8 = 2;

/// Ends the program with this code, everything having been said.
#[derive(Debug)]
pub struct Exit(pub u8);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "exit code {}", self.0)
    }
}

impl std::error::Error for Exit {}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == sousa_worker::SUPERVISE) {
        let Err(error) = sousa_worker::supervise(std::env::args().nth(2).as_deref()) else { return ExitCode::SUCCESS };
        text::say(&error.to_string());
        return ExitCode::FAILURE;
    }
    let Err(error) = commands::dispatch(arguments::Arguments::parse()) else { return ExitCode::SUCCESS };
    match (error.downcast_ref(), error.downcast_ref::<io::Error>()) {
        (Some(&Exit(code)), _) => code.into(),
        // The reader has had enough, as `head` does.
        (_, Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        _ => {
            if let Some(refusal) = error.downcast_ref::<sousa_api::Refusal>() {
                files::print_problems(&refusal.problems);
            }
            let _ = writeln!(io::stderr(), "{} {error:#}", console::style("error:").for_stderr().red().bold());
            BAD_INPUT.into()
        }
    }
}
