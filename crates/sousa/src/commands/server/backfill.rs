use std::io::{self, BufWriter, Write};

use anyhow::{Result, bail};
use reqwest::Method;
use sousa_api::{BackfillProgress, BackfillRequest, PlannedRun};
use sousa_model::{RunId, counted, listed};
use sousa_params::moment;

use super::listing::Listing;
use super::remote;
use crate::arguments::{Backfill, Format};
use crate::client::Client;
use crate::setup::Setup;
use crate::{Exit, FAILED, text};

pub fn backfill(setup: &Setup, client: &Client, asked: Backfill) -> Result<()> {
    let Backfill { business_dates, gaps, parallel, newest_first, downstream, dry_run, .. } = asked;
    let request = BackfillRequest {
        from: asked.range.from,
        to: asked.range.to,
        params: setup.params(&asked.params)?,
        business_dates,
        gaps,
        parallel,
        newest_first,
        downstream,
        dry_run,
    };
    client.announce(Some(client.project()));
    let backfill: sousa_api::Backfill = client.start(
        &client.of_workflow(&asked.workflow, "/backfills"),
        &request,
        asked.once.idempotency_key.as_deref(),
    )?;
    // The exit code tells of the runs, whether or not anyone reads this.
    let _ = match asked.format.json {
        true if asked.wait => Ok(()),
        true => text::print_json(&backfill),
        false => preview(&mut io::stdout().lock(), client, &backfill.runs),
    };
    backfill.notes.iter().for_each(|note| text::say(&format!("note: {note}")));
    let (count, flags) = (
        counted(backfill.runs.len(), "run"),
        setup.flags(false) + &setup.project.as_ref().map_or(String::new(), |project| format!(" --project {project}")),
    );
    text::say(&match backfill.id {
        Some(id) => format!("Backfill {id} has {count}; `sousa backfills --stop {id}{flags}` stops it"),
        None if backfill.runs.is_empty() => "There is nothing to run.".into(),
        None => format!("It would have {count}. This was a dry run."),
    });
    if !asked.wait {
        return Ok(());
    }
    let runs: Vec<RunId> = backfill.runs.iter().filter_map(|run| run.id).collect();
    let failed = remote::wait_for_all(client, &runs, asked.format.json)?;
    text::say(&format!("{} of {count} succeeded", runs.len() - failed.len()));
    if !failed.is_empty() {
        text::say(&format!("These did not: {}. The same command with --gaps runs just those.", listed(failed)));
        bail!(Exit(FAILED));
    }
    Ok(())
}

pub fn preview(out: &mut impl Write, client: &Client, runs: &[PlannedRun]) -> io::Result<()> {
    let row = |run: &PlannedRun| {
        let workflow = if run.project == client.project() {
            run.workflow.clone()
        } else {
            format!("{}/{}", run.project, run.workflow)
        };
        vec![
            run.id.map_or("-".into(), |id| id.to_string()),
            workflow,
            moment::named(run.logical_time.0, &moment::stored_zone(&run.zone)),
            run.business_date.clone(),
        ]
    };
    let heading = (!runs.is_empty()).then(|| text::heading(["RUN", "WORKFLOW", "LOGICAL TIME", "system.biz.date"]));
    let mut out = BufWriter::new(out);
    text::table(&mut out, &heading.into_iter().chain(runs.iter().map(row)).collect::<Vec<_>>())?;
    out.flush()
}

pub fn list(client: &Client, stop: Option<i64>, format: Format) -> Result<()> {
    let Some(id) = stop else {
        return Listing {
            most: 100,
            ..Listing::new(
                client.in_project("/backfills"),
                &["id:backfill", "workflow", "first", "last", "author", "counts:runs"],
            )
        }
        .print(client, format);
    };
    client.announce(Some(client.project()));
    let progress: BackfillProgress =
        client.call(Method::POST, &client.in_project(&format!("/backfills/{id}/stop")), &())?;
    if format.json {
        return Ok(text::print_json(&progress)?);
    }
    Ok(writeln!(
        io::stdout(),
        "Backfill {id} of {} has {}",
        progress.workflow,
        listed(progress.counts.iter().map(|(state, count)| format!("{count} {state}")))
    )?)
}
