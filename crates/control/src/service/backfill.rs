//! Backfills. All the runs of one are made at once, in line, so whatever waits for them waits for the new results.

use std::collections::BTreeSet;
use std::sync::Arc;

use sousa_api::{Backfill, BackfillRequest, Code, PlannedRun, Refusal, Stamp};
use sousa_model::{
    BackfillId, Batch, Command, Past, ProjectId, Run, RunState, Time, Trigger, Values, catalog as kept, counted,
};
use sousa_params::moment;
use sousa_scheduler::Listed;
use sousa_scheduler::downstream::{Reach, Times};
use sousa_store::{Entry, RunFilter};

use super::{Asker, Turn};
use crate::{Result, catalog, invalid};

/// The runs that a backfill is to make.
pub(super) struct Plan {
    origin: Arc<Listed>,
    times: Times,
    /// For the runs of `origin`, unless those are downstream too.
    params: Option<Values>,
    parallel: u32,
    newest_first: bool,
    notes: Vec<String>,
}

impl Turn<'_> {
    pub fn backfill(
        &mut self,
        project: ProjectId,
        name: &str,
        request: BackfillRequest,
        asker: &Asker,
    ) -> Result<Backfill> {
        let origin = catalog::find(self.planner.catalog(), project, name)?.clone();
        self.check_params(&request.params, &origin.definition, project, asker)?;
        let mut notes = Vec::new();
        let own = self.times(&origin, &request, &mut notes)?;
        self.check_size_of(&request.params, own.len())?;
        let mut times = Times::from([(origin.id, (origin.clone(), own))]);
        if request.downstream {
            self.add_downstream(&mut times, Reach::Scheduled, asker)?;
        }
        let plan = Plan {
            origin,
            times,
            params: Some(request.params),
            parallel: request.parallel.map_or(1, u32::from),
            newest_first: request.newest_first,
            notes,
        };
        if request.dry_run { self.document(plan, None) } else { self.start_backfill(plan, asker) }
    }

    fn times(&self, listed: &Listed, request: &BackfillRequest, notes: &mut Vec<String>) -> Result<BTreeSet<Time>> {
        let (catalog, zone) = (self.planner.catalog(), listed.time_zone());
        let next_day = |time: Time| {
            moment::in_zone(time, &zone)
                .checked_add(jiff::Span::new().days(i32::from(request.business_dates)))
                .map(|time| Time::from(time.timestamp()))
                .map_err(|error| error.to_string())
        };
        let from = moment::parse(&request.from, &zone).and_then(next_day).map_err(invalid("from"))?;
        let to = moment::parse_end(&request.to, &zone).and_then(next_day).map_err(invalid("to"))?;
        if to <= from {
            return Err(Refusal::invalid("to", "the range ends before it starts; swap --from and --to").into());
        }
        let timetable = catalog.expected(listed).unbounded();
        let mut times: BTreeSet<Time> =
            timetable.between(from, to).take(self.service.settings.max_backfill + 1).collect();
        self.check_size(times.len())?;
        // One exact time is run as it is.
        times.extend((to.just_before() == from).then_some(from.whole()));
        if times.is_empty() {
            let next = timetable
                .next(to.just_before())
                .map_or(String::new(), |next| format!(", and next at {}", moment::local(next, &zone)));
            return Err(Refusal::invalid(
                "from",
                format!(
                    "{} is not due in that range{next}; widen the range, or use `sousa trigger --at`",
                    listed.name()
                ),
            )
            .into());
        }
        let mut leave_out = |why: &str, is_left_out: &mut dyn FnMut(Time) -> bool| {
            let before = times.len();
            times.retain(|&time| !is_left_out(time));
            notes.extend(
                (times.len() < before).then(|| format!("left out: {} {why}", counted(before - times.len(), "time"))),
            );
        };
        if let Some(live) = catalog.timetable(listed).filter(|_| catalog.is_on(listed)) {
            leave_out("that the schedule has yet to fire, which would run twice", &mut |time| {
                time > self.now && (live.start..live.end).contains(&time) && live.next(time.just_before()) == Some(time)
            });
        }
        if request.gaps {
            let day = std::time::Duration::from_hours(26);
            let runs = self.store().past(listed.project, listed.name(), from - day, to + day)?;
            let before = |time| runs.partition_point(|run| run.logical_time < time);
            leave_out("with a run that has succeeded or is under way", &mut |time| {
                let (start, end) = timetable.window(time);
                Past::decisive(&runs[before(start)..before(end.max(start))])
                    .is_some_and(|run| run.is_open() || run.state == RunState::Succeeded)
            });
        }
        Ok(times)
    }

    fn check_size(&self, runs: usize) -> Result<()> {
        let most = self.service.settings.max_backfill;
        if runs <= most {
            return Ok(());
        }
        Err(Code::TooLarge
            .because(format!(
                "that would be more than {most} runs; take a shorter range, or raise the setting limits.backfill"
            ))
            .at("to")
            .into())
    }

    fn add_downstream(&self, times: &mut Times, reach: Reach, asker: &Asker) -> Result<()> {
        self.planner.add_downstream(times, reach, self.service.settings.max_backfill, &self.book)?;
        self.check_size(times.values().map(|(_, times)| times.len()).sum())?;
        if times.values().all(|(listed, _)| asker.runs_in.contains(&listed.project)) {
            return Ok(());
        }
        Err(Code::Forbidden
            .because(
                "workflows downstream are in a project where you may not start runs; ask an administrator, \
            or leave out --downstream",
            )
            .at("downstream")
            .into())
    }

    /// What has waited for a run, without that run itself.
    pub(super) fn plan_downstream(&self, run: &Run, asker: &Asker) -> Result<Plan> {
        let origin =
            catalog::find(self.planner.catalog(), run.project.unwrap_or(sousa_store::LOCAL), &run.workflow)?.clone();
        let mut times = Times::from([(origin.id, (origin.clone(), BTreeSet::from([run.logical_time])))]);
        self.add_downstream(&mut times, Reach::Ran, asker)?;
        times.entry(origin.id).and_modify(|(_, times)| _ = times.remove(&run.logical_time));
        Ok(Plan { origin, times, params: None, parallel: 1, newest_first: false, notes: Vec::new() })
    }

    pub(super) fn start_backfill(&mut self, plan: Plan, asker: &Asker) -> Result<Backfill> {
        let all = || plan.times.values().flat_map(|(_, times)| times).copied();
        let Some((first, last)) = all().min().zip(all().max()) else { return self.document(plan, None) };
        let (origin, id) = (&plan.origin, self.store().new_id(<kept::Backfill as kept::Kept>::KIND)?);
        let value = kept::Backfill {
            workflow: origin.name().into(),
            zone: origin.zone.clone(),
            first,
            last,
            author: asker.user.clone(),
            created: self.now,
        };
        self.store().put_entry(&Entry {
            project: origin.project,
            name: id.to_string(),
            id,
            updated: self.now,
            value,
        })?;
        self.document(plan, Some(BackfillId(id)))
    }

    /// With an `id` it also makes the runs.
    fn document(&mut self, mut plan: Plan, id: Option<BackfillId>) -> Result<Backfill> {
        let (catalog, mut runs) = (self.planner.catalog().clone(), Vec::new());
        let own = plan.times.remove(&plan.origin.id);
        for (listed, times) in own.into_iter().chain(plan.times.into_values()) {
            let (zone, mut times) = (listed.time_zone(), Vec::from_iter(times));
            if plan.newest_first {
                times.reverse();
            }
            for time in times {
                let submit = |id| {
                    let params = plan
                        .params
                        .clone()
                        .filter(|_| listed.id == plan.origin.id)
                        .map_or_else(|| self.earlier_params(&listed, time), Ok)?;
                    let trigger =
                        Trigger::Backfill(Batch { id, parallel: plan.parallel, newest_first: plan.newest_first });
                    Ok::<_, crate::Error>(
                        self.planner
                            .submit(Run { params, ..listed.run(time, trigger, self.now) }, listed.definition.clone()),
                    )
                };
                let run = id.map(submit).transpose()?;
                runs.push(PlannedRun {
                    id: run,
                    project: catalog.projects[&listed.project].site.project.clone(),
                    workflow: listed.name().into(),
                    logical_time: Stamp::new(time, &zone),
                    zone: listed.zone.clone(),
                    business_date: moment::in_zone(time, &zone)
                        .date()
                        .yesterday()
                        .map(|day| day.strftime("%Y%m%d").to_string())
                        .unwrap_or_default(),
                });
            }
        }
        Ok(Backfill { id, runs, notes: plan.notes })
    }

    /// Those of the latest run for this time, which one downstream repeats.
    fn earlier_params(&self, listed: &Listed, time: Time) -> Result<Values> {
        let latest = self
            .store()
            .past(listed.project, listed.name(), time, Time(time.0 + 1))?
            .into_iter()
            .filter(|run| run.id == run.root && run.is_whole)
            .max_by_key(|run| run.id);
        Ok(latest.map(|run| self.store().run(run.id)).transpose()?.flatten().map(|run| run.params).unwrap_or_default())
    }

    /// Stops its runs in those projects where the caller may.
    pub fn stop_backfill(&mut self, id: BackfillId, projects: Vec<ProjectId>) -> Result<()> {
        let filter = RunFilter { projects: Some(projects), backfill: Some(id), ..RunFilter::default() };
        self.store().runs(&filter)?.iter().try_for_each(|run| self.send(run, Command::Stop))?;
        self.settle()
    }
}
