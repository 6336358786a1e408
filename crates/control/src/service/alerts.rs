//! Turns what has gone wrong into alerts, in the transaction that stores it.

use std::collections::BTreeSet;

use sousa_model::{
    AttemptId, Change, JobKey, JobState, Notice, Outcome, Past, ProjectId, Run, RunId, RunState, Time, WorkflowId,
    counted, units,
};
use sousa_params::moment;
use sousa_scheduler::{Effect, Step};
use sousa_workflow::Occasion;

use super::Turn;
use crate::{Result, find};

/// A recipient is told no more than this of one start of a run, however many of its jobs are slow.
const MOST_OF_A_RUN: usize = 20;

impl Turn<'_> {
    /// Tells whether there were any.
    pub(super) fn store_alerts(&self, step: &Step) -> Result<bool> {
        let mut count = 0;
        for change in &step.changes {
            if let Change::Run(run) = change
                && run.id == run.root
                && run.state == RunState::Succeeded
            {
                count += self.tell(run, &[Occasion::Success], "succeeded", || {
                    Ok((None, format!("It succeeded in {}.", units::duration(self.now.since(run.started)))))
                })?;
            }
        }
        for effect in &step.effects {
            count += match effect {
                Effect::Failed { run, job } => self.tell_failure(&find(self.store(), *run)?, job.as_ref())?,
                Effect::Warn { run, job, after } => {
                    let (inner, after) = (find(self.store(), *run)?, units::duration(*after));
                    let who = job.as_ref().map_or(format!("`{}`", inner.workflow), |job| format!("`{job}`"));
                    self.tell(&find(self.store(), inner.root)?, &[Occasion::Timeout], "is slow", || {
                        Ok((
                            job.as_ref().map(ToString::to_string),
                            format!("{who} has not ended after {after}, its timeout's `warn`."),
                        ))
                    })?
                }
                Effect::Late { workflow, logical_time, deadline, earlier } => {
                    self.tell_late(*workflow, *logical_time, *deadline, *earlier)?
                }
                _ => 0,
            };
        }
        Ok(count > 0)
    }

    fn tell_failure(&self, run: &Run, job: Option<&JobKey>) -> Result<usize> {
        if self.recipients(run, &[Occasion::Failure, Occasion::Timeout]).is_empty() {
            return Ok(0);
        }
        let (task, cause, timed_out) = match job {
            Some(job) => self
                .culprit(job)
                .map(|(label, reason, timed_out)| (Some(label.clone()), format!("`{label}` {reason}."), timed_out))?,
            None => {
                let stopped = self
                    .store()
                    .stored(run.clone())?
                    .jobs
                    .into_iter()
                    .find(|job| job.state == JobState::Stopped)
                    .map(|job| job.key.to_string());
                let (reason, during) = (
                    run.reason.as_deref().unwrap_or_default(),
                    stopped.as_ref().map_or(String::new(), |task| format!(", during `{task}`")),
                );
                (stopped, format!("The run failed, as {reason}{during}."), reason.starts_with("it timed out"))
            }
        };
        match timed_out {
            true => self.tell(run, &[Occasion::Timeout, Occasion::Failure], "timed out", || Ok((task, cause))),
            false => self.tell(run, &[Occasion::Failure], "failed", || Ok((task, cause))),
        }
    }

    /// Goes down into sub-workflows for the job that failed itself. Gives its label, its reason and whether it timed out.
    fn culprit(&self, key: &JobKey) -> Result<(String, String, bool)> {
        let stored = self.store().stored(find(self.store(), key.run)?)?;
        let Some(job) = stored.jobs.iter().find(|job| job.key == *key) else {
            return Ok((key.to_string(), "failed".into(), false));
        };
        let inner = job
            .child
            .map(|child| Ok::<_, crate::Error>(self.store().stored(find(self.store(), child)?)?.jobs))
            .transpose()?
            .unwrap_or_default();
        if let Some(first) =
            inner.iter().filter(|job| job.state == JobState::Failed).min_by_key(|job| (job.at, job.key.item.is_none()))
        {
            return self
                .culprit(&first.key)
                .map(|(label, reason, timed_out)| (format!("{key}/{label}"), reason, timed_out));
        }
        let last = self
            .store()
            .attempts(key.run, AttemptId(0))?
            .into_iter()
            .rfind(|attempt| attempt.job == *key)
            .and_then(|attempt| attempt.end);
        Ok((
            key.to_string(),
            job.reason.clone().unwrap_or("failed".into()),
            last.is_some_and(|end| end.outcome == Outcome::TimedOut),
        ))
    }

    fn tell_late(&self, workflow: WorkflowId, logical_time: Time, deadline: Time, earlier: usize) -> Result<usize> {
        let catalog = self.planner.catalog();
        let Some(listed) = self.planner.clocked(workflow) else { return Ok(0) };
        let (from, to) = catalog.expected(listed).window(logical_time);
        let newest = Past::decisive(&self.store().past(listed.project, listed.name(), from, to)?).copied();
        let run = match newest {
            Some(past) => find(self.store(), past.id)?,
            None => listed.run(logical_time, sousa_model::Trigger::Schedule, self.now),
        };
        self.tell(&run, &[Occasion::Deadline], "missed its deadline", || {
            let (task, how) =
                if newest.is_some() { self.standing(&run)? } else { (None, "No run has started.".into()) };
            let earlier = if earlier > 0 {
                format!(" {} went by too.", counted(earlier, "earlier deadline"))
            } else {
                String::new()
            };
            Ok((task, format!("It was to be done by {}. {how}{earlier}", moment::named(deadline, &listed.time_zone()))))
        })
    }

    /// The task that a run is held up by, and a sentence on that.
    fn standing(&self, run: &Run) -> Result<(Option<String>, String)> {
        let holds = self.holds(run.id)?;
        let detail =
            self.reader().detail(run.id, &sousa_api::DetailQuery { task: None, brief: Some(true) }, |_| holds)?;
        let job = detail
            .jobs()
            .filter(|job| {
                run.state != RunState::Queued
                    && !matches!(
                        job.state,
                        JobState::Blocked | JobState::Skipped | JobState::Disabled | JobState::Excluded
                    )
            })
            .min_by_key(|job| job.state);
        let cause = job
            .map(|job| format!("`{}` {}", job.label, job.why()))
            .or(detail.run.reason.clone())
            .map_or(String::new(), |cause| format!(": {cause}"));
        Ok((job.map(|job| job.label.clone()), format!("Run {} is {}{cause}.", run.id, run.state)))
    }

    /// By the workflow's current version, so that a corrected address holds for runs under way.
    fn recipients(&self, run: &Run, occasions: &[Occasion]) -> BTreeSet<&str> {
        let Some(project) = run.project.and_then(|id| self.planner.catalog().projects.get(&id)) else {
            return BTreeSet::new();
        };
        match project.workflows.get(&run.workflow).and_then(|listed| listed.workflow().alerts.as_ref()) {
            Some(own) => own
                .iter()
                .filter(|alerts| occasions.iter().any(|&occasion| alerts.covers(occasion)))
                .flat_map(|alerts| alerts.recipients())
                .collect(),
            None => project
                .settings
                .alerts
                .iter()
                .map(String::as_str)
                .filter(|_| occasions.iter().any(|occasion| occasion.is_told_by_default()))
                .collect(),
        }
    }

    /// Tells those who want any of the `occasions`, of which the first names the event. Gives their number.
    fn tell(
        &self,
        run: &Run,
        occasions: &[Occasion],
        how: &str,
        cause: impl FnOnce() -> Result<(Option<String>, String)>,
    ) -> Result<usize> {
        let (recipients, id) = (self.recipients(run, occasions), Some(run.id).filter(|&id| id != RunId(0)));
        let Some(project): Option<ProjectId> = run.project.filter(|_| !recipients.is_empty()) else { return Ok(0) };
        let ((task, cause), name) = (cause()?, &self.planner.catalog().projects[&project].site.project);
        let (zone, url) = (moment::stored_zone(&run.zone), &self.service.url);
        let notice = Notice {
            event: <&str>::from(occasions[0]).into(),
            project: name.clone(),
            workflow: run.workflow.clone(),
            run: id,
            logical_time: sousa_api::Stamp::new(run.logical_time, &zone).to_string(),
            task,
            title: format!("{name}/{} {how} for {}", run.workflow, moment::named(run.logical_time, &zone)),
            cause,
            link: id.map_or_else(|| format!("{url}/projects/{name}"), |id| format!("{url}/runs/{id}")),
        };
        for recipient in &recipients {
            let is_flood = occasions == [Occasion::Timeout]
                && self.store().alerts_since(run.id, recipient, run.started)? >= MOST_OF_A_RUN;
            if !is_flood {
                self.store().put_alert(project, recipient, &notice)?;
            }
        }
        Ok(recipients.len())
    }
}
