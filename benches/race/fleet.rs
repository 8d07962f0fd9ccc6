//! Fake engines, each on a loopback address of its own.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::common::{Template, fixture};
use crate::support::{Authority, RUNTIME};

pub const SERVER_NAME: &str = "engine.test";
const MODEL: &str = "meta-llama/Llama-3.1-8B-Instruct";
/// Engines close idle connections long before the next scrape.
const IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    /// Half vLLM and half SGLang.
    Usual,
    OwnModel,
    /// A tenth gain a series that was never seen, or lose it, at every scrape.
    Changing,
    EightRanks,
    /// vLLM with a series for each LoRA adapter.
    Adapters(usize),
}

#[derive(Clone, Copy)]
pub struct Spec {
    pub targets: usize,
    pub pages: Pages,
    pub tls: bool,
    pub gzip: bool,
}

impl Spec {
    /// The largest fleet is scraped at the default interval, so that two cores can serve it as well.
    pub fn interval(&self) -> Duration {
        Duration::from_secs(if self.targets > 1000 { 15 } else { 5 })
    }
}

struct Engine {
    index: usize,
    template: Arc<Template>,
    /// In the fixture.
    input_tokens: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    first_work: u64,
    work: u64,
    scrapes: Vec<Instant>,
}

pub struct Fleet {
    pub addresses: Vec<SocketAddr>,
    pub authority: Authority,
    engines: Vec<Arc<Engine>>,
    frozen: Arc<AtomicBool>,
    _servers: JoinSet<()>,
}

impl Fleet {
    pub fn start(spec: Spec) -> Self {
        let kinds = match spec.pages {
            Pages::EightRanks => {
                vec![(fixture("vllm-0.36.0-dp8"), 1_012_776), (fixture("sglang-1.0.1-tp4dp2"), 586_487)]
            }
            Pages::Adapters(count) => vec![(fixture("vllm-0.36.0") + adapters(count).as_str(), 118_936)],
            _ => vec![(fixture("vllm-0.36.0"), 118_936), (fixture("sglang-1.0.1"), 284_244)],
        };
        let templates: Vec<_> = kinds.iter().map(|(page, _)| Arc::new(Template::new(page))).collect();
        let (authority, frozen) = (Authority::new(), Arc::new(AtomicBool::new(false)));
        let tls = spec.tls.then(|| authority.acceptor(SERVER_NAME, false, "http/1.1"));
        let (mut addresses, mut engines, mut servers) = (Vec::new(), Vec::new(), JoinSet::new());
        for index in 0..spec.targets {
            let (page, input_tokens) = &kinds[index % kinds.len()];
            let template = match spec.pages {
                Pages::OwnModel => Template::new(&page.replace(MODEL, &format!("team-{index}/tuned-model"))).into(),
                _ => templates[index % kinds.len()].clone(),
            };
            let engine = Arc::new(Engine { index, template, input_tokens: *input_tokens, state: Mutex::default() });
            let host = Ipv4Addr::new(127, 1, (index / 250) as u8, (index % 250 + 1) as u8);
            let listener = RUNTIME.block_on(TcpListener::bind((host, 0))).unwrap();
            addresses.push(listener.local_addr().unwrap());
            servers.spawn_on(accept(listener, engine.clone(), spec, tls.clone(), frozen.clone()), RUNTIME.handle());
            engines.push(engine);
        }
        Self { addresses, authority, engines, frozen, _servers: servers }
    }

    /// Stops all numbers. Gives the true input tokens: in all, and since each engine's first scrape.
    pub fn freeze(&self) -> (f64, f64) {
        self.frozen.store(true, Ordering::SeqCst);
        let total = |work: fn(&State) -> u64| {
            self.engines.iter().map(|engine| engine.input_tokens * work(&engine.state.lock().unwrap())).sum::<u64>()
        };
        (total(|state| state.work) as f64, total(|state| state.work - state.first_work) as f64)
    }

    /// The times of each engine's scrapes.
    pub fn scrapes(&self) -> Vec<Vec<Instant>> {
        self.engines.iter().map(|engine| engine.state.lock().unwrap().scrapes.clone()).collect()
    }
}

fn adapters(count: usize) -> String {
    let series = |n| {
        format!(
            "vllm:lora_requests_info{{max_lora=\"8\",running_lora_adapters=\"adapter-{n}\",waiting_lora_adapters=\"adapter-{n}\"}} 1.7989e+09\n"
        )
    };
    std::iter::once("# TYPE vllm:lora_requests_info gauge\n".to_owned()).chain((0..count).map(series)).collect()
}

async fn accept(
    listener: TcpListener,
    engine: Arc<Engine>,
    spec: Spec,
    tls: Option<TlsAcceptor>,
    frozen: Arc<AtomicBool>,
) {
    while let Ok((stream, _)) = listener.accept().await {
        let (engine, tls, frozen) = (engine.clone(), tls.clone(), frozen.clone());
        stream.set_nodelay(true).unwrap();
        tokio::spawn(async move {
            match tls {
                Some(tls) => converse(tls.accept(stream).await?, &engine, spec, &frozen).await,
                None => converse(stream, &engine, spec, &frozen).await,
            }
        });
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    engine: &Engine,
    spec: Spec,
    frozen: &AtomicBool,
) -> std::io::Result<()> {
    let mut request = [0; 1024];
    while tokio::time::timeout(IDLE, stream.read(&mut request)).await?? > 0 {
        let (mut body, mut encoding) = (Vec::with_capacity(100_000), "identity");
        if request.starts_with(b"GET /metrics") {
            engine.scrape(spec.pages, frozen, &mut body);
        } else {
            body.extend_from_slice(br#"{"version":"1.0.1"}"#);
        }
        if spec.gzip {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&body)?;
            (body, encoding) = (encoder.finish()?, "gzip");
        }
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/plain; version=0.0.4; charset=utf-8\r\n";
        let head = format!("{head}content-encoding: {encoding}\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), &body].concat()).await?;
        stream.flush().await?;
    }
    Ok(())
}

impl Engine {
    fn scrape(&self, pages: Pages, frozen: &AtomicBool, page: &mut Vec<u8>) {
        let mut state = self.state.lock().unwrap();
        if !frozen.load(Ordering::SeqCst) {
            state.work += fastrand::u64(1..3 + self.index as u64 % 40);
        }
        if state.scrapes.is_empty() {
            state.first_work = state.work;
        }
        state.scrapes.push(Instant::now());
        self.template.render(state.work, page);
        if pages == Pages::Changing && self.index % 20 < 2 && state.scrapes.len().is_multiple_of(2) {
            let family = ["vllm:num_preemptions_total", "sglang:num_aborted_requests_total"][self.index % 2];
            writeln!(page, "{family}{{model_name=\"{MODEL}\",tenant=\"{}-{}\"}} 1.0", self.index, state.scrapes.len())
                .unwrap();
        }
    }
}
