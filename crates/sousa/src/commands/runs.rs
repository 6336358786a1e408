use std::io;

use anyhow::Result;
use sousa_model::{Run, units};
use sousa_params::moment;
use sousa_store::RunFilter;

use crate::arguments::Filter;
use crate::report::{self, RunDocument};
use crate::setup::Setup;
use crate::text;

pub fn runs(setup: &Setup, workflow: Option<String>, filter: &Filter, all: bool, limit: u32, json: bool) -> Result<()> {
    let store = setup.store()?;
    // A workflow that is asked for by name may only ever run as a sub-workflow.
    let with_sub_workflows = all || workflow.is_some();
    let runs = store.runs(&RunFilter { with_sub_workflows, limit, ..filter.resolve(workflow)? })?;
    if json {
        return Ok(text::print_json(
            &runs.iter().map(|run| RunDocument::new(run, report::state_of(run, &store))).collect::<Vec<_>>(),
        )?);
    }
    if runs.is_empty() {
        text::say("No runs. `sousa run FILE` starts one.");
        return Ok(());
    }
    let here = moment::zone(&moment::local_zone()).unwrap_or(jiff::tz::TimeZone::UTC);
    let row = |run: &Run| {
        let state = report::state_of(run, &store);
        vec![
            run.id.to_string(),
            if run.root == run.id { run.workflow.clone() } else { format!("{} (in run {})", run.workflow, run.root) },
            text::state(state),
            text::logical_time(run.logical_time, &text::zone_of(run)),
            text::local(run.started, &here),
            if state == "interrupted" { String::new() } else { units::duration(report::took(run)) },
            run.reason.clone().unwrap_or_default(),
        ]
    };
    let heading = text::heading(["RUN", "WORKFLOW", "STATE", "LOGICAL TIME", "STARTED", "TOOK", ""]);
    let rows: Vec<_> = [heading].into_iter().chain(runs.iter().map(row)).collect();
    Ok(text::table(&mut io::stdout().lock(), &rows)?)
}
