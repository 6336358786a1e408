//! Runs an HTTP request on a thread beside the supervisor, which stays free to hear a stop.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use sousa_connect::http::Client;
use sousa_model::{End, Outcome, Request, Time};
use tokio::runtime::{Builder, Runtime};

use super::log::Log;
use super::processes::{own_usage, own_usage_since};
use super::{Ending, Supervisor, ending, stopped, timed_out};

/// Made for the first request, so that a supervisor of scripts never pays for it.
pub struct Requester {
    runtime: Runtime,
    client: Client,
}

impl Supervisor {
    pub(super) fn run_request(
        &mut self,
        request: &Request,
        timeout: Option<Duration>,
        mut log: Log,
    ) -> io::Result<Ending> {
        let (began, before) = (Instant::now(), own_usage());
        let requester = match &self.http {
            Some(requester) => requester,
            None => match Client::new() {
                Ok(client) => self.http.insert(Requester {
                    runtime: Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
                    client,
                }),
                Err(reason) => return Ok(ending(Outcome::Failed, reason)),
            },
        };
        // Leaves room for the outputs' names.
        let keep = self.settings.max_outputs.saturating_sub(2 * request.name.len() + 32);
        let ((done, closing), (sender, receiver)) = (io::pipe()?, mpsc::channel());
        let (client, request) = (requester.client.clone(), request.clone());
        let task = requester.runtime.spawn(async move {
            let _closing = closing;
            let result = client.send(request, keep, &mut |bytes| log.write(bytes)).await;
            let _ = sender.send((result, log));
        });

        let mut cut_short = None;
        while !self.inbox.wait(
            Some(&done),
            timeout.filter(|_| cut_short.is_none()).map(|limit| limit.saturating_sub(began.elapsed())),
        )? {
            let overrun = timeout.filter(|&limit| began.elapsed() >= limit);
            cut_short = cut_short.or_else(|| self.inbox.stop().map(|_| stopped()).or(overrun.map(timed_out)));
            if cut_short.is_some() {
                // Dropping the request closes its connection.
                task.abort();
            }
        }
        let (mut end, outputs) = match receiver.try_recv() {
            Ok((result, log)) => {
                let (mut end, outputs) = match result {
                    Ok(outputs) => (End::new(Time::now(), Outcome::Succeeded, None), outputs),
                    Err(reason) => ending(Outcome::Failed, reason),
                };
                log.close(&mut end);
                (end, outputs)
            }
            Err(_) => cut_short.unwrap_or_else(stopped),
        };
        end.usage = own_usage_since(before);
        Ok((end, outputs))
    }
}
