//! What a worker and a supervisor say to each other, as lines of JSON over a socket.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sousa_model::{AttemptId, Launch, Settings, Stage};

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
    /// The tenant's Linux account. Without one it runs as the worker does.
    pub account: Option<Arc<str>>,
    /// The folder of its project's files and artifacts.
    pub store: Option<PathBuf>,
}

impl Assignment {
    pub fn stage(&self) -> Option<&Stage> {
        self.launch.as_ref()?.as_ref().ok()?.stage.as_deref()
    }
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
    Configure { settings: Box<Settings>, open_files: Option<u64> },
    Start(Box<Assignment>),
    Stop(Urgency),
}

/// Room for as many open files as come with a message.
const HANDLES: usize = rustix::cmsg_space!(ScmRights(4));

pub struct Channel {
    /// The open files that came with the last message to have any.
    pub handles: Vec<OwnedFd>,
    socket: UnixStream,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line's end.
    searched: usize,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Channel {
        Channel { handles: Vec::new(), socket, received: Vec::new(), searched: 0 }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(&mut self, message: &impl Serialize, files: &[File]) -> io::Result<()> {
        let (line, handles): (_, Vec<_>) = (line(message)?, files.iter().map(AsFd::as_fd).collect());
        let mut space = [MaybeUninit::uninit(); HANDLES];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if !handles.is_empty() {
            extra.push(SendAncillaryMessage::ScmRights(&handles));
        }
        let sent = rustix::io::retry_on_intr(|| {
            sendmsg(&self.socket, &[IoSlice::new(&line)], &mut extra, SendFlags::NOSIGNAL)
        })?;
        self.socket.write_all(&line[sent..])
    }

    /// Has both sides see the other as gone.
    pub fn close(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    /// Reads once from a socket that is ready, and tells whether the other side is still there.
    pub fn fill(&mut self) -> bool {
        let (mut buffer, mut space) = ([0; 16 * 1024], [MaybeUninit::uninit(); HANDLES]);
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let read = recvmsg(&self.socket, &mut [IoSliceMut::new(&mut buffer)], &mut extra, RecvFlags::CMSG_CLOEXEC);
        if let Some(RecvAncillaryMessage::ScmRights(handles)) = extra.drain().next() {
            self.handles = handles.collect();
        }
        match read {
            Ok(read) => {
                self.received.extend(&buffer[..read.bytes]);
                read.bytes > 0
            }
            Err(error) => error == rustix::io::Errno::INTR,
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
