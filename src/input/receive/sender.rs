//! One set of resource attributes that sends to the receiver: its open scrapes, and its server if it has one.

use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::assembler::Assembler;
use super::render::fits_a_page;
use super::request::Piece;
use super::resource::SenderResource;
use super::scrape::{ClosedScrape, has_counts};
use super::server_state::ServerState;
use super::translator::{ReceiverTime, Translator};
use crate::pipeline::{Export, TargetIdentity};
use crate::state::records::{SenderKindRecord, SenderRecord};
use crate::support::time::{Nanos, SECOND};

/// How long a scrape waits for earlier ones that may be on their way: the first of a sender, and one that shows a restart
/// after a gap. A Collector's first retry comes after about five seconds, and at most seven and a half.
const WAIT_BEFORE_FIRST: Nanos = 5 * SECOND;
const WAIT_BEFORE_RESTART: Nanos = 8 * SECOND;
/// A sender's first `up` says which labels its streams keep, and a batch processor may hold it back for its timeout.
const WAIT_FOR_FIRST_UP: Nanos = 15 * SECOND;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SenderKind {
    /// No scrape with samples has been closed yet.
    Undecided,
    NoEngine,
    /// What was once an engine stays one.
    Engine,
}

/// Whose server the last scrape was found to be from.
#[derive(Clone, Copy)]
pub(super) struct LastMatch {
    /// The key of the sender that has the server. `None` if the scrape was left out in doubt.
    pub owner: Option<u64>,
    pub stamp: Nanos,
}

pub(super) struct Sender {
    pub resource: SenderResource,
    pub identity: TargetIdentity,
    pub kind: SenderKind,
    pub has_engine_names: bool,
    pub assembler: Assembler,
    /// Stays without counts while its scrapes go to the server of another sender, whose attributes are like its own.
    pub server: ServerState,
    pub last_match: Option<LastMatch>,
    /// Kept if it was taken for another sender's server, until the second scrape shows whether it was.
    pub first_scrape: Option<Box<ClosedScrape>>,
    /// Under cumulative temporality, a scrape that its server cannot begin with until the next one bears it out.
    pub held_scrape: Option<Box<ClosedScrape>>,
    /// Its server has moved on to a sender with other attributes.
    pub has_handed_over: bool,
    /// The name under which its engine is shown, once it is.
    pub shown_as: Option<String>,
    /// Handed on together with the state that they leave behind.
    pub outgoing: Vec<Export>,
}

impl Sender {
    pub fn new(resource: Resource, server: ServerState, translator: &Translator) -> Self {
        let resource = SenderResource::new(resource);
        Self {
            identity: resource.identity(&translator.settings),
            resource,
            kind: SenderKind::Undecided,
            has_engine_names: false,
            assembler: Assembler::default(),
            server,
            last_match: None,
            first_scrape: None,
            held_scrape: None,
            has_handed_over: false,
            shown_as: None,
            outgoing: Vec::new(),
        }
    }

    pub fn reconfigure(&mut self, translator: &Translator) {
        self.identity = self.resource.identity(&translator.settings);
        self.server.start_over();
    }

    pub fn take(&mut self, piece: &Piece, translator: &Translator, now: ReceiverTime) {
        if !self.assembler.is_new(piece) {
            return;
        }
        self.has_engine_names |= piece.has_engine_names;
        let mut original = None;
        match self.kind {
            SenderKind::Engine if translator.passes_through() => {
                let is_left_over = |flat: &&_| !piece.is_scraped || !fits_a_page(flat);
                let others = piece.points.iter().filter(is_left_over).cloned().collect();
                self.outgoing.extend(Export::of(others).map(Export::forwarded));
            }
            SenderKind::Engine => {}
            SenderKind::Undecided if piece.is_scraped => original = Some(piece.to_export()),
            SenderKind::NoEngine if piece.is_scraped && piece.has_engine_names => original = Some(piece.to_export()),
            _ => self.outgoing.push(piece.to_export()),
        }
        if piece.is_scraped {
            self.assembler.add(piece, original, &self.server.history, translator, now);
        }
    }

    /// When the oldest open scrape has waited long enough for its own pieces.
    pub fn pieces_due(&self) -> Option<Nanos> {
        self.assembler.due(self.kind == SenderKind::Undecided)
    }

    /// When it has also waited long enough for earlier scrapes. Those can still be counted later, but not on the server's
    /// own streams, and not by a later run of the bridge that has no store.
    pub fn due(&self) -> Option<Nanos> {
        let scrape = self.assembler.oldest()?;
        let shows_restart = || self.server.history.progress_to(&scrape.series).seems_restarted();
        let is_newest = self.server.last_stamp().is_none_or(|last| last < scrape.stamp);
        let wait = if self.kind == SenderKind::Undecided && self.has_engine_names && has_counts(&scrape.series) {
            if scrape.has_up() { WAIT_BEFORE_FIRST } else { WAIT_FOR_FIRST_UP }
        } else if is_newest && self.assembler.may_lack_a_scrape_before(scrape.stamp) && shows_restart() {
            WAIT_BEFORE_RESTART
        } else {
            0
        };
        Some(self.pieces_due()?.max(scrape.arrival.monotonic.saturating_add(wait)))
    }

    pub fn to_record(&self) -> SenderRecord {
        SenderRecord {
            resource: self.resource.proto.encode_to_vec(),
            kind: match self.kind {
                SenderKind::Undecided => SenderKindRecord::Undecided,
                SenderKind::NoEngine => SenderKindRecord::NoEngine,
                SenderKind::Engine => SenderKindRecord::Engine,
            },
            has_engine_names: self.has_engine_names,
            assembler: self.assembler.to_record(),
            server: self.server.to_record(),
        }
    }

    /// `None` if its resource cannot be decoded.
    pub fn from_record(record: SenderRecord, translator: &Translator, now: ReceiverTime) -> Option<Self> {
        let resource = Resource::decode(record.resource.as_slice()).ok()?;
        Some(Self {
            kind: match record.kind {
                SenderKindRecord::Undecided => SenderKind::Undecided,
                SenderKindRecord::NoEngine => SenderKind::NoEngine,
                SenderKindRecord::Engine => SenderKind::Engine,
            },
            has_engine_names: record.has_engine_names,
            assembler: Assembler::from_record(record.assembler, now),
            ..Self::new(resource, ServerState::from_record(record.server), translator)
        })
    }
}
