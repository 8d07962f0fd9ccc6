//! The places that settings come from, and the mistakes found in them so far.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::file::ConfigFile;
use crate::support::net::Header;
use crate::support::yaml::{Diagnostic, Document};

/// Where a value was given.
#[derive(Clone)]
pub(super) enum Origin {
    /// A flag or a variable.
    Named(String),
    /// The path to an entry of the file.
    File(Vec<String>),
}

impl Origin {
    pub fn named(name: impl Display) -> Self {
        Self::Named(name.to_string())
    }

    pub fn file(path: &[&str]) -> Self {
        Self::File(path.iter().map(ToString::to_string).collect())
    }

    pub fn child(&self, key: &str) -> Self {
        match self {
            Self::File(path) => Self::File([path, &[key.to_owned()][..]].concat()),
            named => named.clone(),
        }
    }
}

/// The flag's value, else the file's, and where it came from.
pub(super) fn first<T: Clone>(flag: (&str, &Option<T>), file: (&[&str], &Option<T>)) -> Option<(Origin, T)> {
    let from_flag = flag.1.clone().map(|value| (Origin::named(flag.0), value));
    from_flag.or_else(|| file.1.clone().map(|value| (Origin::file(file.0), value)))
}

pub(super) struct Sources<'a> {
    pub environment: &'a Environment,
    /// Of the file.
    pub folder: PathBuf,
    document: Document,
    pub mistakes: Vec<Diagnostic>,
}

impl<'a> Sources<'a> {
    pub fn open(path: Option<&Path>, environment: &'a Environment) -> (Self, ConfigFile) {
        let mut mistakes = Vec::new();
        let opened = path.and_then(|path| Document::open(path).map_err(|mistake| mistakes.push(mistake)).ok());
        let (file, document) = match opened {
            Some(mut document) => (document.parse(&mut mistakes), document),
            None => (ConfigFile::default(), Document::new("the settings", "")),
        };
        let folder = path.and_then(Path::parent).unwrap_or(Path::new("")).to_owned();
        (Self { environment, folder, document, mistakes }, file)
    }

    pub fn report(&mut self, origin: &Origin, problem: impl Display, remedy: impl Display) {
        self.mistakes.push(match origin {
            Origin::Named(name) => Diagnostic::new(name, problem, remedy),
            Origin::File(path) => self.document.mistake(
                &path.iter().map(|step| step as &dyn Display).collect::<Vec<_>>(),
                problem,
                remedy,
            ),
        });
    }

    /// An address to listen on. A bare port is on loopback.
    pub fn socket_address(&mut self, origin: &Origin, text: &str) -> Option<SocketAddr> {
        let text = text.trim().to_lowercase();
        let text = text.trim_start_matches("http://").trim_end_matches('/');
        let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
        let address = address.map_err(|_| match text.contains(['@', '?']) {
            true => "an address to listen on takes no credentials and no query".to_owned(),
            false => format!("`{text}` is not an address to listen on"),
        });
        self.accept(origin, address, "write a port for loopback, or IP:port, such as 0.0.0.0:9464")
    }

    pub fn check_secret(&mut self, origin: &Origin, header: &Header) {
        self.accept(origin, header.reveal(), "give the value, `{ env: NAME }` or `{ file: PATH }`");
    }

    /// The value, or `None` with the error reported.
    pub fn accept<T>(&mut self, origin: &Origin, result: Result<T, impl Display>, remedy: &str) -> Option<T> {
        result.map_err(|problem| self.report(origin, problem, remedy)).ok()
    }
}
