//! Decodes a request into its pieces, and refuses one whose scrapes would cost too much to put together.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::limits::{Allowance, check_protobuf};
use super::refusal::Refusal;
use super::render;
use super::resource::SenderResource;
use crate::pipeline::Export;
use crate::pipeline::mapping::Catalog;
use crate::pipeline::page::canonical;
use crate::support::otlp::{Envelope, FlatPoint, Request, flatten, proto};
use crate::support::time::Nanos;

/// Each timestamp of a resource is a scrape, and each scrape costs a pass over what is known of its server.
const MAX_SCRAPES_OF_AN_ENGINE: usize = 1_000;
const MAX_SCRAPES: usize = 20_000;
/// A page repeats a series' name and labels for each bucket, so it can be far larger than the request.
const MAX_PAGE_BYTES: usize = 128 << 20;
/// Some exporters give each series a timestamp of its own. No engine does.
const MAX_TIMESTAMPS_OF_A_PAGE: usize = 16;

/// The points of one resource, as they stand together in a request.
pub(super) struct Piece {
    pub bytes: Bytes,
    pub resource: SenderResource,
    pub points: Vec<FlatPoint>,
    pub has_engine_names: bool,
    /// Whether its points are to be put together into scrapes.
    pub is_scraped: bool,
}

impl Piece {
    /// A request that holds the piece as it came.
    pub fn to_export(&self) -> Export {
        Export {
            bytes: Envelope { resources: vec![self.bytes.clone()] }.encode_to_vec(),
            points: self.points.len(),
            oldest: self.points.iter().map(|flat| flat.point.time()).min().unwrap_or_default(),
            is_forwarded: true,
        }
    }

    /// Its points, metric by metric.
    pub fn metrics(&self) -> impl Iterator<Item = &[FlatPoint]> {
        self.points.chunk_by(|a, b| Arc::ptr_eq(&a.metric, &b.metric))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.metrics().map(|points| points[0].metric.name.as_str())
    }

    fn timestamps(&self) -> HashSet<Nanos> {
        let runs = self.points.chunk_by(|a, b| a.point.time() == b.point.time());
        runs.map(|run| run[0].point.time()).collect()
    }
}

/// Pieces without points are left out.
pub(super) fn decode(request: Bytes, catalog: &Catalog) -> Result<Vec<Piece>, Refusal> {
    check_protobuf(&request)?;
    let mut budget = ScrapeBudget::new();
    let mut pieces = Vec::new();
    for bytes in Envelope::decode(request)?.resources {
        let decoded = proto::ResourceMetrics::decode(bytes.clone())?;
        let resource = SenderResource::new(decoded.resource.clone().unwrap_or_default());
        let points = flatten(Request { resource_metrics: vec![decoded] });
        if points.is_empty() {
            continue;
        }
        let mut piece = Piece { bytes, resource, points, has_engine_names: false, is_scraped: false };
        let has_engine_names = piece.names().any(|name| catalog.might_be_an_engines(&canonical(name)));
        piece.has_engine_names = has_engine_names;
        // A scraped page has no dots in its names, so a resource with only such names is an application's own.
        if piece.names().any(|name| !name.contains('.')) {
            piece.is_scraped = budget.admit(&piece)?;
        }
        pieces.push(piece);
    }
    Ok(pieces)
}

/// What putting one request's scrapes together may cost.
struct ScrapeBudget {
    scrapes: Allowance,
    page_bytes: Allowance,
    /// By the key of the resource.
    scrapes_of_engines: HashMap<u64, Allowance>,
}

impl ScrapeBudget {
    fn new() -> Self {
        Self {
            scrapes: Allowance::new(MAX_SCRAPES, "scrapes"),
            page_bytes: Allowance::new(MAX_PAGE_BYTES, "bytes when it is written out as pages"),
            scrapes_of_engines: HashMap::default(),
        }
    }

    /// Only an engine's piece can be refused. Any other that costs too much is not put together, and passes as it is.
    fn admit(&mut self, piece: &Piece) -> Result<bool, Refusal> {
        let timestamps = piece.timestamps().len();
        if !piece.has_engine_names {
            return Ok(timestamps <= MAX_TIMESTAMPS_OF_A_PAGE && self.take(piece, timestamps).is_ok());
        }
        let unused = || Allowance::new(MAX_SCRAPES_OF_AN_ENGINE, "scrapes (timestamps) of one engine");
        self.scrapes_of_engines.entry(piece.resource.key).or_insert_with(unused).take(timestamps)?;
        self.take(piece, timestamps)?;
        Ok(true)
    }

    fn take(&mut self, piece: &Piece, timestamps: usize) -> Result<(), Refusal> {
        // The export of each scrape repeats the resource.
        let resources = timestamps * piece.resource.proto.encoded_len();
        let lines: usize = piece.points.iter().map(render::estimated_bytes).sum();
        self.page_bytes.take(resources + lines)?;
        self.scrapes.take(timestamps)
    }
}
