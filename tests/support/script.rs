//! A fake inference server that answers by script, one reply for each request, so that no test depends on timing.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::wait_until;

const METRICS: &str = "/metrics";

/// A server that writes its own bytes. `answer` gets the request's line and headers.
pub fn serve_by_hand(answer: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    serve_by_hand_at("127.0.0.1:0", answer)
}

fn serve_by_hand_at(
    address: &str,
    answer: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                answer(&request.join("\n"), &mut stream)
            });
        }
    });
    address
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Arc<str>,
    has_length: bool,
    clock_lag: Duration,
}

impl Reply {
    pub fn ok(body: impl Into<String>) -> Self {
        Self {
            status: 200,
            headers: String::new(),
            body: body.into().into(),
            has_length: true,
            clock_lag: Duration::ZERO,
        }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::ok("") }
    }

    pub fn header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Only the closing of the connection ends it.
    pub fn without_length(self) -> Self {
        Self { has_length: false, ..self }
    }

    /// Its `Date` header is this far in the past.
    pub fn clock_behind(self, clock_lag: Duration) -> Self {
        Self { clock_lag, ..self }
    }

    pub fn write_to(&self, stream: &mut TcpStream) -> io::Result<()> {
        let Self { status, headers, body, .. } = self;
        let date = httpdate::fmt_http_date(SystemTime::now() - self.clock_lag);
        let length = if self.has_length { format!("content-length: {}\r\n", body.len()) } else { String::new() };
        let head = format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\ndate: {date}\r\n{length}{headers}\r\n");
        stream.write_all(format!("{head}{body}").as_bytes())
    }
}

#[derive(Default)]
struct Script {
    to_come: VecDeque<Reply>,
    last: Option<Reply>,
    /// How often `last` was given again for want of another reply.
    repeats: usize,
    requests: usize,
}

impl Script {
    fn next(&mut self) -> Option<Reply> {
        self.requests += 1;
        match self.to_come.pop_front() {
            Some(reply) => {
                self.last = Some(reply);
                self.repeats = 0;
            }
            None => self.repeats += 1,
        }
        self.last.clone()
    }
}

/// Each path has a script. When a script has run out its last reply is repeated; a path without one gets 404.
#[derive(Clone)]
pub struct ScriptedEngine {
    pub address: SocketAddr,
    scripts: Arc<Mutex<HashMap<String, Script>>>,
}

impl ScriptedEngine {
    pub fn playing(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::at("127.0.0.1:0", replies)
    }

    pub fn at(address: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        let scripts: Arc<Mutex<HashMap<String, Script>>> = Arc::default();
        let shared = scripts.clone();
        let address = serve_by_hand_at(address, move |request, stream| {
            let path = request.split(' ').nth(1).unwrap_or_default();
            let reply = shared.lock().unwrap().get_mut(path).and_then(Script::next);
            reply.unwrap_or(Reply::status(404)).write_to(stream)
        });
        let engine = Self { address, scripts };
        engine.add(METRICS, replies);
        engine
    }

    pub fn url(&self) -> String {
        self.address.to_string()
    }

    pub fn scrapes(&self) -> usize {
        self.scripts.lock().unwrap()[METRICS].requests
    }

    /// Adds to the script of `path`.
    pub fn add(&self, path: &str, replies: impl IntoIterator<Item = Reply>) {
        self.scripts.lock().unwrap().entry(path.to_owned()).or_default().to_come.extend(replies);
    }

    /// Gives these pages next, and returns once a single scraper has dealt with them.
    #[track_caller]
    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) {
        self.add(METRICS, replies);
        self.wait_for_repeats(1);
    }

    /// Returns once the pages have run out and the last has been asked for `count` more times.
    #[track_caller]
    pub fn wait_for_repeats(&self, count: usize) {
        self.scripts.lock().unwrap().get_mut(METRICS).unwrap().repeats = 0;
        wait_until("the end of the script", || {
            let script = &self.scripts.lock().unwrap()[METRICS];
            script.to_come.is_empty() && script.repeats >= count
        });
    }
}
