//! Talks to a server.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::{Method, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sousa_api::{Code, IDEMPOTENCY_KEY, LARGEST_PAGE, PREFIX, Page, Refusal};
use sousa_model::catalog::DEFAULT_PROJECT;
use sousa_server::{Presence, Socket};

use crate::setup::{Setup, variable};
use crate::text;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// How long a request that is safe to repeat is, once the server has been heard from.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    pub url: String,
    token: Option<String>,
    /// How it is called in messages.
    name: String,
    /// The one that was asked for.
    pub project: Option<String>,
    /// If the server is on this home.
    socket: Option<std::sync::Arc<Socket>>,
}

/// No answer came, so what was asked may or may not have been done.
#[derive(Debug)]
pub struct Silence {
    message: String,
    was_reached: bool,
}

impl std::fmt::Display for Silence {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Silence {}

/// A name as one segment of a path.
pub fn segment(name: &str) -> String {
    // A URL would take these for steps.
    if [".", "..", ""].contains(&name) { format!("%20{name}") } else { utf8_percent_encode(name, ESCAPED).to_string() }
}

pub fn has_code(error: &anyhow::Error, code: Code) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.code == code)
}

impl Client {
    /// The server that is named, or else the one on this home, if there is one.
    pub fn find(setup: &Setup) -> Result<Option<Client>> {
        let project = setup.project.clone().or(variable("SOUSA_PROJECT"));
        if variable("SOUSA_TOKEN").is_some() && variable("SOUSA_SERVER").is_none() {
            text::warn("SOUSA_TOKEN is not used, as SOUSA_SERVER is not set");
        }
        if let Some((name, context)) = setup.remote()? {
            let client = Client::new(&context.url, context.token)?;
            let name = name.map_or(client.url.clone(), |name| format!("{name} ({})", client.url));
            return Ok(Some(Client { name, project: project.or(context.project), ..client }));
        }
        let Some(server) = Presence::find(&setup.home) else { return Ok(None) };
        let socket = Socket::of(&setup.home)?;
        let http = builder()?.no_proxy().unix_socket(socket.path()).build()?;
        Ok(Some(Client {
            http,
            url: "http://sousa".into(),
            token: None,
            name: format!("this machine ({})", server.url),
            project,
            socket: Some(socket.into()),
        }))
    }

    pub fn require(setup: &Setup) -> Result<Client> {
        Client::find(setup)?.ok_or_else(|| {
            anyhow!(
                "no server runs on {}; start one with `sousa serve`, or name another with `sousa login URL`",
                setup.home.path().display()
            )
        })
    }

