//! `/metrics`. It needs no token, so it names no project, workflow or user.

use std::sync::PoisonError;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sousa_control::Service;
use sousa_scheduler::Load;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Labels, Histogram>,
}

impl Metrics {
    pub fn new() -> Metrics {
        Metrics { requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8))) }
    }

    pub fn count(&self, route: String, status: u16, took: Duration) {
        self.requests
            .get_or_create(&vec![("route", route), ("status", status.to_string())])
            .observe(took.as_secs_f64());
    }

    /// `load` and the unsent alerts are absent while the database is.
    pub fn render(&self, service: &Service, now: Option<(Load, usize)>) -> String {
        let mut registry = Registry::with_prefix("sousa");
        registry.register("request_seconds", "How long the API took to begin each reply", self.requests.clone());
        let mut gauge = |name: &str, help: &str, label: &'static str, values: Vec<(&str, usize)>| {
            let family = Family::<Labels, Gauge>::default();
            for (value, count) in values {
                family
                    .get_or_create(&Vec::from_iter((!label.is_empty()).then(|| (label, value.to_owned()))))
                    .set(count as i64);
            }
            registry.register(name, help, family);
        };
        let catalog = service.catalog();
        gauge("scheduling", "Whether it can store what it decides", "", vec![("", now.is_some().into())]);
        gauge("workflows", "Workflows in all projects", "", vec![("", catalog.workflows().count())]);
        gauge("worker_slots", "Slots of the built-in worker", "", vec![("", service.settings.worker_slots)]);
        gauge(
            "pool_slots",
            "Slots of each pool",
            "pool",
            catalog.pools.iter().map(|(name, &slots)| (&**name, slots as usize)).collect(),
        );
        if let Some((load, unsent)) = now {
            gauge(
                "runs",
                "Runs that have not ended",
                "state",
                vec![("queued", load.queued_runs), ("running", load.running_runs)],
            );
            gauge(
                "jobs",
                "Jobs that hold a slot, wait for one, or wait for other workflows",
                "state",
                vec![("running", load.running_jobs), ("queued", load.queued_jobs), ("waiting", load.waits)],
            );
            gauge(
                "pool_used",
                "Slots that are taken in each pool",
                "pool",
                load.pools.iter().map(|(name, &used)| (&**name, used)).collect(),
            );
            gauge("alerts_unsent", "Alerts that no one has taken yet", "", vec![("", unsent)]);
        }
        let tally = service.tally.lock().unwrap_or_else(PoisonError::into_inner);
        let counters: [(_, _, _, _, &[&str]); 3] = [
            ("runs", "runs_ended", "Runs that have ended", "state", &["succeeded", "failed"]),
            ("attempts", "attempts_ended", "Attempts that have ended", "outcome", &["succeeded", "failed", "lost"]),
            ("lapses", "missed", "Missed deadlines, and stretches of missed fires", "what", &["deadline", "fire"]),
        ];
        for (kind, name, help, label, always) in counters {
            let family = Family::<Labels, Counter>::default();
            // A rate can be taken only of a series that was there at zero.
            let counts = always
                .iter()
                .map(|value| (*value, 0))
                .chain(tally.iter().filter(|((own, _), _)| *own == kind).map(|((_, value), count)| (*value, *count)));
            counts.for_each(|(value, count)| _ = family.get_or_create(&vec![(label, value.to_owned())]).inc_by(count));
            registry.register(name, help, family);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any write");
        text
    }
}
