//! URLs as people type them.

use percent_encoding::percent_decode_str;
use url::Url;

/// Without a scheme it is `http`, or `https` on port 443. The error never quotes `text`, which may hold a password.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let authority = text.split(['/', '?']).next().unwrap_or_default();
    let complete = match text.contains("://") && authority.ends_with(':') {
        true => text.to_owned(),
        false if authority.ends_with(":443") => format!("https://{text}"),
        false if authority.starts_with(':') => format!("http://localhost{text}"),
        false if authority.parse::<u16>().is_ok() => format!("http://localhost:{text}"),
        false if authority.is_empty() => return Err("it has no host".into()),
        false => format!("http://{text}"),
    };
    let url = Url::parse(&complete).map_err(|error| error.to_string())?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        scheme => Err(format!("the scheme `{scheme}` is neither http nor https")),
    }
}

/// Takes `user:password` out of the URL.
pub fn take_credentials(url: &mut Url) -> Option<String> {
    let given = !url.username().is_empty() || url.password().is_some();
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    given.then(|| percent_decode_str(&pair).decode_utf8_lossy().into_owned())
}

/// For messages: a query may hold a key.
pub fn without_secrets(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn completes_what_people_leave_out() {
        let parsed = |text| parse_url(text).map(String::from);
        assert_eq!(parsed(" GPU-1:8000 ").unwrap(), "http://gpu-1:8000/");
        assert_eq!(parsed("HTTPS://h/x").unwrap(), "https://h/x");
        assert_eq!(parsed("h:443").unwrap(), "https://h/");
        assert_eq!(parsed(":8000").unwrap(), "http://localhost:8000/");
        assert_eq!(parsed("8000").unwrap(), "http://localhost:8000/");
        assert_eq!(parsed("[::1]:80/m?u=http://x").unwrap(), "http://[::1]/m?u=http://x");
        assert!(parsed("ftp://h").is_err() && parsed("h:port").is_err() && parsed("/metrics").is_err());
    }
}