    pub fn new(address: &str, token: Option<String>) -> Result<Client> {
        let url = Url::parse(address.trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()) && url.has_host() && url.username().is_empty());
        let url = url.ok_or_else(|| {
            anyhow!(
                "`{}` is not a server's address; write it like https://sousa.example.com or http://127.0.0.1:7687",
                crate::setup::without_password(address)
            )
        })?;
        let is_loopback = url.host_str().is_some_and(|host| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        });
        let http = if is_loopback { builder()?.no_proxy() } else { builder()? }.build()?;
        let url = url.as_str().trim_end_matches('/').trim_end_matches(PREFIX).to_owned();
        Ok(Client {
            http,
            name: url.clone(),
            url,
            token: token.map(|token| token.trim().to_owned()),
            project: None,
            socket: None,
        })
    }

    pub fn is_on_this_home(&self) -> bool {
        self.socket.is_some()
    }

    pub fn project(&self) -> &str {
        self.project.as_deref().unwrap_or(DEFAULT_PROJECT)
    }

    pub fn in_project(&self, path: &str) -> String {
        format!("/projects/{}{path}", segment(self.project()))
    }

    pub fn of_workflow(&self, workflow: &str, path: &str) -> String {
        self.in_project(&format!("/workflows/{}{path}", segment(workflow)))
    }

    /// Says where a command is about to change something.
    pub fn announce(&self, project: Option<&str>) {
        text::say(&format!(
            "On {}{}",
            self.name,
            project.map_or(String::new(), |project| format!(", in project {project}"))
        ));
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{PREFIX}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub fn send(&self, request: RequestBuilder) -> Result<Response> {
        let reply = request.send().map_err(|error| self.silence(&error))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        match reply.json::<Refusal>() {
            Ok(refusal) => Err(refusal.into()),
            Err(_) if status.is_server_error() => bail!(
                Code::Unavailable.because(format!("{} answered {status}; check that sousa runs there", self.name))
            ),
            Err(_) => bail!("{} answered {status}, and not as sousa does; check the address", self.name),
        }
    }

    fn silence(&self, error: &reqwest::Error) -> Silence {
        let cause = sousa_connect::http::cause(error);
        let fix = match &cause {
            cause if cause.contains("CaUsedAsEndEntity") => {
                "the server has an authority's certificate; make it one with basicConstraints=CA:FALSE"
            }
            cause if cause.contains("certificate") => {
                "if that is signed by your own authority, name the authority's file in SSL_CERT_FILE"
            }
            cause if cause.contains("HTTP version") => "try https://",
            _ => "check that `sousa serve` runs there",
        };
        Silence {
            message: format!("no answer from {}: {cause}; {fix}", self.name),
            was_reached: !error.is_connect() && !error.is_builder(),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let bytes = self.send(request)?.bytes().map_err(|error| self.silence(&error))?;
        serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes }).map_err(|error| {
            anyhow!(
                "the answer of {} cannot be read ({error}); check the address, and that both sides are of one version",
                self.name
            )
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::GET, path).query(query))
    }

    pub fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T> {
        self.json(self.request(method, path).json(body))
    }

    /// Up to `most` items, page by page.
    pub fn list<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize, most: usize) -> Result<Vec<T>> {
        pages(most, |after, limit| {
            self.json(
                self.request(Method::GET, path)
                    .query(query)
                    .query(&[("after", after), ("limit", Some(limit.to_string()))]),
            )
        })
    }

    /// Starts work under an idempotency key, so that it can be asked again if the answer is lost.
    pub fn start<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize, key: Option<&str>) -> Result<T> {
        let key = key.map_or_else(sousa_store::random_text, segment);
        let ask = || self.json(self.request(Method::POST, path).header(IDEMPOTENCY_KEY, &key).json(body));
        match ask() {
            Err(error)
                if error.downcast_ref().is_some_and(|silence: &Silence| silence.was_reached)
                    || has_code(&error, Code::Unavailable) =>
            {
                patiently(ask)
            }
            answer => answer,
        }
    }
}

/// Asks again while the server is away, as during a restart.
pub fn patiently<T>(ask: impl Fn() -> Result<T>) -> Result<T> {
    let mut since = None;
    loop {
        match ask() {
            Err(error)
                if (error.is::<Silence>() || has_code(&error, Code::Unavailable))
                    && since.is_none_or(|since: Instant| since.elapsed() < PATIENCE) =>
            {
                since.get_or_insert_with(|| {
                    text::say(&format!("{error} (trying again for a minute)"));
                    Instant::now()
                });
                std::thread::sleep(Duration::from_millis(200));
            }
            answer => return answer,
        }
    }
}

pub fn pages<T>(most: usize, page: impl Fn(Option<String>, usize) -> Result<Page<T>>) -> Result<Vec<T>> {
    let (mut all, mut after) = (Vec::new(), None);
    while all.len() < most {
        let Page { items, next } = page(after, (most - all.len()).min(LARGEST_PAGE))?;
        all.extend(items);
        after = next;
        if after.is_none() {
            break;
        }
    }
    Ok(all)
}

fn builder() -> Result<reqwest::blocking::ClientBuilder> {
    let builder = reqwest::blocking::Client::builder()
        .tls_backend_preconfigured(sousa_connect::tls::config()?)
        .redirect(reqwest::redirect::Policy::none());
    Ok(builder.connect_timeout(Duration::from_secs(10)).timeout(None))
}
