//! A server's scheduling: one thread that owns the planner and the worker, and the handle by which others reach it.

mod alerts;
mod asker;
mod backfill;
mod owner;
mod steer;
mod turn;

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use rustix::event::{EventfdFlags, eventfd};
use sousa_api::Code;
use sousa_model::{ProjectId, RunId, Settings};
use sousa_scheduler::{Catalog, Step};
use sousa_store::{Backup, Home};
use tokio::sync::{Notify, broadcast, oneshot, watch};

use crate::{Definitions, Error, Result};
pub use asker::Asker;
pub use turn::Turn;

/// Called once the turn is committed.
type Reply = Box<dyn FnOnce() + Send>;

type Work = Box<dyn FnOnce(&mut Turn) -> Result<Reply> + Send>;

enum Order {
    Work(Work),
    Restore { backup: Backup, replace: bool, reply: oneshot::Sender<Result<Vec<String>>> },
    Quit,
}

/// What one turn has committed.
pub struct News {
    pub step: Step,
    /// The project and the outermost run of each run in it.
    pub places: HashMap<RunId, (ProjectId, RunId)>,
}

pub struct Service {
    pub settings: Settings,
    pub definitions: Definitions,
    pub news: broadcast::Sender<Arc<News>>,
    /// Each outermost run that ends. It costs far less to listen to than the news.
    pub ends: broadcast::Sender<RunId>,
    /// Rung when an alert has been stored.
    pub alerts: Notify,
    /// Where alerts link to.
    pub url: String,
    catalog: watch::Sender<Arc<Catalog>>,
    /// Why it cannot schedule, while that lasts.
    trouble: watch::Sender<Option<String>>,
    /// How many runs and attempts have ended in each way.
    pub tally: Mutex<HashMap<(&'static str, &'static str), u64>>,
    orders: mpsc::Sender<Order>,
    bell: OwnedFd,
}

impl Service {
    /// Returns once every run that had not ended is taken over.
    pub fn start(home: Home, settings: Settings, url: String) -> Result<(Arc<Service>, JoinHandle<()>)> {
        let (orders, received) = mpsc::channel();
        let service = Arc::new(Service {
            settings,
            definitions: Definitions::default(),
            news: broadcast::Sender::new(4096),
            ends: broadcast::Sender::new(1024),
            alerts: Notify::new(),
            url,
            catalog: watch::Sender::default(),
            trouble: watch::Sender::default(),
            tally: Mutex::default(),
            orders,
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(io::Error::from)?,
        });
        let (shared, (ready, started)) = (service.clone(), mpsc::channel());
        let thread = std::thread::Builder::new().name("scheduler".into()).stack_size(8 << 20).spawn(move || {
            // A server that answers but does not schedule is worse than one that is down, and is started again.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| owner::run(&shared, home, &received, &ready)))
                .is_err()
            {
                std::process::exit(1);
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok((service, thread))
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.borrow().clone()
    }

    fn send(&self, order: Order) {
        let _ = self.orders.send(order);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// Has `work` done in the next turn, and gives its result once that is committed. It must refuse before it
    /// changes anything.
    pub fn ask<T: Send + 'static, W: FnOnce(&mut Turn) -> Result<T> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<'_, T, W> {
        let (reply, answer) = oneshot::channel();
        self.send(Order::Work(Box::new(move |turn| match work(turn) {
            result @ (Ok(_) | Err(Error::Refused(_))) => Ok(Box::new(move || _ = reply.send(result))),
            Err(error) => Err(error),
        })));
        self.answer(answer)
    }

    async fn answer<T>(&self, answer: oneshot::Receiver<Result<T>>) -> Result<T> {
        answer.await.unwrap_or_else(|_| {
            Err(Code::Unavailable
                .because(self.trouble().unwrap_or("the server cannot store anything just now; try again".into()))
                .into())
        })
    }

    pub async fn restore(&self, backup: Backup, replace: bool) -> Result<Vec<String>> {
        let (reply, answer) = oneshot::channel();
        self.send(Order::Restore { backup, replace, reply });
        self.answer(answer).await
    }

    /// Ends the thread after its present turn. Running jobs go on, for the next start to find.
    pub fn quit(&self) {
        self.send(Order::Quit);
    }
}
