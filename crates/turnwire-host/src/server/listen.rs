//! Accepting sockets, with or without TLS.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::{sleep, timeout},
};

use super::{
    Tls,
    socket_slots::{SocketSlot, SocketSlots},
};

/// Sockets that speak HTTP; a WebSocket counts as a connection instead.
const MAX_SOCKETS: usize = 6144;
/// How long the TLS handshake, or a request's headers, may take. This also ends an idle socket.
const PATIENCE: Duration = Duration::from_secs(15);

/// Serves `router` for ever.
pub async fn listen(listener: TcpListener, tls: Option<Tls>, router: Router) {
    listen_up_to(MAX_SOCKETS, listener, tls, router).await;
}

/// The same, with another limit than 6,144 on the sockets that speak HTTP at once.
pub async fn listen_up_to(
    max_sockets: usize,
    listener: TcpListener,
    tls: Option<Tls>,
    router: Router,
) {
    let slots = SocketSlots::new(max_sockets);
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // The process is most likely out of descriptors, which passes.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Some(slot) = slots.admit().map(Arc::new) else { continue };
        _ = socket.set_nodelay(true);
        // Nothing waits for the answer to a ping, so only TCP can notice that a stock client has vanished.
        _ = socket2::SockRef::from(&socket).set_tcp_keepalive(
            &socket2::TcpKeepalive::new()
                .with_time(Duration::from_secs(30))
                .with_interval(Duration::from_secs(10)),
        );
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(slot.evicted.clone().run_until_cancelled_owned(async move {
            match tls {
                None => speak_http(socket, router, slot).await,
                Some(tls) => {
                    if let Ok(Ok(socket)) = timeout(PATIENCE, tls.acceptor().accept(socket)).await {
                        speak_http(socket, router, slot).await;
                    }
                }
            }
        }));
    }
}

async fn speak_http(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    router: Router,
    slot: Arc<SocketSlot>,
) {
    let router = TowerToHyperService::new(router);
    // A request carries its socket's slot, so that the check of its token can protect that.
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(Arc::downgrade(&slot));
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    _ = http.serve_connection(TokioIo::new(socket), service).with_upgrades().await;
}
