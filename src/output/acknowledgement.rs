//! Whether the body of an HTTP success comes from something that took the points.
//!
//! OTLP asks for an export response, but Prometheus and VictoriaMetrics send no body, and vendors send JSON of their
//! own or a word. A proxy that wants a sign-in answers 200 too.

use http::HeaderMap;
use prost::Message;
use serde_json::Value;

use crate::support::otlp::Response;

const LONGEST_PLAIN_ANSWER: usize = 200;
const WORDS_OF_SUCCESS: [&str; 12] =
    ["ok", "okay", "ack", "true", "200", "202", "created", "done", "queued", "received", "stored", "processed"];
const STARTS_OF_SUCCESS: [&str; 4] = ["accept", "acknowledg", "ingest", "succe"];
const WORDS_OF_FAILURE: [&str; 5] = ["not", "error", "failed", "failure", "invalid"];
const ASKS_TO_SIGN_IN: [&str; 11] = [
    "sign in",
    "sign-in",
    "signin",
    "log in",
    "login",
    "unauthori",
    "unauthenticated",
    "authentication required",
    "forbidden",
    "denied",
    "session expired",
];

#[derive(Debug, PartialEq)]
pub(super) enum Acknowledgement {
    Accepted {
        rejected: u64,
        message: String,
    },
    /// A web page or a refusal: the request did not reach a backend.
    SignIn,
    Unclear,
}

impl Acknowledgement {
    const WHOLE: Self = Self::Accepted { rejected: 0, message: String::new() };

    pub fn read(headers: &HeaderMap, body: &[u8]) -> Self {
        let content_type = headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let says_protobuf = content_type.is_some_and(|name| name.contains("protobuf"));
        // Text can happen to decode as fields that protobuf skips.
        if Response::decode(body).is_ok_and(|response| says_protobuf || response.encoded_len() == body.len()) {
            let (rejected, message) = Self::partial_success(body);
            return Self::Accepted { rejected, message };
        }
        let text = String::from_utf8_lossy(body).to_lowercase();
        let text = text.trim_start_matches('\u{feff}').trim();
        let json = serde_json::from_slice::<Value>(body).unwrap_or_default();
        if let Some(partial) = json.get("partialSuccess").or_else(|| json.get("partial_success")) {
            return Self::from_json_partial_success(partial);
        }
        let is_page = text.starts_with('<') || text.contains("<html");
        if is_page || ASKS_TO_SIGN_IN.iter().any(|phrase| text.contains(phrase)) {
            return Self::SignIn;
        }
        let is_success = match json {
            Value::Object(_) | Value::Array(_) => !reports_an_error(&json),
            _ => text.is_empty() || is_plain_success(text),
        };
        if is_success { Self::WHOLE } else { Self::Unclear }
    }

    /// The number of rejected points and the message in an export response.
    pub fn partial_success(protobuf: &[u8]) -> (u64, String) {
        let partial = Response::decode(protobuf).unwrap_or_default().partial_success.unwrap_or_default();
        (partial.rejected_data_points.try_into().unwrap_or(0), partial.error_message)
    }

    fn from_json_partial_success(partial: &Value) -> Self {
        let field = |name: &str, other_name: &str| partial.get(name).or_else(|| partial.get(other_name));
        let count = field("rejectedDataPoints", "rejected_data_points");
        let rejected = count.and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
        let message = field("errorMessage", "error_message").and_then(Value::as_str);
        Self::Accepted { rejected: rejected.unwrap_or(0), message: message.unwrap_or_default().to_owned() }
    }
}

fn reports_an_error(json: &Value) -> bool {
    let has_content = |value: &Value| match value {
        Value::Null | Value::Number(_) => false,
        Value::Bool(flag) => *flag,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    };
    has_content(&json["error"])
        || has_content(&json["errors"])
        || json["success"] == false
        || json["ok"] == false
        || json["status"] == "error"
}

fn is_plain_success(text: &str) -> bool {
    let words = || text.split(|character: char| !character.is_alphanumeric());
    let is_success =
        |word: &str| WORDS_OF_SUCCESS.contains(&word) || STARTS_OF_SUCCESS.iter().any(|start| word.starts_with(start));
    text.len() <= LONGEST_PLAIN_ANSWER
        && words().any(is_success)
        && !words().any(|word| WORDS_OF_FAILURE.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &str) -> Acknowledgement {
        Acknowledgement::read(&HeaderMap::new(), body.as_bytes())
    }

    #[test]
    fn what_backends_answer_is_an_acceptance() {
        let json = ["{}", r#"{"errors":[]}"#, r#"{"requestId":"7"}"#, r#"{"partialSuccess":{}}"#, r#""OK""#];
        for body in ["", "\n", "\n\0", "OK", "Accepted\n", "Data successfully received"].into_iter().chain(json) {
            assert_eq!(read(body), Acknowledgement::WHOLE, "{body}");
        }
        let partial = r#"{"partialSuccess":{"rejectedDataPoints":"2","errorMessage":"denied"}}"#;
        assert_eq!(read(partial), Acknowledgement::Accepted { rejected: 2, message: "denied".into() });
    }

    #[test]
    fn what_stands_in_front_of_them_is_not() {
        for body in ["<!DOCTYPE html><p>OK", "\n<html>", "Please sign in", r#"{"error":"login required"}"#] {
            assert_eq!(read(body), Acknowledgement::SignIn, "{body}");
        }
        for body in ["Welcome to the gateway", "not ok", r#"{"success":false}"#, "\u{1}\u{2}\u{3}"] {
            assert_eq!(read(body), Acknowledgement::Unclear, "{body}");
        }
    }
}
