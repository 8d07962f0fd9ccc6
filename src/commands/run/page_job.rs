//! The pipeline's work on one page, which needs nothing of the fleet and so can run on another thread.

use std::net::SocketAddr;
use std::time::Duration;

use super::aliases::Alias;
use crate::input::scrape::{Body, Failure};
use crate::pipeline::ledger::ScrapeContext;
use crate::pipeline::{Pipeline, Recorded, Scrape, TargetIdentity, TargetState};

/// A page of this size may take a tenth of a second to read for the first time. An eight-rank server's is smaller.
const LARGE_PAGE: usize = 1 << 20;

/// A page that was fetched and read.
pub(super) struct Fetched {
    pub scrape: Scrape,
    pub context: ScrapeContext,
    pub peer: Option<SocketAddr>,
    pub duration: Duration,
    pub alias: Alias,
    is_large: bool,
}

pub(super) enum PageJob {
    Read(Body, ScrapeContext, Duration),
    Record(Fetched),
}

pub(super) enum JobResult {
    Read(Fetched),
    Unreadable(Failure, Duration),
    Recorded(Recorded, Fetched),
}

impl PageJob {
    pub fn is_large(&self) -> bool {
        match self {
            Self::Read(body, ..) => body.bytes.len() > LARGE_PAGE,
            Self::Record(fetched) => fetched.is_large,
        }
    }

    pub fn run(self, pipeline: &mut Pipeline, state: &mut TargetState, identity: &TargetIdentity) -> JobResult {
        let is_large = self.is_large();
        match self {
            Self::Read(body, mut context, duration) => match pipeline.read(state, identity, &body.bytes, body.format) {
                Ok(scrape) => {
                    context.engine_time = body.engine_time();
                    context.header_mark = body.header_mark(&scrape.plan);
                    JobResult::Read(Fetched {
                        scrape,
                        context,
                        peer: body.peer,
                        duration,
                        alias: Alias::None,
                        is_large,
                    })
                }
                Err(unreadable) => JobResult::Unreadable(Failure::Unreadable(unreadable), duration),
            },
            Self::Record(fetched) => {
                let recorded = pipeline.record(state, identity, &fetched.scrape.page, fetched.context);
                JobResult::Recorded(recorded, fetched)
            }
        }
    }
}
