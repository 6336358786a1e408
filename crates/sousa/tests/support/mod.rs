//! A folder with a home of its own, in which the real binary is run.
#![allow(dead_code, reason = "each test target uses its own part")]

pub mod serve;
pub mod sql;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const SOUSA: &str = env!("CARGO_BIN_EXE_sousa");

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub struct Place(tempfile::TempDir);

#[derive(Debug)]
pub struct Said {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Said {
    pub fn of(command: &mut Command) -> Said {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Said { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Said {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Said {
        assert!(self.out.contains(text) || self.err.contains(text), "no `{text}` in:\n{}\n{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Place {
    /// With `workflow` as `w.yaml`.
    pub fn new(workflow: &str) -> Place {
        let place = Place(tempfile::tempdir().unwrap());
        place.write("w.yaml", workflow);
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Place {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
        self
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn words(&self, name: &str) -> String {
        self.read(name).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", Path::new(SOUSA).parent().unwrap().display(), std::env::var("PATH").unwrap());
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("SOUSA_") || name.to_lowercase().ends_with("_proxy"))
        {
            command.env_remove(name);
        }
        command
            .current_dir(self.0.path())
            .env("SOUSA_HOME", self.path("home"))
            .env("PATH", path)
            .env("TZ", "UTC")
            .stdin(Stdio::null());
        command
    }

    /// `arguments` is split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(SOUSA);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn sousa(&self, arguments: &str) -> Said {
        Said::of(&mut self.command(arguments))
    }

    pub fn start(&self, arguments: &str) -> Background {
        Background(self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    #[track_caller]
    pub fn log(&self, task: &str) -> String {
        self.sousa(&format!("logs last '{task}'")).exits(0).out
    }

    pub fn run(&self) -> Value {
        self.sousa("show last --json").exits(0).json()
    }

    pub fn task(&self, name: &str) -> Value {
        self.run()["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name).unwrap().clone()
    }

    /// `a:succeeded b:failed`, in the file's order.
    pub fn states(&self) -> String {
        let show = |task: &Value| format!("{}:{}", task["name"].as_str().unwrap(), task["state"].as_str().unwrap());
        self.run()["tasks"].as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
    }

    /// How each attempt of a task ended.
    pub fn attempts(&self, name: &str) -> String {
        let task = self.task(name);
        task["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|attempt| attempt["state"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    pub fn wait_for_words(&self, name: &str, count: usize) -> Vec<String> {
        wait_until(name, || self.read(name).split_whitespace().count() >= count);
        self.read(name).split_whitespace().map(String::from).collect()
    }
}

impl Drop for Place {
    /// Opens the gates of a test that failed half way.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.sousa("stop last");
        }
    }
}

/// Shell that waits for the test to make a file.
pub fn gate(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.02; done")
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(pid: &str, signal: Signal) {
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
}

pub struct Background(pub Child);

impl Background {
    pub fn signal(&self, which: Signal) {
        signal(&self.0.id().to_string(), which);
    }

    pub fn code(mut self) -> Option<i32> {
        wait_until("the process to exit", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }

    /// `kill -9`.
    pub fn kill(self) {}
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts `server.py`, and gives its port.
pub fn http_server(place: &Place, arguments: &[&str]) -> (Background, String) {
    let mut command = place.program("python3");
    let mut child =
        command.args(["-c", include_str!("server.py")]).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (Background(child), port)
}
