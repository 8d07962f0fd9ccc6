//! An OTLP backend over gRPC and HTTP whose answers a test can script.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use prost::Message;
use tonic::codec::CompressionEncoding::{Gzip, Zstd};
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::{Books, RUNTIME, serve, wait_until};

#[derive(Clone)]
pub struct Received {
    pub at: Instant,
    /// Empty for gRPC.
    pub uri: String,
    pub headers: HeaderMap,
    /// After decompression.
    pub bytes: usize,
    pub request: ExportMetricsServiceRequest,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// This request by itself.
    pub fn books(&self) -> Books {
        let mut books = Books::default();
        books.enter(&self.request);
        books
    }

    pub fn points(&self) -> usize {
        self.books().streams.values().map(Vec::len).sum()
    }

    /// Whether it is what the bridge sends to learn if a failing destination works again.
    pub fn is_probe(&self) -> bool {
        self.books().resources.keys().any(|instance| instance.ends_with("/probe"))
    }
}

#[derive(Clone)]
pub enum Answer {
    Accept,
    /// Stores the request, and says that so many points were rejected.
    Partly(i64),
    /// Stores nothing. The HTTP status is translated for gRPC.
    Refuse(u16, String),
    /// Stores nothing, and asks for a wait of so many seconds.
    Throttle(u64),
    /// Stores the request, and answers as a gateway does whose backend's reply got lost.
    LoseReply,
    /// Stores the request, and then fails with 500 or `INTERNAL`.
    StoreAndFail,
    /// Stores nothing, and answers 200 with a web page. For HTTP only.
    SignInPage,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self::Refuse(status, String::new())
    }
}

struct State {
    script: Box<dyn FnMut(&Received) -> Answer + Send>,
    received: Vec<Received>,
    books: Books,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

#[derive(Clone)]
pub struct Backend {
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    shared: Shared,
}

impl Backend {
    pub fn start() -> Self {
        let state = State { script: Box::new(|_| Answer::Accept), received: Vec::new(), books: Books::default() };
        let shared = Shared(Arc::new(Mutex::new(state)));
        let incoming = RUNTIME.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
        let grpc = incoming.local_addr().unwrap();
        let service = MetricsServiceServer::new(shared.clone())
            .accept_compressed(Gzip)
            .accept_compressed(Zstd)
            .send_compressed(Gzip);
        RUNTIME.spawn(async { Server::builder().serve_with_incoming(service, incoming).await });
        let for_http = shared.clone();
        let handle = async move |uri, headers, body| for_http.answer_http(uri, headers, body);
        Self { grpc, http: serve(axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable())), shared }
    }

    /// For `--endpoint`.
    pub fn url(&self, protocol: &str) -> String {
        format!("http://{}", if protocol == "grpc" { self.grpc } else { self.http })
    }

    pub fn answer_with(&self, script: impl FnMut(&Received) -> Answer + Send + 'static) {
        self.shared.0.lock().unwrap().script = Box::new(script);
    }

    pub fn always(&self, answer: Answer) {
        self.answer_with(move |_| answer.clone());
    }

    /// Gives these answers in turn, and then accepts.
    pub fn next(&self, answers: impl IntoIterator<Item = Answer, IntoIter: Send + 'static>) {
        let mut answers = answers.into_iter();
        self.answer_with(move |_| answers.next().unwrap_or(Answer::Accept));
    }

    /// Every request, stored or not.
    pub fn received(&self) -> Vec<Received> {
        self.shared.0.lock().unwrap().received.clone()
    }

    /// Those that are not probes.
    pub fn batches(&self) -> Vec<Received> {
        self.received().into_iter().filter(|received| !received.is_probe()).collect()
    }

    pub fn books(&self) -> Books {
        self.shared.0.lock().unwrap().books.clone()
    }

    /// Fails at once if the total overshoots.
    #[track_caller]
    pub fn wait_for_total(&self, name: &str, truth: f64) {
        wait_until(&format!("{name} to reach {truth}"), || {
            self.shared.0.lock().unwrap().books.total(name) >= Some(truth)
        });
        let books = self.books();
        books.assert_sound();
        assert_eq!(books.total(name), Some(truth), "{name}");
    }
}

impl Shared {
    fn answer(&self, received: Received) -> Answer {
        let state = &mut *self.0.lock().unwrap();
        let answer = (state.script)(&received);
        if matches!(answer, Answer::Accept | Answer::Partly(_) | Answer::LoseReply | Answer::StoreAndFail) {
            state.books.enter(&received.request);
        }
        state.received.push(received);
        answer
    }

    fn answer_http(&self, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
        let mut plain = Vec::new();
        match headers.get("content-encoding").map(|value| value.to_str().unwrap()) {
            Some("gzip") => drop(flate2::read::GzDecoder::new(&*body).read_to_end(&mut plain).unwrap()),
            Some("zstd") => plain = zstd::decode_all(&*body).unwrap(),
            _ => plain = body.to_vec(),
        }
        let is_json = headers["content-type"] == "application/json";
        let request = if is_json { serde_json::from_slice(&plain).unwrap() } else { Message::decode(&*plain).unwrap() };
        match self.answer(Received { at: Instant::now(), uri: uri.to_string(), headers, bytes: plain.len(), request }) {
            Answer::Accept => StatusCode::OK.into_response(),
            Answer::Partly(rejected) if is_json => axum::Json(partly(rejected)).into_response(),
            Answer::Partly(rejected) => partly(rejected).encode_to_vec().into_response(),
            Answer::Refuse(status, message) => (StatusCode::from_u16(status).unwrap(), message).into_response(),
            Answer::Throttle(seconds) => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
            }
            Answer::LoseReply => StatusCode::GATEWAY_TIMEOUT.into_response(),
            Answer::StoreAndFail => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Answer::SignInPage => Html("<!DOCTYPE html><title>Welcome</title><form></form>").into_response(),
        }
    }
}

fn partly(rejected_data_points: i64) -> ExportMetricsServiceResponse {
    let partial_success =
        Some(ExportMetricsPartialSuccess { rejected_data_points, error_message: "bad points".into() });
    ExportMetricsServiceResponse { partial_success }
}

#[tonic::async_trait]
impl MetricsService for Shared {
    async fn export(
        &self,
        request: tonic::Request<ExportMetricsServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportMetricsServiceResponse>> {
        let (metadata, _, request) = request.into_parts();
        let (headers, bytes) = (metadata.into_headers(), request.encoded_len());
        match self.answer(Received { at: Instant::now(), uri: String::new(), headers, bytes, request }) {
            Answer::Accept => Ok(ExportMetricsServiceResponse::default().into()),
            Answer::Partly(rejected) => Ok(partly(rejected).into()),
            Answer::Refuse(400, message) => Err(Status::invalid_argument(message)),
            Answer::Refuse(401, message) => Err(Status::unauthenticated(message)),
            Answer::Refuse(413, message) => Err(Status::resource_exhausted(message)),
            Answer::Refuse(503, message) => Err(Status::unavailable(message)),
            Answer::Refuse(_, message) => Err(Status::internal(message)),
            Answer::Throttle(seconds) => {
                let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds)));
                Err(Status::with_error_details(Code::ResourceExhausted, "", details))
            }
            Answer::LoseReply => Err(Status::deadline_exceeded("")),
            Answer::StoreAndFail => Err(Status::internal("")),
            Answer::SignInPage => panic!("a gRPC server has no web pages"),
        }
    }
}
