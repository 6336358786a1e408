use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use sousa_api::{Event, RunSummary};
use sousa_control::{Driver, Ended, Observer, Owned, documents, split_names};
use sousa_model::{AttemptId, Run, Selection, Time, Values};
use sousa_scheduler::View;
use sousa_store::Store;
use sousa_workflow::Definition;

use super::logs::Follower;
use super::outcome;
use crate::arguments::{Start, Watch};
use crate::place::{Here, Place};
use crate::progress::Progress;
use crate::setup::Setup;
use crate::{Exit, FAILED, contexts, files, text};

/// A workflow file and the options of a run, read and checked.
pub struct Prepared {
    pub definition: Definition,
    pub params: Values,
    pub selection: Selection,
    pub logical_time: Time,
    pub time_zone: TimeZone,
    pub zone: String,
}

impl Prepared {
    pub fn new(setup: &Setup, start: &Start) -> Result<Prepared> {
        let params = setup.params(&start.params)?;
        let definition = files::load_sound(&start.file, &params, start.part.selection().is_all(), &setup.settings)?;
        files::warn_of_unused(&params, &definition);
        let workflow = &definition.workflows[0];
        let selection = split_names(&start.part.selection(), workflow);
        workflow.select(&selection).map_err(|error| anyhow!(error))?;
        let (logical_time, time_zone, zone) = start.moment.resolve(workflow.zone.as_deref())?;
        Ok(Prepared { definition, params, selection, logical_time, time_zone, zone })
    }
}

pub fn run(setup: &Setup, start: &Start, watch: &Watch) -> Result<()> {
    check_attached(watch)?;
    ensure!(
        setup.context.as_deref().is_none_or(|context| context == contexts::LOCAL),
        "`sousa run` always runs here; for a server, use `sousa apply` and `sousa trigger`"
    );
    let driver = Driver::new(&setup.settings)?.warm_up()?;
    let Prepared { definition, params, selection, logical_time, zone, .. } = Prepared::new(setup, start)?;
    give_notice(&definition, &params)?;
    let store = setup.store()?;
    let owned = sousa_control::create(&store, definition, &zone, |run| Run {
        params,
        selection,
        logical_time,
        slots: watch.slots,
        ..run
    })?;
    see_through(setup, store, driver, owned, watch, "")
}

pub fn check_attached(watch: &Watch) -> Result<()> {
    ensure!(!watch.detach, "--detach is for a server's runs, and this one needs its process; leave that out");
    Ok(())
}

/// Says ahead of a run what it will leave out, and what it will lack.
fn give_notice(definition: &Definition, params: &Values) -> Result<()> {
    for (workflow, source) in definition.workflows.iter().zip(&definition.sources) {
        for task in workflow.tasks.iter().filter(|task| task.enabled && task.is_passed_over(false)) {
            text::say(&format!(
                "note: `{}` is passed over, as `sousa run` does not wait for other workflows",
                task.name
            ));
        }
        for variable in workflow.secrets.iter().filter(|variable| std::env::var_os(variable).is_none()) {
            text::warn(&format!("{variable} is not set, so the tasks that use that secret will fail"));
        }
        for name in workflow.tasks.iter().filter_map(|task| task.needs.environment.as_ref()).collect::<BTreeSet<_>>() {
            text::say(&format!("note: the environment `{name}` is a server's, so its tasks get this shell's instead"));
        }
        let is_lacking = |name: &&str| source.text.contains(&format!("{{{name}}}")) && !params.contains_key(*name);
        if let Some((calendar, name)) = workflow
            .calendar
            .as_ref()
            .or(definition.workflows[0].calendar.as_ref())
            .zip(sousa_workflow::WORKING_DAYS.iter().map(|(name, ..)| *name).find(is_lacking))
        {
            bail!("`${{{name}}}` comes from the calendar `{calendar}`, which is a server's; give it with -p {name}=…");
        }
    }
    Ok(())
}

pub fn say_start(run: &RunSummary, watch: &Watch, how: &str) {
    if !watch.quiet {
        text::say(&format!("Run {} of {} for {}{how}", run.id, run.workflow, text::logical_time(run)));
    }
}

/// Drives a run in the foreground, and ends with how it went.
pub fn see_through(
    setup: &Setup,
    store: Store,
    mut driver: Driver,
    owned: Owned,
    watch: &Watch,
    how: &str,
) -> Result<()> {
    let (id, definitions, _kept) = (owned.run().id, owned.definitions.clone(), owned.definition().clone());
    say_start(&documents::run(owned.run(), None), watch, how);
    let follower = match watch.logs {
        true => Some(Follower::start(Place::here(setup, definitions.clone())?, id, first_of_interest(&store, &owned)?)),
        false => None,
    };
    let Ended { ownership, .. } = drive(setup, &store, &mut driver, owned, watch)?;
    drop(driver);
    follower.into_iter().for_each(Follower::finish);
    let outcome = outcome::print(setup, &Place::Here(Here::new(setup, store, definitions).into()), id, watch.json);
    ownership.release();
    outcome
}

pub fn drive(setup: &Setup, store: &Store, driver: &mut Driver, owned: Owned, watch: &Watch) -> Result<Ended> {
    let id = owned.run().id;
    let mut progress = Progress::new(&documents::run(owned.run(), None), Some(store.home().clone()), watch, || {
        let view = View::new(owned.tree.runs[&id].clone(), owned.definition().clone());
        (0..view.workflow().tasks.len()).map(|task| (view.job(task).key.to_string(), view.job(task).state)).collect()
    });
    owned
        .tree
        .runs
        .values()
        .for_each(|stored| progress.hear(Event::Run { run: documents::run(&stored.run, None).into() }));
    for attempt in owned.tree.runs.values().flat_map(|stored| &stored.attempts) {
        progress.started(
            attempt.job.run,
            &attempt.job.to_string(),
            &documents::attempt(attempt, &TimeZone::UTC),
            "is taken over",
        );
    }
    let result = driver.drive(store, owned, &mut progress);
    drop(progress);
    result.map_err(|error| {
        text::say(&format!("error: {error}"));
        text::say(&format!(
            "Run {id} is interrupted, and its running tasks go on. To take it over:\n\n  sousa resume {id}{}",
            setup.flags(true)
        ));
        Exit(FAILED).into()
    })
}

/// The attempts after this one are those that are under way or yet to come.
fn first_of_interest(store: &Store, owned: &Owned) -> Result<AttemptId> {
    let open = owned.tree.runs.values().flat_map(|stored| &stored.attempts).map(|attempt| attempt.id).min();
    Ok(AttemptId(open.map_or_else(|| anyhow::Ok(store.next_ids()?.attempt), Ok)?.0 - 1))
}
