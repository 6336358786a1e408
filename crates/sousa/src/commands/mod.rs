//! One module for each command, or for a few that belong together.

mod check;
mod config;
mod eval;
mod logs;
mod outcome;
mod plan;
mod resume;
mod run;
mod runs;
mod show;
mod steer;
mod why;

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;

use crate::arguments::{Arguments, Command};
use crate::setup::Setup;

pub fn dispatch(Arguments { settings, command }: Arguments) -> Result<()> {
    let setup = || Setup::new(&settings);
    match command {
        Command::Run { start, watch } => run::run(&setup()?, &start, &watch),
        Command::Check { files, params, json } => check::check(&setup()?, &files, &params, json),
        Command::Plan { start, json } => plan::plan(&setup()?, &start, json),
        Command::Eval { text, moment, params } => eval::eval(&setup()?, &text, &moment, &params),
        Command::Runs { workflow, failed, all, limit, json } => {
            runs::runs(&setup()?, workflow, failed, all, limit, json)
        }
        Command::Show { run, task, all, json } => show::show(&setup()?, &run.run, task.as_deref(), all, json),
        Command::Logs { run, task, options } => logs::logs(&setup()?, &run.run, task.as_deref(), &options),
        Command::Why { run, task } => why::why(&setup()?, &run.run, task.as_deref()),
        Command::Stop { run } => steer::stop(&setup()?, &run),
        Command::Pause { run } => steer::pause(&setup()?, &run),
        Command::Resume { again } => resume::resume(&setup()?, &again),
        Command::Rerun { again, part } => resume::rerun(&setup()?, &again, &part),
        Command::Config => config::config(&setup()?),
        Command::Schema => Ok(crate::text::print_json(&sousa_workflow::schema())?),
        Command::Completions { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "sousa", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
