//! Accepts connections by TCP, with or without TLS, and on the home's socket.

use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sousa_control::{Result, conflict};
use sousa_model::Settings;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_rustls::TlsAcceptor;

use crate::app::App;

/// How long a client may take over its handshake and its headers, and requests over their ends at a shutdown.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Home,
    Network(IpAddr),
}

pub struct Listeners {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
    local: UnixListener,
    signals: [Signal; 2],
    pub url: String,
}

impl Listeners {
    /// Whoever connects from now on is answered once the server is ready.
    pub fn bind(settings: &Settings, local: std::os::unix::net::UnixListener) -> Result<Listeners> {
        let (address, tls) = (settings.listen, tls(settings).map_err(conflict)?);
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(1024)
        };
        let tcp = bind().map_err(|error| {
            conflict(format!("cannot listen on {address}: {error}; choose another address with --listen"))
        })?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("passwords and tokens will cross the network unencrypted; set tls.certificate and tls.key");
        }
        local.set_nonblocking(true)?;
        let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, tcp.local_addr()?);
        Ok(Listeners {
            tcp,
            tls,
            local: UnixListener::from_std(local)?,
            signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
            url,
        })
    }

    /// Until a signal comes, and then until the requests under way are answered or another does.
    pub async fn serve(self, app: Arc<App>) {
        let Listeners { tcp, tls, local, signals: [mut interrupt, mut terminate], .. } = self;
        let (router, shutdown) = (crate::routes::router(app.clone()), GracefulShutdown::new());
        loop {
            let accepted = tokio::select! {
                accepted = tcp.accept() => accepted.and_then(|(stream, from)| {
                    let _ = stream.set_nodelay(true);
                    let (router, peer, watcher) = (router.clone(), Peer::Network(from.ip()), shutdown.watcher());
                    let (socket, tls, closing) = (stream.as_fd().try_clone_to_owned()?, tls.clone(), app.closing.clone());
                    Ok(tokio::spawn(async move {
                        let Some(tls) = tls else { return converse(stream, socket, router, peer, watcher).await };
                        let handshake = tokio::time::timeout(PATIENCE, tls.accept(stream));
                        if let Some(Ok(Ok(stream))) = closing.run_until_cancelled(handshake).await {
                            converse(stream, socket, router, peer, watcher).await;
                        }
                    }))
                }),
                accepted = local.accept() => accepted.and_then(|(stream, _)| {
                    let socket = stream.as_fd().try_clone_to_owned()?;
                    Ok(tokio::spawn(converse(stream, socket, router.clone(), Peer::Home, shutdown.watcher())))
                }),
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
            };
            if let Err(error) = accepted {
                tracing::warn!(%error, "a connection cannot be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        drop((tcp, local));
        tracing::info!("stopping");
        app.closing.cancel();
        tokio::select! {
            _ = tokio::time::timeout(PATIENCE / 3, shutdown.shutdown()) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// `socket` is a second handle on the one below `stream`.
async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    socket: OwnedFd,
    router: Router,
    peer: Peer,
    watcher: Watcher,
) {
    let service = TowerToHyperService::new(tower_layer::Layer::layer(&Extension(peer), router));
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .serve_connection(TokioIo::new(stream), service);
    // A client that goes away is no news.
    let _ = watcher.watch(connection).await;
    // One whose upload was refused is still sending, and would see a broken pipe instead of the reason.
    let socket = std::os::unix::net::UnixStream::from(socket);
    if let Ok(mut socket) =
        socket.shutdown(std::net::Shutdown::Write).and_then(|()| tokio::net::UnixStream::from_std(socket))
    {
        let _ = tokio::time::timeout(PATIENCE, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
    }
}

fn tls(settings: &Settings) -> std::result::Result<Option<TlsAcceptor>, String> {
    let (certificate, key) = match (&settings.tls_certificate, &settings.tls_key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) => return Ok(None),
        _ => return Err("only one of tls.certificate and tls.key is set; set both".into()),
    };
    let unreadable = |path: &str, error: &dyn std::fmt::Display| {
        format!("cannot use {path}: {error}; give a PEM file, and a key that belongs to the certificate")
    };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(certificate, &error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, &error))?;
    let config = ServerConfig::builder_with_provider(sousa_connect::tls::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Some(Arc::new(config.map_err(|error| unreadable(certificate, &error))?).into()))
}
