use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;
use sousa_control::{Driver, Ended, Owned};
use sousa_model::{AttemptId, Run, Selection, Time, Values};
use sousa_store::Store;
use sousa_workflow::Definition;

use super::{logs, outcome};
use crate::arguments::{Start, Watch};
use crate::progress::Progress;
use crate::report::Reader;
use crate::setup::Setup;
use crate::{Exit, FAILED, files, text};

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
        let definition = files::load_sound(&start.file, &params, start.part.is_all(), &setup.settings)?;
        files::warn_of_unused(&params, &definition);
        let workflow = &definition.workflows[0];
        let selection = start.part.selection(workflow);
        workflow.select(&selection).map_err(|error| anyhow!(error))?;
        let (logical_time, time_zone, zone) = start.moment.resolve(workflow.zone.as_deref())?;
        Ok(Prepared { definition, params, selection, logical_time, time_zone, zone })
    }
}

pub fn run(setup: &Setup, start: &Start, watch: &Watch) -> Result<()> {
    let driver = Driver::new(&setup.settings)?.warm_up()?;
    let Prepared { definition, params, selection, logical_time, zone, .. } = Prepared::new(setup, start)?;
    give_notice(&definition);
    let store = setup.store()?;
    let owned = sousa_control::create(&store, definition, &zone, |run| Run {
        params,
        selection,
        logical_time,
        slots: watch.slots,
        ..run
    })?;
    see_through(setup, &store, driver, owned, watch, "")
}

/// Says ahead of a run what it will leave out, and what it will lack.
fn give_notice(definition: &Definition) {
    for workflow in &definition.workflows {
        for task in workflow.tasks.iter().filter(|task| task.enabled && task.is_passed_over()) {
            text::say(&format!(
                "note: `{}` is passed over, as `sousa run` does not wait for other workflows",
                task.name
            ));
        }
        for variable in workflow.secrets.iter().filter(|variable| std::env::var_os(variable).is_none()) {
            text::warn(&format!("{variable} is not set, so the tasks that use that secret will fail"));
        }
    }
}

/// Drives a run in the foreground, and ends with how it went.
pub fn see_through(
    setup: &Setup,
    store: &Store,
    mut driver: Driver,
    owned: Owned,
    watch: &Watch,
    how: &str,
) -> Result<()> {
    let (run, definitions) = (owned.run().clone(), owned.definitions());
    if !watch.quiet {
        text::say(&format!(
            "Run {} of {} for {}{how}",
            run.id,
            run.workflow,
            text::logical_time(run.logical_time, &text::zone_of(&run))
        ));
    }
    let follower = match watch.logs {
        true => Some(logs::follow_beside(setup, &run, first_of_interest(store, &owned)?)?),
        false => None,
    };
    let Ended { ownership, .. } = drive(setup, store, &mut driver, owned, watch)?;
    drop(driver);
    follower.into_iter().for_each(logs::Follower::finish);
    let outcome = outcome::print(Reader { store, settings: &setup.settings, definitions }, run.id, watch.json);
    ownership.release();
    outcome
}

pub fn drive(setup: &Setup, store: &Store, driver: &mut Driver, owned: Owned, watch: &Watch) -> Result<Ended> {
    let id = owned.run().id;
    let mut progress = Progress::new(&setup.home, &owned, watch);
    let result = driver.drive(store, owned, &mut progress);
    drop(progress);
    result.map_err(|error| {
        text::say(&format!("error: {error}"));
        text::say(&format!(
            "Run {id} is interrupted, and its running tasks go on. To take it over:\n\n  sousa resume {id}"
        ));
        Exit(FAILED).into()
    })
}

/// The attempts after this one are those that are under way or yet to come.
fn first_of_interest(store: &Store, owned: &Owned) -> Result<AttemptId> {
    let open = owned.tree.runs.values().flat_map(|stored| &stored.attempts).map(|attempt| attempt.id).min();
    Ok(AttemptId(open.map_or_else(|| anyhow::Ok(store.begin()?.next_ids()?.attempt), Ok)?.0 - 1))
}
