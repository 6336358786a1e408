//! What all requests share, and the ways in which they read and write.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use sousa_api::{Code, Refusal, Setting};
use sousa_connect::mail::Mailer;
use sousa_control::Service;
use sousa_store::{Audited, Home, Store, Transaction};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;
use crate::passwords::Gate;

const CONNECTIONS: usize = 8;

pub struct App {
    pub service: Arc<Service>,
    pub home: Home,
    pub mailer: Option<Mailer>,
    pub settings: Vec<Setting>,
    pub gate: Gate,
    pub metrics: Metrics,
    pub closing: CancellationToken,
    pub started: Instant,
    /// Held from the checks of a change until the scheduler has it.
    pub edits: tokio::sync::Mutex<()>,
    idle: Mutex<Vec<Store>>,
    connections: Semaphore,
}

pub type State = axum::extract::State<Arc<App>>;

/// A refusal as a reply.
pub struct Failure(pub Refusal);

pub type Answer<T> = Result<T, Failure>;

impl<E: Into<sousa_control::Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure(error.into().into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = (self.0.code == Code::Unauthenticated).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (StatusCode::from_u16(self.0.code.status()).unwrap_or_default(), challenge, Json(self.0)).into_response()
    }
}

/// Does what would hold other requests up on a thread of its own.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The server is stopping.
        Err(Err(_)) => std::future::pending().await,
    }
}

impl App {
    pub fn new(service: Arc<Service>, store: Store, mailer: Option<Mailer>, settings: Vec<Setting>) -> App {
        App {
            gate: Gate::new(service.settings.max_sign_in_failures),
            home: store.home().clone(),
            service,
            mailer,
            settings,
            metrics: Metrics::new(),
            closing: CancellationToken::new(),
            started: Instant::now(),
            edits: Default::default(),
            idle: Mutex::new(vec![store]),
            connections: Semaphore::new(CONNECTIONS),
        }
    }

    pub fn connect(&self) -> sousa_store::Result<Store> {
        Store::open(self.home.clone(), self.service.settings.database.as_deref())
    }

    pub async fn with_store<T: Send + 'static>(
        self: &Arc<App>,
        work: impl FnOnce(&Store, &App) -> sousa_control::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (_permit, app) = (self.connections.acquire().await, self.clone());
        Ok(blocking(move || {
            let idle = || app.idle.lock().unwrap_or_else(PoisonError::into_inner);
            let store =
                std::iter::from_fn(|| idle().pop()).find(Store::is_connected).map_or_else(|| app.connect(), Ok)?;
            let result = work(&store, &app);
            idle().push(store);
            result
        })
        .await?)
    }

    /// In one transaction with its line of the audit log.
    pub async fn write<T: Send + 'static>(
        self: &Arc<App>,
        deed: Audited,
        work: impl FnOnce(&Transaction, &App) -> sousa_control::Result<T> + Send + 'static,
    ) -> Answer<T> {
        self.with_store(move |store, app| {
            let transaction = store.begin()?;
            let result = work(&transaction, app)?;
            transaction.audit(&deed)?;
            transaction.commit()?;
            Ok(result)
        })
        .await
    }

    /// The same, for what the scheduler has to know. It has it when this returns.
    pub async fn change<T: Send + 'static>(
        self: &Arc<App>,
        deed: Audited,
        work: impl FnOnce(&Transaction, &App) -> sousa_control::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let _alone = self.edits.lock().await;
        let result = self.write(deed, work).await?;
        self.service.ask(|turn| turn.reload()).await?;
        Ok(result)
    }
}
