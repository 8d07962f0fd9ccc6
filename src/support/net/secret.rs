//! Credentials. Nothing here prints one.

use std::fmt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

/// The value itself, or where to find it.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(extend("x-security" = true))]
pub enum Secret {
    Literal(String),
    From(SecretSource),
}

/// One of `env` and `file`.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecretSource {
    /// An environment variable.
    pub env: Option<String>,
    /// A file, read at every use so that it can rotate.
    pub file: Option<PathBuf>,
    /// Put before the value, such as `"Bearer "`.
    pub prefix: String,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl Secret {
    pub fn in_file(path: PathBuf) -> Self {
        Self::From(SecretSource { file: Some(path), ..SecretSource::default() })
    }

    pub fn relative_to(mut self, folder: &Path) -> Self {
        if let Self::From(SecretSource { file: Some(file), .. }) = &mut self {
            *file = folder.join(&file);
        }
        self
    }

    pub fn reveal(&self) -> Result<String, String> {
        match self {
            Self::Literal(value) => Ok(trimmed(value).ok_or("the value is empty")?.to_owned()),
            Self::From(SecretSource { env: Some(name), file: None, prefix }) => {
                let value = std::env::var(name).unwrap_or_default();
                let value = trimmed(&value).ok_or_else(|| unset_variable(name))?;
                Ok(format!("{prefix}{value}"))
            }
            Self::From(SecretSource { env: None, file: Some(path), prefix }) => {
                let value = std::fs::read_to_string(path)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                let value = trimmed(&value).ok_or_else(|| format!("{} is empty", path.display()))?;
                Ok(format!("{prefix}{value}"))
            }
            Self::From(_) => Err("a secret needs exactly one of `env` and `file`".into()),
        }
    }
}

/// `None` if nothing is left.
fn trimmed(value: &str) -> Option<&str> {
    Some(value.trim_start_matches('\u{feff}').trim()).filter(|value| !value.is_empty())
}

/// A template may have put the secret itself in place of the name, so only what looks like a name is quoted.
fn unset_variable(name: &str) -> String {
    let is_word = |word: &str| word.len() <= 16 && word.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
    if name.split('_').all(is_word) {
        format!("the variable {name} is not set")
    } else {
        "the variable that `env` names is not set".into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Encoding {
    /// After this text, unless it starts with it already.
    Prefixed(String),
    /// As the password of this user.
    Password(String),
    /// `user:password`, or that in Base64 already.
    Basic,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub name: HeaderName,
    pub secret: Secret,
    pub encoding: Encoding,
}

impl Header {
    pub fn authorization(secret: Secret, encoding: Encoding) -> Self {
        Self { name: http::header::AUTHORIZATION, secret, encoding }
    }

    /// The value as of now, and the secret in it.
    pub fn reveal(&self) -> Result<(HeaderValue, String), String> {
        let secret = self.secret.reveal()?;
        let text = match &self.encoding {
            Encoding::Prefixed(prefix) => format!("{prefix}{}", secret.strip_prefix(prefix).unwrap_or(&secret)),
            Encoding::Password(user) => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{secret}"))),
            Encoding::Basic if secret.contains(':') => format!("Basic {}", BASE64_STANDARD.encode(&secret)),
            Encoding::Basic => format!("Basic {}", secret.strip_prefix("Basic ").unwrap_or(&secret)),
        };
        let invalid = |_| format!("the value for the header `{}` has a line break or a control character", self.name);
        let mut value = HeaderValue::try_from(text).map_err(invalid)?;
        value.set_sensitive(true);
        Ok((value, secret))
    }
}
