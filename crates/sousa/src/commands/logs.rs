use std::io;
use std::thread::JoinHandle;

use anyhow::Result;
use sousa_api::LogQuery;
use sousa_model::{AttemptId, RunId};

use crate::arguments::LogOptions;
use crate::place::Place;
use crate::setup::Setup;
use crate::text;

pub fn logs(setup: &Setup, run: &str, task: Option<String>, options: &LogOptions) -> Result<()> {
    let place = Place::find(setup)?;
    let query = LogQuery {
        task,
        attempt: options.attempt,
        tail: options.tail,
        follow: Some(options.follow),
        ..LogQuery::default()
    };
    place.logs(place.run(run)?.id, query, &mut io::stdout().lock(), text::say)
}

/// Prints a run's logs from a thread, beside its progress.
pub struct Follower(JoinHandle<Result<()>>);

impl Follower {
    /// Of the attempts after `after`.
    pub fn start(place: Place, run: RunId, after: AttemptId) -> Follower {
        let query = LogQuery { after: Some(after.0), follow: Some(true), ..LogQuery::default() };
        Follower(std::thread::spawn(move || place.logs(run, query, &mut io::stdout(), text::say)))
    }

    /// Waits for the last lines. A reader that has gone away is no concern of the run's.
    pub fn finish(self) {
        let _ = self.0.join();
    }
}
