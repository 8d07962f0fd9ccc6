//! Compression, at the levels that cost least for their gain.

use std::io::{self, Read, Write};

use bytes::Bytes;
use http::HeaderValue;

use super::destination::Compression;

impl Compression {
    /// Its name in `Content-Encoding` and `grpc-encoding`.
    pub(super) fn encoding(self) -> Option<&'static str> {
        match self {
            Self::Gzip => Some("gzip"),
            Self::Zstd => Some("zstd"),
            Self::None => None,
        }
    }

    /// From such a header; `None` for one that is not supported.
    pub fn named(header: Option<&HeaderValue>) -> Option<Self> {
        let name = header.map_or(&b"identity"[..], HeaderValue::as_bytes);
        let is_it = |each: &Self| name.eq_ignore_ascii_case(each.encoding().unwrap_or("identity").as_bytes());
        [Self::Gzip, Self::Zstd, Self::None].into_iter().find(is_it)
    }

    pub(super) fn append(self, data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
                encoder.write_all(data)?;
                encoder.try_finish()
            }
            Self::Zstd => out.write_all(&zstd::bulk::compress(data, 1)?),
            Self::None => out.write_all(data),
        }
    }

    /// `None` if that gives more than `limit` bytes.
    pub fn expand(self, data: Bytes, limit: usize) -> io::Result<Option<Bytes>> {
        let read = |decoder: &mut dyn Read| {
            let mut plain = Vec::new();
            decoder.take(limit as u64 + 1).read_to_end(&mut plain).map(|_| Bytes::from(plain))
        };
        let plain = match self {
            Self::Gzip => read(&mut flate2::bufread::MultiGzDecoder::new(&*data))?,
            Self::Zstd => read(&mut zstd::Decoder::with_buffer(&*data)?)?,
            Self::None => data,
        };
        Ok(Some(plain).filter(|plain| plain.len() <= limit))
    }
}
