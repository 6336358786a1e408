//! The commands that need a server, and the one that is the server.

mod apply;
mod backfill;
mod backup;
mod datasource;
mod files;
mod listing;
mod login;
mod rehearse;
pub mod remote;
mod serve;
pub mod set_up;
mod workflows;

use anyhow::Result;

use crate::arguments::ServerCommand;
use crate::client::Client;
use crate::setup::Setup;

pub fn dispatch(setup: Setup, command: ServerCommand) -> Result<()> {
    let client = || Client::require(&setup);
    match command {
        ServerCommand::Serve { listen, database } => serve::serve(setup, listen, database),
        ServerCommand::Apply { paths, dry_run, prune, format } => {
            apply::apply(&setup, &client()?, &paths, dry_run, prune, format)
        }
        ServerCommand::Export { workflow, version, out } => workflows::export(&client()?, workflow, version, out),
        ServerCommand::Workflows { workflow, format } => workflows::list(&client()?, workflow, format),
        ServerCommand::Remove { workflow } => workflows::remove(&client()?, &workflow),
        ServerCommand::Schedule { switch, workflows, .. } => workflows::switch(&client()?, switch, &workflows),
        ServerCommand::Trigger(trigger) => remote::trigger(&setup, &client()?, trigger),
        ServerCommand::Backfill(backfill) => backfill::backfill(&setup, &client()?, backfill),
        ServerCommand::Backfills { stop, format } => backfill::list(&client()?, stop, format),
        ServerCommand::Rehearse(rehearse) => rehearse::rehearse(&setup, &rehearse),
        ServerCommand::Datasource(command) => datasource::dispatch(&setup, command),
        ServerCommand::Alerts(newest) => listing::alerts(&client()?, &newest),
        ServerCommand::Audit(newest) => listing::audit(&client()?, &newest),
        ServerCommand::Login { url, user } => login::login(&setup, &url, user),
        ServerCommand::Logout => login::logout(&setup),
        ServerCommand::Context { name } => login::context(&setup, name),
        ServerCommand::Backup { file } => backup::backup(&setup, &file),
        ServerCommand::Restore { file, replace } => backup::restore(&setup, &file, replace),
    }
}
