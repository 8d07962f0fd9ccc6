//! Compression, at the levels that cost least for their gain.

use std::io::{self, Write};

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
}
