use std::io;

use anyhow::Result;
use sousa_api::{RunQuery, RunSummary};
use sousa_model::catalog::DEFAULT_PROJECT;
use sousa_model::{RunState, units};
use sousa_params::moment;

use crate::place::Place;
use crate::setup::Setup;
use crate::text;

pub fn runs(setup: &Setup, query: RunQuery, limit: usize, json: bool) -> Result<()> {
    let place = Place::find(setup)?;
    let runs = place.runs(query, limit)?;
    if json {
        return Ok(text::print_json(&runs)?);
    }
    if runs.is_empty() {
        text::say(if matches!(place, Place::Here(_)) {
            "No runs. `sousa run FILE` starts one."
        } else {
            "No runs. `sousa trigger NAME` starts one."
        });
        return Ok(());
    }
    let (here, own) = (text::here(), place.project().unwrap_or(DEFAULT_PROJECT.into()));
    let row = |run: &RunSummary| {
        let project = run
            .project
            .as_ref()
            .filter(|project| **project != own)
            .map_or(String::new(), |project| format!("{project}/"));
        let within = if run.root == run.id { String::new() } else { format!(" (in run {})", run.root) };
        let has_begun = !matches!(run.state, RunState::Queued | RunState::Skipped);
        vec![
            run.id.to_string(),
            format!("{project}{}{within}", run.workflow),
            text::state(run.state),
            text::logical_time(run),
            if has_begun { moment::local(run.started.0, &here) } else { String::new() },
            if has_begun && run.state != RunState::Interrupted { units::duration(run.took()) } else { String::new() },
            run.reason.clone().or(run.backfill.map(|id| format!("backfill {id}"))).unwrap_or_default(),
        ]
    };
    let heading = text::heading(["RUN", "WORKFLOW", "STATE", "LOGICAL TIME", "STARTED", "TOOK", ""]);
    let rows: Vec<_> = [heading].into_iter().chain(runs.iter().map(row)).collect();
    Ok(text::table(&mut io::stdout().lock(), &rows)?)
}
