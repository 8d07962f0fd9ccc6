//! HTTP clients that follow their certificate files.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::otlp::names;
use crate::support::text::root_cause;

const MAX_REDIRECTS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-security" = true))]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The client's PEM certificate chain, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// Its PEM key, unless `cert_file` holds that too.
    pub key_file: Option<PathBuf>,
    /// The name that a target's certificate has, if not the one in its URL.
    pub server_name: Option<String>,
}

impl Tls {
    pub fn relative_to(self, folder: &Path) -> Self {
        let join = |file: Option<PathBuf>| file.map(|file| folder.join(file));
        Self { ca_file: join(self.ca_file), cert_file: join(self.cert_file), key_file: join(self.key_file), ..self }
    }

    /// Whether the files can be used.
    pub fn check(&self) -> Result<(), String> {
        Connector::default().client(self, self.ca_file.is_some(), |builder| builder).map(drop)
    }

    fn versions(&self) -> Vec<Option<(SystemTime, u64)>> {
        let files = [&self.ca_file, &self.cert_file, &self.key_file].into_iter().flatten();
        files.map(|file| file.metadata().ok().and_then(|about| Some((about.modified().ok()?, about.len())))).collect()
    }

    fn apply(&self, mut builder: ClientBuilder, secure: bool) -> Result<ClientBuilder, String> {
        let read =
            |file: &PathBuf| std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
        if let Some(file) = &self.ca_file {
            let roots = Certificate::from_pem_bundle(&read(file)?).ok().filter(|roots| !roots.is_empty());
            builder =
                builder.tls_certs_only(roots.ok_or_else(|| format!("{} holds no PEM certificate", file.display()))?);
        } else if !secure {
            // Loading the system's roots costs time and memory, and a minimal image has none.
            builder = builder.tls_certs_only([]);
        }
        match (&self.cert_file, &self.key_file) {
            (None, None) => Ok(builder),
            (None, Some(_)) => Err("a client key is given without a client certificate".into()),
            (Some(certificate), key) => {
                let pem = [read(certificate)?, key.as_ref().map(read).transpose()?.unwrap_or_default()].join(&b'\n');
                let unusable =
                    |_| format!("{} and its key are not a PEM certificate and private key", certificate.display());
                Ok(builder.identity(Identity::from_pem(&pem).map_err(unusable)?))
            }
        }
    }
}

/// Holds the client for one set of TLS settings.
#[derive(Default)]
pub struct Connector {
    client: Option<Client>,
    versions: Vec<Option<(SystemTime, u64)>>,
}

impl Connector {
    /// The client, built anew if a file of `tls` has changed.
    pub fn client(
        &mut self,
        tls: &Tls,
        secure: bool,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Client, String> {
        let versions = tls.versions();
        if let Some(client) = self.client.as_ref().filter(|_| versions == self.versions) {
            return Ok(client.clone());
        }
        let builder =
            Client::builder().user_agent(format!("{}/{} (Rust)", names::PRODUCT, names::VERSION)).referer(false);
        let built = configure(tls.apply(builder, secure)?).build();
        let client = built.map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))?;
        self.versions = versions;
        Ok(self.client.insert(client).clone())
    }
}

/// Follows a few redirects with one of `statuses`. Credentials never reach another origin.
pub fn same_origin_redirects(statuses: &'static [u16]) -> Policy {
    Policy::custom(move |attempt| {
        let same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        match same_origin && attempt.previous().len() <= MAX_REDIRECTS && statuses.contains(&attempt.status().as_u16())
        {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    })
}
