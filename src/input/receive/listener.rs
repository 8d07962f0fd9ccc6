//! The receiver's port, which speaks gRPC and HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use axum::http::{HeaderMap, Method, Request};
use axum::response::Response;
use bytes::BytesMut;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::intake::Intake;
use super::refusal::Refusal;
use super::tls::ServerTls;
use super::wire::Wire;
use crate::output::{GRPC_HEADER, GRPC_METHOD};
use crate::support::log::Repeats;
use crate::support::net::Header;
use crate::support::sync::locked;
use crate::support::text::excerpt;
use crate::support::yaml::Size;

/// For a TLS handshake, for a request's headers, and for its body.
const READ_TIME: Duration = Duration::from_secs(30);
/// The bodies being read may take as much as this many of the largest requests.
const LARGEST_AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct ReceiverConfig {
    pub address: SocketAddr,
    pub tls: Option<ServerTls>,
    pub authorization: Option<Header>,
    /// After decompression.
    pub max_request: Size,
    /// A sender that is silent for so long is forgotten.
    pub idle: Duration,
}

pub struct Listener {
    socket: TcpListener,
    config: ReceiverConfig,
}

struct Service {
    config: ReceiverConfig,
    intake: Arc<Intake>,
    room: Semaphore,
    repeats: Mutex<Repeats>,
}

impl Listener {
    pub async fn bind(config: ReceiverConfig) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(config.address).await;
        let socket = socket
            .with_context(|| format!("cannot receive on {}; choose another address with --receive", config.address))?;
        info!("receiving OTLP over gRPC and HTTP at {}", socket.local_addr()?);
        Ok(Self { socket, config })
    }

    pub async fn serve(self, intake: Arc<Intake>) {
        let room =
            Semaphore::new(self.config.max_request.0.saturating_mul(LARGEST_AT_ONCE).min(Semaphore::MAX_PERMITS));
        let service = Arc::new(Service { config: self.config, intake, room, repeats: Mutex::default() });
        loop {
            match self.socket.accept().await {
                Ok((stream, peer)) => drop(tokio::spawn(service.clone().connection(stream, peer))),
                Err(error) => {
                    service.complain("accept", &format!("cannot accept a connection: {error}"));
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

impl Service {
    async fn connection(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        let _ = stream.set_nodelay(true);
        match self.config.tls.as_ref().map(ServerTls::acceptor) {
            None => self.converse(stream, peer).await,
            Some(Err(problem)) => self.complain("certificate", &problem),
            Some(Ok(acceptor)) => match timeout(READ_TIME, acceptor.accept(stream)).await {
                Ok(Ok(stream)) => self.converse(stream, peer).await,
                Ok(Err(error)) => self
                    .complain("tls", &format!("TLS with {peer} failed ({error}); check the sender's `tls` settings")),
                Err(_) => {}
            },
        }
    }

    async fn converse(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, peer: SocketAddr) {
        let service = hyper::service::service_fn(|request| {
            let this = self.clone();
            async move { Ok::<_, Infallible>(this.answer(request, peer).await) }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(READ_TIME);
        // A sender that goes away is nothing to report.
        let _ = builder.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> Response {
        let wire = Wire::of(request.headers());
        let outcome = self.take(request, wire).await;
        if let Err(refusal) = &outcome {
            self.complain(refusal.codes().1.description(), &format!("refused a request from {peer}: {refusal}"));
        }
        wire.unwrap_or(Wire::Json).answer(outcome)
    }

    async fn take(&self, request: Request<Incoming>, wire: Option<Wire>) -> Result<(), Refusal> {
        let (head, mut body) = request.into_parts();
        self.authorise(&head.headers).inspect_err(|refusal| self.intake.note_refusal(refusal))?;
        if head.method != Method::POST || ![GRPC_METHOD, "/v1/metrics"].contains(&head.uri.path()) {
            return Err(Refusal::NotMetrics);
        }
        let wire = wire.ok_or(Refusal::Unsupported)?;
        let limit = self.config.max_request;
        let mut bytes = BytesMut::new();
        let mut permits = Vec::new();
        let read = async {
            while let Some(frame) = body.frame().await {
                let data = frame.map_err(|_| Refusal::Busy("the request was cut off"))?.into_data().unwrap_or_default();
                if bytes.len() + data.len() > limit.0 + GRPC_HEADER {
                    return Err(Refusal::TooLarge(limit));
                }
                let permit = self.room.try_acquire_many(data.len() as u32);
                permits.push(permit.map_err(|_| Refusal::Busy("too many requests are under way"))?);
                bytes.extend_from_slice(&data);
            }
            Ok(())
        };
        let read = timeout(READ_TIME, read).await.unwrap_or(Err(Refusal::Busy("the request came too slowly")));
        read.inspect_err(|refusal| self.intake.note_refusal(refusal))?;
        self.intake.accept(Box::new(move || wire.unpack(&head.headers, bytes.freeze(), limit))).await
    }

    fn authorise(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(header) = &self.config.authorization else { return Ok(()) };
        let (_, token) = header.reveal().map_err(|_| Refusal::Busy("the receiver cannot read its token"))?;
        let given = headers.get(&header.name).and_then(|value| value.to_str().ok()?.split_once(' '));
        let is_right = |(scheme, given): (&str, &str)| {
            scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
        };
        given.is_some_and(is_right).then_some(()).ok_or(Refusal::Unauthorised)
    }

    fn complain(&self, kind: &'static str, problem: &str) {
        if locked(&self.repeats).is_news(kind) {
            warn!("receiver: {}", excerpt(problem));
        }
    }
}
