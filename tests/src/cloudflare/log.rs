//! The record of every call that a client made.

use std::fmt;

use bytes::Bytes;
use http::{Method, Request};
use jiff::Timestamp;
use serde_json::Value;

use super::{BASE_PATH, Cloudflare, auth::bearer};

#[derive(Clone)]
pub struct Call {
    pub at: Timestamp,
    pub method: Method,
    /// What follows `/client/v4`.
    pub path: String,
    pub query: String,
    pub body: Bytes,
    /// The secret that was sent.
    pub token: Option<String>,
    /// The status of the answer, even one that was lost or is held; `None` if the call was never served.
    pub status: Option<u16>,
}

impl Call {
    fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    /// The body, or `Value::Null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.query.is_empty() { "" } else { "?" };
        write!(formatter, "{} {}{mark}{} -> ", self.method, self.path, self.query)?;
        match self.status {
            Some(status) => write!(formatter, "{status}"),
            None => write!(formatter, "not served"),
        }
    }
}

#[derive(Default)]
pub(super) struct Log {
    calls: Vec<Call>,
    cleared: usize,
}

impl Log {
    /// Notes a call's arrival and returns its serial number.
    pub fn open(&mut self, request: &Request<Bytes>, at: Timestamp) -> usize {
        let path = request.uri().path();
        self.calls.push(Call {
            at,
            method: request.method().clone(),
            path: path.strip_prefix(BASE_PATH).unwrap_or(path).to_owned(),
            query: request.uri().query().unwrap_or_default().to_owned(),
            body: request.body().clone(),
            token: bearer(request.headers()).map(str::to_owned),
            status: None,
        });
        self.cleared + self.calls.len() - 1
    }

    pub fn close(&mut self, serial: usize, status: u16) {
        if let Some(index) = serial.checked_sub(self.cleared) {
            self.calls[index].status = Some(status);
        }
    }

    fn to<'a>(&'a self, fragment: &'a str) -> impl Iterator<Item = &'a Call> {
        self.calls.iter().filter(move |call| call.path.contains(fragment))
    }
}

impl Cloudflare {
    /// Every call since the log was last cleared, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.calls_to("")
    }

    /// The calls whose path contains `fragment`.
    pub fn calls_to(&self, fragment: &str) -> Vec<Call> {
        self.world().log.to(fragment).cloned().collect()
    }

    /// The calls other than `GET` whose path contains `fragment`, refused ones included.
    pub fn writes_to(&self, fragment: &str) -> Vec<Call> {
        self.world().log.to(fragment).filter(|call| call.is_write()).cloned().collect()
    }

    pub fn count_calls(&self, fragment: &str) -> usize {
        self.world().log.to(fragment).count()
    }

    pub fn count_writes(&self, fragment: &str) -> usize {
        self.world().log.to(fragment).filter(|call| call.is_write()).count()
    }

    pub fn clear_calls(&self) {
        let log = &mut self.world().log;
        log.cleared += log.calls.len();
        log.calls.clear();
    }
}
