//! Why the store as a whole cannot be used.

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Disk(std::io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("it has format version {0}")]
    Newer(u32),
}

impl<E: Into<redb::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        use std::io::ErrorKind::{InvalidData, UnexpectedEof};
        match error.into() {
            redb::Error::Io(error) if !matches!(error.kind(), InvalidData | UnexpectedEof) => Self::Disk(error),
            error => Self::Damaged(error.to_string()),
        }
    }
}
