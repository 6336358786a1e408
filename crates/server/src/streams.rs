//! Replies that go on: logs, events and backups.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{Stream, StreamExt, stream};
use sousa_control::{LogReader, Piece};

use crate::access::Caller;
use crate::app::{App, blocking};

const CHUNK: u64 = 256 * 1024;
const RECHECK: Duration = Duration::from_secs(10);

/// Breaks off, so that the client can tell, when the server stops or the caller's rights change.
pub fn while_allowed<T: Send + 'static>(
    app: Arc<App>,
    caller: Caller,
    items: impl Stream<Item = io::Result<T>> + Send + 'static,
) -> impl Stream<Item = io::Result<T>> + Send {
    let is_over = async move {
        while app.closing.run_until_cancelled(tokio::time::sleep(RECHECK)).await.is_some() {
            let (peer, token) = (caller.peer, caller.token.clone());
            if !app
                .with_store(move |store, _| Caller::identify(store, peer, token))
                .await
                .is_ok_and(|now| now == caller)
            {
                break;
            }
        }
    };
    stream::unfold(Some((Box::pin(items), Box::pin(is_over))), |state| async {
        let (mut items, mut is_over) = state?;
        tokio::select! {
            item = items.next() => Some((item?, Some((items, is_over)))),
            () = &mut is_over => Some((Err(io::Error::other("the stream is closed")), None)),
        }
    })
}

struct Following {
    logs: LogReader,
    piece: Option<Piece>,
    is_last: bool,
}

impl Following {
    /// Empty once the round is over.
    fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        while (chunk.len() as u64) < CHUNK {
            let Some(mut piece) = self.piece.take().map_or_else(|| self.logs.piece(), |piece| Ok(Some(piece)))? else {
                break;
            };
            if piece.by_ref().take(CHUNK).read_to_end(&mut chunk)? as u64 == CHUNK {
                self.piece = Some(piece);
            }
        }
        Ok(chunk)
    }
}

/// `logs` has had its first look, which gave `is_last`.
pub fn logs(app: Arc<App>, logs: LogReader, is_last: bool) -> impl Stream<Item = io::Result<Bytes>> + Send {
    stream::try_unfold((app, Following { logs, piece: None, is_last }), |(app, mut state)| async {
        let mut pause = LogReader::PAUSE;
        loop {
            let chunk;
            (chunk, state) = blocking(move || (state.chunk(), state)).await;
            match chunk? {
                chunk if !chunk.is_empty() => return Ok(Some((chunk.into(), (app, state)))),
                _ if state.is_last => return Ok(None),
                _ => tokio::time::sleep(pause).await,
            }
            pause = (pause + LogReader::PAUSE / 10).min(LogReader::PAUSE * 5);
            let look =
                app.with_store(move |store, _| state.logs.look(store).map(|is_last| Following { is_last, ..state }));
            state = look.await.map_err(|failure| io::Error::other(failure.0))?;
        }
    })
}

/// What `write` writes, from a thread that may block. If it fails, the reply breaks off.
pub fn written(write: impl FnOnce(&mut dyn io::Write) -> sousa_store::Result<()> + Send + 'static) -> Body {
    let (reader, writer) = tokio::io::duplex(CHUNK as usize);
    let mut writer = tokio_util::io::SyncIoBridge::new(writer);
    let done = tokio::task::spawn_blocking(move || {
        write(&mut writer).inspect_err(|error| tracing::error!(%error, "a reply is cut short"))
    });
    let end = stream::once(async { done.await?.map(|()| Bytes::new()).map_err(io::Error::other) });
    Body::from_stream(tokio_util::io::ReaderStream::with_capacity(reader, CHUNK as usize).chain(end))
}
