//! Supervisors, their processes and the spool, which outlive the owner but not the power.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use sousa_model::{Attempt, AttemptId, End, Found, JobKey, Launch, Outcome, Recovery, Report, Time, Values};

use crate::world::Sabotage;

pub struct Process {
    pub job: JobKey,
    pub ends: Time,
    outcome: Outcome,
    is_supervised: bool,
}

#[derive(Default)]
pub struct Machine {
    pub boot: u32,
    pub processes: BTreeMap<AttemptId, Process>,
    /// Started, with the report once it has ended.
    spool: BTreeMap<AttemptId, Option<Report>>,
    /// The attempts that the present owner has asked about, and the reports on their way to it.
    watched: BTreeSet<AttemptId>,
    pub reports: Vec<Report>,
    /// The truth, which nothing in the product can see.
    pub started: BTreeSet<AttemptId>,
    pub outcomes: BTreeMap<AttemptId, Outcome>,
    pub may_be_lost: BTreeSet<AttemptId>,
    pub sabotage: Option<Sabotage>,
}

impl Machine {
    /// Acts on an order to start an attempt or, with no launch, to stop it. Tells what it did.
    pub fn order(
        &mut self,
        attempt: &Attempt,
        launch: Option<&Launch>,
        now: Time,
        fails: bool,
        random: &mut Rng,
    ) -> Result<&'static str, String> {
        let id = attempt.id;
        let is_new = self.watched.insert(id);
        let ignores = self.sabotage == Some(Sabotage::IgnoreTheSpool) && launch.is_some();
        if let Some(process) = self.processes.get_mut(&id).filter(|process| process.is_supervised && !ignores) {
            if launch.is_none() && process.ends > now + Duration::from_secs(1) {
                (process.ends, process.outcome) = (now + Duration::from_millis(random.u64(..1000)), Outcome::Stopped);
            }
            match (self.sabotage, launch) {
                (Some(Sabotage::ReportStoppedAtOnce), None) => self.reports.push(bare(id, now, Outcome::Stopped)),
                (Some(Sabotage::CallSilenceDeath), Some(_)) => self.end(id, now, Outcome::Lost),
                _ => {}
            }
            return Ok(if is_new { "found running" } else { "told again" });
        }

        let found = match self.spool.get(&id).filter(|_| !ignores) {
            None => Found::Nothing,
            Some(None) => Found::Started,
            Some(Some(_)) => Found::Ended,
        };
        let same_boot =
            *attempt.boot == self.boot.to_string() || self.sabotage == Some(Sabotage::TrustTheSpoolAfterARestart);
        match (Recovery::decide(found, same_boot), launch) {
            (Recovery::Repeat, _) => {
                self.reports.extend(self.spool[&id].clone());
                Ok("found ended")
            }
            (Recovery::Lose, _) => {
                self.lose(id, now);
                Ok("found lost")
            }
            (Recovery::Run, None) => {
                self.end(id, now, Outcome::Stopped);
                Ok("stopped unstarted")
            }
            (Recovery::Run, Some(launch)) => {
                if !self.started.insert(id) {
                    return Err(format!("attempt {id} was started twice"));
                }
                let (takes, outcome) = match (Duration::from_millis(random.u64(..5000)), launch.timeout) {
                    (takes, Some(limit)) if takes > limit => (limit, Outcome::TimedOut),
                    (takes, _) => (takes, if fails { Outcome::Failed } else { Outcome::Succeeded }),
                };
                self.spool.insert(id, None);
                self.processes
                    .insert(id, Process { job: attempt.job.clone(), ends: now + takes, outcome, is_supervised: true });
                Ok("started")
            }
        }
    }

    pub fn forget(&mut self, id: AttemptId) {
        self.spool.remove(&id);
        self.watched.remove(&id);
    }

    pub fn advance(&mut self, now: Time) {
        for (id, process) in self.processes.extract_if(.., |_, process| process.ends <= now).collect::<Vec<_>>() {
            if process.is_supervised {
                self.end(id, now, process.outcome);
            }
        }
    }

    pub fn owner_died(&mut self) {
        self.watched.clear();
        self.reports.clear();
    }

    /// The process runs on. A worker that is there has it looked for at once.
    pub fn kill_supervisor(&mut self, id: AttemptId, now: Time) {
        self.processes.get_mut(&id).unwrap().is_supervised = false;
        self.may_be_lost.insert(id);
        if self.watched.contains(&id) {
            self.lose(id, now);
        }
    }

    /// The spool is not synced, so any part of it may be gone.
    pub fn cut_power(&mut self, open: impl Iterator<Item = AttemptId>, random: &mut Rng) {
        self.boot += 1;
        self.processes.clear();
        self.may_be_lost.extend(open);
        self.spool.retain(|_, report| {
            report.take_if(|_| random.bool());
            random.bool()
        });
    }

    fn lose(&mut self, id: AttemptId, now: Time) {
        if self.sabotage != Some(Sabotage::LeaveOrphans) {
            self.processes.remove(&id);
        }
        self.end(id, now, Outcome::Lost);
    }

    fn end(&mut self, id: AttemptId, now: Time, outcome: Outcome) {
        // Two in three set `x`, each to a value of its own.
        let sets = (outcome == Outcome::Succeeded && id.0 % 3 > 0).then(|| ("x".to_owned(), id.to_string()));
        let report = Report { outputs: Values::from_iter(sets), ..bare(id, now, outcome) };
        self.outcomes.insert(id, outcome);
        self.reports.extend(self.watched.contains(&id).then(|| report.clone()));
        self.spool.insert(id, Some(report));
    }
}

fn bare(id: AttemptId, now: Time, outcome: Outcome) -> Report {
    Report { attempt: id, started: None, end: End::new(now, outcome, None), outputs: Values::new() }
}
