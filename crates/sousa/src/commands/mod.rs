//! One module for each command, or for a few that belong together.

mod check;
mod config;
mod cron;
mod eval;
mod logs;
mod outcome;
mod plan;
mod remedy;
mod resume;
mod run;
mod runs;
mod server;
mod show;
mod steer;
mod why;

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use sousa_api::RunQuery;
use sousa_model::Remedy;

use crate::arguments::{Arguments, Command, Moment, ServerCommand, Watch};
use crate::setup::Setup;

pub fn dispatch(Arguments { settings, context, project, command }: Arguments) -> Result<()> {
    let is_server = matches!(command, Command::Config | Command::Server(ServerCommand::Serve { .. }));
    let setup = || Setup::new(&settings, is_server).map(|setup| setup.aimed_at(context, project));
    match command {
        Command::Run { start, watch } => run::run(&setup()?, &start, &watch),
        Command::Check { files, params, json } => check::check(&setup()?, &files, &params, json),
        Command::Plan { start, json } => plan::plan(&setup()?, &start, json),
        Command::Eval { text, moment, params } => eval::eval(&setup()?, &text, &moment, &params),
        Command::Cron { expression, after, zone, count } => cron::cron(&expression, &Moment { at: after, zone }, count),
        Command::Runs { workflow, filter, state, backfill, all, limit, json } => {
            // A workflow that is asked for by name may only ever run as a sub-workflow.
            let (all, query) = (Some(all || workflow.is_some()), filter.query(workflow)?);
            runs::runs(&setup()?, RunQuery { state: state.or(query.state), backfill, all, ..query }, limit, json)
        }
        Command::Show { run, task, all, json } => show::show(&setup()?, &run.run, task.as_deref(), all, json),
        Command::Logs { run, task, options } => logs::logs(&setup()?, &run.run, task, &options),
        Command::Why { run, task } => why::why(&setup()?, &run.run, task.as_deref()),
        Command::Stop { run } => steer::stop(&setup()?, &run),
        Command::Pause { run } => steer::pause(&setup()?, &run),
        Command::Resume { run, filter, again } => resume::resume_all(&setup()?, run, &filter, &again),
        Command::Rerun { run, again, part, downstream } => resume::rerun(&setup()?, &run, &again, &part, downstream),
        Command::Retry { target, watch } => remedy::remedy(&setup()?, &target, Remedy::Retry, &watch),
        Command::MarkSuccess { target } => remedy::remedy(&setup()?, &target, Remedy::MarkSuccess, &Watch::default()),
        Command::Server(command) => server::dispatch(setup()?, command),
        Command::SetUp(command) => server::set_up::dispatch(&setup()?, command),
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
