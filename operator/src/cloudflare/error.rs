//! The ways in which a call fails, told apart by what the caller may conclude.

use std::time::Duration;

use http::StatusCode;

use crate::base::Failure;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Cloudflare said no, so nothing changed.
    #[error("Cloudflare refused {call} with {status}: {message}")]
    Refused { call: String, status: StatusCode, codes: Vec<i64>, message: String },

    /// No usable answer came. A write may have been applied all the same.
    #[error("no answer from Cloudflare to {call}: {cause}")]
    Unanswered { call: String, cause: String },

    /// Nothing was applied, and nothing can be before `wait` is over.
    #[error("waiting for Cloudflare's rate limit")]
    Throttled { wait: Duration },

    /// The call was not made.
    #[error("{0}")]
    NotSent(String),
}

impl Error {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub fn has_code(&self, code: i64) -> bool {
        matches!(self, Self::Refused { codes, .. } if codes.contains(&code))
    }

    /// The token is invalid or lacks a permission. This never proves that something is absent.
    pub fn is_denied(&self) -> bool {
        matches!(self.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }

    /// Cloudflare knows the path and has no such object. A 404 for an unknown path, or from a proxy on the way, is not that.
    pub fn is_not_found(&self) -> bool {
        const UNKNOWN_PATH: [i64; 2] = [7000, 7003];
        matches!(self, Self::Refused { status: StatusCode::NOT_FOUND, codes, .. }
            if !codes.is_empty() && !codes.iter().any(|code| UNKNOWN_PATH.contains(code)))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let retry_after = if let Error::Throttled { wait } = error { Some(wait) } else { None };
        let is_transient = matches!(error, Error::Throttled { .. } | Error::Unanswered { .. });
        Self { retry_after, is_transient, ..Self::new(error.to_string()) }
    }
}

pub trait OptionalResult<T> {
    /// Turns "no such object" into `None`.
    fn optional(self) -> Result<Option<T>, Error>;
}

impl<T> OptionalResult<T> for Result<T, Error> {
    fn optional(self) -> Result<Option<T>, Error> {
        match self {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }
}
