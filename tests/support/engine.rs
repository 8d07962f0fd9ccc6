//! A fake inference server.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use foldhash::HashMap;

use super::{serve_at, wait_until};

#[derive(Default)]
struct State {
    answers: HashMap<String, (u16, String)>,
    /// Given to the next request only.
    single_answers: HashMap<String, (u16, String)>,
    requests: Vec<(String, HeaderMap)>,
}

/// Answers each path with what it was last told to, and others with 404.
#[derive(Clone)]
pub struct Engine {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Engine {
    pub fn showing(page: impl Into<String>) -> Self {
        Self::at("127.0.0.1:0", page)
    }

    pub fn at(address: &str, page: impl Into<String>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let answer = async move |uri: Uri, headers: HeaderMap| {
            let mut state = shared.lock().unwrap();
            state.requests.push((uri.path().to_owned(), headers));
            let single = state.single_answers.remove(uri.path());
            let (status, body) = single.or(state.answers.get(uri.path()).cloned()).unwrap_or((404, String::new()));
            (StatusCode::from_u16(status).unwrap(), body)
        };
        let engine = Self { address: serve_at(address, Router::new().fallback(answer)), state };
        engine.show(page);
        engine
    }

    pub fn url(&self) -> String {
        self.address.to_string()
    }

    pub fn answer(&self, path: &str, status: u16, body: impl Into<String>) {
        self.state.lock().unwrap().answers.insert(path.to_owned(), (status, body.into()));
    }

    pub fn answer_once(&self, path: &str, body: impl Into<String>) {
        self.state.lock().unwrap().single_answers.insert(path.to_owned(), (200, body.into()));
    }

    pub fn show(&self, page: impl Into<String>) {
        self.answer("/metrics", 200, page);
    }

    /// The headers of each request for `path` so far.
    pub fn requests(&self, path: &str) -> Vec<HeaderMap> {
        let state = self.state.lock().unwrap();
        state.requests.iter().filter(|(each, _)| each == path).map(|(_, headers)| headers.clone()).collect()
    }

    /// Returns once a single scraper has dealt with the current answer, which it has when it asks again.
    #[track_caller]
    pub fn wait_until_seen(&self) {
        let before = self.requests("/metrics").len();
        wait_until("two more scrapes", || self.requests("/metrics").len() >= before + 2);
    }

    #[track_caller]
    pub fn show_and_wait(&self, page: impl Into<String>) {
        self.show(page);
        self.wait_until_seen();
    }

    /// Fails a scrape, as a restarting server does.
    #[track_caller]
    pub fn go_down(&self) {
        self.answer("/metrics", 503, "");
        self.wait_until_seen();
    }
}
