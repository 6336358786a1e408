//! A real server on a home of its own. It keeps its state in PostgreSQL if TEST_POSTGRES names one.

use std::fs::File;
use std::ops::Deref;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::Signal;
use serde_json::Value;

use super::{Background, Place, Said, wait_until};

pub const PASSWORD: &str = "the admin's password";

pub struct Server {
    process: Option<Background>,
    pub place: Place,
    pub url: String,
    pub token: String,
    pub database: Option<String>,
    pub options: String,
    http: Client,
}

impl Deref for Server {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.place
    }
}

pub fn new_database() -> Option<String> {
    let (server, name) = (std::env::var("TEST_POSTGRES").ok()?, format!("test_{}", fastrand::u64(..)));
    Said::of(std::process::Command::new("psql").args([
        &format!("{server}/postgres"),
        "-c",
        &format!("CREATE DATABASE {name}"),
    ]))
    .exits(0);
    Some(format!("{server}/{name}"))
}

impl Server {
    pub fn new() -> Server {
        Server::with("")
    }

    pub fn with(options: &str) -> Server {
        Server::on(Place::new(""), new_database(), options)
    }

    pub fn on(place: Place, database: Option<String>, options: &str) -> Server {
        let http = Client::builder()
            .tls_backend_preconfigured(sousa_connect::tls::config_that(false).unwrap())
            .no_proxy()
            .timeout(Duration::from_secs(90))
            .build()
            .unwrap();
        let mut server = Server {
            process: None,
            place,
            url: String::new(),
            token: String::new(),
            database,
            options: options.into(),
            http,
        };
        server.start();
        server.token = server.ok("token create").trim().into();
        server
    }

    /// On another port each time.
    pub fn start(&mut self) {
        let mut command = self.command(&format!("serve --listen 127.0.0.1:0 {}", self.options));
        command
            .env("SOUSA_ADMIN_PASSWORD", PASSWORD)
            .env("SERVERS_OWN", "private")
            .envs(self.database.iter().map(|url| ("SOUSA_DATABASE", url)));
        let mut process = Background(command.stderr(File::create(self.path("server.log")).unwrap()).spawn().unwrap());
        let ready = || {
            self.read("server.log")
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|line| line["message"] == "ready")
        };
        wait_until("the server", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "{}", self.read("server.log"));
            ready().is_some()
        });
        self.url = ready().unwrap()["url"].as_str().unwrap().into();
        self.process = Some(process);
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn terminate(&mut self) -> Option<i32> {
        let process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        process.code()
    }

    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Server {
        self.place.write(name, text);
        self
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.sousa(arguments).exits(0).out
    }

    /// Writes and applies a workflow, in which `HERE` stands for the test's folder.
    #[track_caller]
    pub fn apply(&self, name: &str, text: &str) -> &Server {
        self.write(
            &format!("{name}.yaml"),
            text.replace("HERE", self.path("").to_str().unwrap().trim_end_matches('/')),
        );
        self.ok(&format!("apply '{name}.yaml'"));
        self
    }

    #[track_caller]
    pub fn trigger(&self, arguments: &str) -> i64 {
        self.ok(&format!("trigger {arguments}")).trim().parse().unwrap()
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let prefix = if ["/healthz", "/metrics"].contains(&path) { "" } else { "/api/v1" };
        self.http.request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{prefix}{path}", self.url))
    }

    /// As the administrator.
    pub fn api(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        answer(self.request(method, path).bearer_auth(&self.token).json(&body))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = answer(self.request("GET", path).bearer_auth(&self.token));
        assert_eq!(status, 200, "{body}");
        body
    }

    #[track_caller]
    pub fn state(&self, run: i64) -> String {
        self.get(&format!("/runs/{run}/summary"))["state"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for(&self, run: i64, state: &str) {
        wait_until(&format!("run {run} to be {state}"), || self.state(run) == state);
    }

    /// Oldest first.
    #[track_caller]
    pub fn runs(&self, options: &str) -> Vec<Value> {
        self.sousa(&format!("runs --json -n 100000 {options}"))
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .cloned()
            .collect()
    }

    #[track_caller]
    pub fn wait_to_say(&self, arguments: &str, text: &str) {
        wait_until(text, || self.ok(arguments).contains(text));
    }

    /// Adds a user with a role in a project, and gives a token.
    pub fn member(&self, user: &str, role: &str, project: &str) -> String {
        self.ok(&format!("user set {user}"));
        self.ok(&format!("member set {user} {role} --project {project}"));
        self.ok(&format!("token create --user {user}")).trim().into()
    }
}

impl Drop for Server {
    /// Jobs outlive a server, and must not outlive a test.
    fn drop(&mut self) {
        if self.process.is_some() {
            let runs = self
                .request("GET", "/runs?state=running&limit=50")
                .bearer_auth(&self.token)
                .send()
                .and_then(|reply| reply.json::<Value>())
                .unwrap_or_default();
            for run in runs["items"].as_array().into_iter().flatten() {
                self.sousa(&format!("stop {}", run["id"]));
            }
        }
        if std::thread::panicking() {
            eprintln!("{}", self.read("server.log").lines().rev().take(10).collect::<Vec<_>>().join("\n"));
        }
    }
}

pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let reply = request.send().unwrap();
    (reply.status().as_u16(), reply.json().unwrap_or_default())
}

/// One field of each.
pub fn column(items: &[Value], field: &str) -> Vec<String> {
    items.iter().map(|item| item[field].as_str().map_or(item[field].to_string(), String::from)).collect()
}

impl Place {
    /// Runs a line of bash, for pipes and variables.
    pub fn shell(&self, line: &str) -> Said {
        Said::of(self.program("bash").args(["-c", line]))
    }
}
