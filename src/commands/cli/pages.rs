//! Reads the pages that `translate` and `inspect` are given, as scrapes of one target.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

use crate::config::Translation;
use crate::input::discovery::{PathSearch, Target, machine_name};
use crate::input::scrape::{Failure, Fetcher, Questions};
use crate::pipeline::page::{Format, Wanted};
use crate::pipeline::{Pipeline, Scrape, TargetIdentity, TargetState};
use crate::support::net::without_secrets;
use crate::support::otlp::names;
use crate::support::text::printable;

enum Place<'a> {
    StandardInput,
    File(&'a Path),
    Server(Box<Target>),
}

pub(super) struct Session<'a> {
    translation: &'a Translation,
    fetcher: Fetcher,
    pub pipeline: Pipeline,
    pub identity: TargetIdentity,
    pub state: TargetState,
    /// From the header that identifies the process behind the last page, if that came from a server.
    pub header_mark: Option<u64>,
    asked: bool,
}

impl<'a> Session<'a> {
    /// The target is the server of the first page, if that is a URL.
    pub fn new(translation: &'a Translation, first: &str) -> anyhow::Result<Self> {
        let Translation { catalog, options, style, limits, defaults, .. } = translation;
        let identity = match place(first, translation)? {
            Place::Server(target) => target.identity,
            _ => TargetIdentity {
                id: format!("{}/{}", machine_name(), names::PRODUCT),
                profile: defaults.profile.clone(),
                resource: defaults.resource.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect(),
            },
        };
        // Every line is examined, so that the count of bad ones is complete.
        let pipeline = Pipeline::reading(Wanted::All, catalog.clone(), options.clone(), *style);
        Ok(Self {
            translation,
            fetcher: Fetcher::new(*limits),
            pipeline,
            identity,
            state: TargetState::default(),
            header_mark: None,
            asked: false,
        })
    }

    /// The page's name for messages, and the page.
    pub async fn read(&mut self, argument: &str) -> anyhow::Result<(String, Scrape)> {
        self.header_mark = None;
        let (name, scrape) = match place(argument, self.translation)? {
            Place::StandardInput => ("standard input".to_owned(), self.read_saved(Ok(std::io::stdin()))),
            Place::File(path) => (printable(argument), self.read_saved(std::fs::File::open(path))),
            Place::Server(target) => {
                let scrape =
                    self.scrape(&target).await.map_err(|failure| anyhow!(failure.explain(&self.translation.catalog)));
                (without_secrets(&target.url), scrape)
            }
        };
        scrape.with_context(|| name.clone()).map(|scrape| (name, scrape))
    }

    fn read_saved(&mut self, source: std::io::Result<impl Read>) -> anyhow::Result<Scrape> {
        let (limit, mut bytes) = (self.translation.limits.max_body, Vec::new());
        let read = source.and_then(|source| source.take(limit.0 as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| {
            anyhow!("cannot read it ({error}); give a file, `-`, or an address such as localhost:8000")
        })?;
        ensure!(bytes.len() <= limit.0, Failure::TooLarge(limit).explain(&self.translation.catalog));
        // PowerShell saves a download as UTF-16.
        if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&bytes) {
            bytes = encoding.decode(&bytes).0.into_owned().into_bytes();
        }
        Ok(self.pipeline.read(&mut self.state, &self.identity, &bytes, Format::Text)?)
    }

    async fn scrape(&mut self, target: &Target) -> Result<Scrape, Failure> {
        let catalog = &self.translation.catalog;
        let mut search = PathSearch::default();
        let scrape = loop {
            let url = search.other_url(target, catalog).unwrap_or_else(|| target.url.clone());
            let failure = match self.scrape_at(&url, target).await {
                Ok(scrape) => break scrape,
                Err(failure) => failure,
            };
            if let Some(failure) = search.move_on(failure, target, catalog) {
                return Err(failure);
            }
        };
        if let Some(questions) = Questions::about(catalog, &scrape.plan, &self.identity.profile).filter(|_| !self.asked)
        {
            let answers = questions.ask(&self.fetcher, &target.url, &target.access).await;
            self.state.learn(answers.release, answers.model);
            self.asked = true;
        }
        Ok(scrape)
    }

    async fn scrape_at(&mut self, url: &url::Url, target: &Target) -> Result<Scrape, Failure> {
        let body = self.fetcher.page(url, &target.access).await?;
        let scrape = self.pipeline.read(&mut self.state, &self.identity, &body.bytes, body.format);
        let scrape = scrape.map_err(Failure::Unreadable)?;
        self.header_mark = body.header_mark(&scrape.plan);
        Ok(scrape)
    }
}

/// A file that exists wins. Otherwise an address needs a scheme or a port, so that a mistyped file name is not looked up.
fn place<'a>(argument: &'a str, translation: &Translation) -> anyhow::Result<Place<'a>> {
    let has_port = argument
        .split('/')
        .next()
        .and_then(|host| host.rsplit_once(':'))
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    Ok(match Path::new(argument) {
        _ if argument == "-" => Place::StandardInput,
        path if path.exists() || !(has_port || argument.contains("://")) => Place::File(path),
        _ => Place::Server(
            translation.defaults.target(argument).map_err(|why| anyhow!("not a valid address: {why}"))?.into(),
        ),
    })
}
