//! The response envelope, for results and for errors.

use std::fmt;

use bytes::Bytes;
use http::{Response, header::CONTENT_TYPE};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) type Answer = Result<Reply, ApiError>;

pub(super) struct Reply {
    pub status: u16,
    /// Already JSON, so that a large listing is never built as a tree.
    pub result: String,
    pub result_info: Option<Value>,
}

impl Reply {
    pub fn ok(result: impl Serialize) -> Answer {
        Self::with_status(200, result)
    }

    pub(crate) fn with_status(status: u16, result: impl Serialize) -> Answer {
        Ok(Self { status, result: to_json(&result), result_info: None })
    }

    pub fn raw(result: String) -> Answer {
        Ok(Self { status: 200, result, result_info: None })
    }

    pub(crate) fn into_response(self) -> Response<Bytes> {
        let info = self.result_info.map(|info| format!(r#","result_info":{info}"#)).unwrap_or_default();
        let body = format!(r#"{{"result":{},"success":true,"errors":[],"messages":[]{info}}}"#, self.result);
        response(self.status, "application/json", body)
    }
}

/// A refusal, as the API words it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub status: u16,
    pub code: u32,
    pub message: String,
    /// The one entry of `error_chain`.
    pub cause: Option<(u32, String)>,
}

impl ApiError {
    pub(super) fn new(status: u16, code: u32, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), cause: None }
    }

    /// This error as the cause of a more general one.
    pub(super) fn wrapped(self, code: u32, message: &str) -> Self {
        Self { status: self.status, code, message: message.to_owned(), cause: Some((self.code, self.message)) }
    }

    pub(super) fn no_route() -> Self {
        Self::new(404, 7000, "No route for that URI")
    }

    pub(super) fn malformed_id(id: &str) -> Self {
        Self::new(400, 7003, format!("Could not route: {id:?} is not a valid identifier"))
    }

    pub(super) fn into_response(self) -> Response<Bytes> {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some((code, message)) = self.cause {
            error["error_chain"] = json!([{"code": code, "message": message}]);
        }
        // The gateway in front of the API answers with less than the full envelope.
        let body = match self.code {
            1010 if self.status == 403 => {
                json!({"success": false, "errors": [{"code": 1010, "error": self.message}], "messages": [], "result": null})
            }
            971 | 10000 => json!({"success": false, "errors": [error]}),
            _ => json!({"success": false, "errors": [error], "messages": [], "result": null}),
        };
        response(self.status, "application/json", body.to_string())
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}: {}", self.status, self.code, self.message)?;
        self.cause.iter().try_for_each(|(code, message)| write!(formatter, " ({code}: {message})"))
    }
}

impl std::error::Error for ApiError {}

pub(super) fn response(status: u16, content_type: &'static str, body: String) -> Response<Bytes> {
    Response::builder().status(status).header(CONTENT_TYPE, content_type).body(body.into()).expect("a valid status")
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results have string keys")
}

pub(super) fn json_array<S: AsRef<str>>(items: impl Iterator<Item = S>) -> String {
    let mut array = String::from("[");
    for (index, item) in items.enumerate() {
        if index > 0 {
            array.push(',');
        }
        array.push_str(item.as_ref());
    }
    array + "]"
}
