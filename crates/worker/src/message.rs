//! What a worker and a supervisor say to each other, as lines of JSON over a socket.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sousa_model::{AttemptId, Launch, Settings};

/// An attempt to see to its end, whether that means starting it or finding it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    /// The boot of the machine when the attempt was first handed out.
    pub boot: Arc<str>,
    /// Its record in the spool. Its other files lie beside that, with endings.
    pub record: PathBuf,
    pub log: PathBuf,
    /// What to start or why that cannot be done; nothing if it is only to be found and stopped.
    pub launch: Option<Result<Launch, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Urgency {
    /// SIGTERM, and SIGKILL after the grace period.
    Gently,
    AtOnce,
}

/// From a worker to a supervisor, which answers each `Start` with one `Report`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Configure { settings: Settings, open_files: Option<u64> },
    Start(Box<Assignment>),
    Stop(Urgency),
}

pub struct Channel {
    socket: UnixStream,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line's end.
    searched: usize,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Channel {
        Channel { socket, received: Vec::new(), searched: 0 }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.socket.write_all(&line(message)?)
    }

    /// Reads once from a socket that is ready, and tells whether the other side is still there.
    pub fn fill(&mut self) -> bool {
        let mut buffer = [0; 16 * 1024];
        match self.socket.read(&mut buffer) {
            Ok(count) => {
                self.received.extend(&buffer[..count]);
                count > 0
            }
            Err(error) => error.kind() == io::ErrorKind::Interrupted,
        }
    }

    /// The next message, if the whole of it has come.
    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(at) = memchr::memchr(b'\n', &self.received[self.searched..]) else {
            self.searched = self.received.len();
            return Ok(None);
        };
        let end = std::mem::take(&mut self.searched) + at;
        let message = serde_json::from_slice(&self.received[..end]);
        self.received.drain(..=end);
        Ok(Some(message?))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
