//! TLS for the receiver.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    /// The PEM certificate chain.
    pub cert_file: PathBuf,
    /// Its PEM key.
    pub key_file: PathBuf,
}

impl ServerTls {
    /// From the files as they are now. Senders keep their connections, so this is done for each and certificates can rotate.
    pub fn acceptor(&self) -> Result<TlsAcceptor, String> {
        let unreadable = |file: &PathBuf, error| format!("cannot read {}: {error}", file.display());
        let chain = CertificateDer::pem_file_iter(&self.cert_file).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unreadable(&self.cert_file, error))?;
        let key = PrivateKeyDer::from_pem_file(&self.key_file)
            .map_err(|_| format!("{} is absent or holds no PEM key", self.key_file.display()))?;
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config =
            config.map_err(|error| format!("cannot use {} with its key: {error}", self.cert_file.display()))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}
