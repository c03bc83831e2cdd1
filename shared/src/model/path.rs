//! Path matches, and the regular expressions that make cloudflared apply them.
//!
//! cloudflared searches the percent-decoded path with an unanchored expression, so a literal path is decoded, escaped
//! and anchored here.

use std::cmp::Reverse;
use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::re2;
use crate::finding::quoted;

const LONGEST_PATH: usize = 1024;

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PathMatch {
    /// Decoded.
    Exact(String),
    /// In Go's syntax, and known to compile.
    Regex(String),
    /// Decoded and without final slashes, so `/` is the empty prefix.
    Prefix(String),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidPath {
    #[error("is longer than {LONGEST_PATH} characters")]
    TooLong,
    #[error("does not start with \"/\"")]
    Relative,
    #[error("holds an encoded slash, which cloudflared cannot tell from a plain one")]
    EncodedSlash,
    #[error("does not decode to UTF-8")]
    NotUtf8,
    #[error("is no regular expression in Go's RE2 syntax: {0}")]
    Regex(#[from] re2::SyntaxError),
    #[error("has the unknown match type {}", quoted(.0))]
    UnknownType(String),
}

impl PathMatch {
    pub(crate) const ANY: Self = Self::Prefix(String::new());

    pub(crate) fn parse(match_type: &str, value: &str) -> Result<Self, InvalidPath> {
        if value.chars().count() > LONGEST_PATH {
            return Err(InvalidPath::TooLong);
        }
        match match_type {
            "Exact" => Ok(Self::Exact(decode(value)?)),
            "PathPrefix" => Ok(Self::Prefix(decode(value)?.trim_end_matches('/').to_owned())),
            "RegularExpression" => Ok(re2::check(value).map(|()| Self::Regex(value.to_owned()))?),
            other => Err(InvalidPath::UnknownType(other.to_owned())),
        }
    }

    /// The `path` of an ingress rule; none where every path matches.
    pub fn pattern(&self) -> Option<String> {
        match self {
            Self::Exact(path) => Some(format!("^{}$", re2::quote(path))),
            Self::Regex(pattern) => Some(pattern.clone()).filter(|pattern| !pattern.is_empty()),
            // Not `(/.*)?$`: the dot skips a decoded line feed, and such a request would fall to a broader rule.
            Self::Prefix(path) => (!path.is_empty()).then(|| format!("^{}(/|$)", re2::quote(path))),
        }
    }

    /// Sorts first the match that takes a request which both would take.
    pub(crate) fn rank(&self) -> (u8, Reverse<usize>) {
        match self {
            Self::Exact(path) => (0, Reverse(path.len())),
            Self::Regex(pattern) => (1, Reverse(pattern.len())),
            Self::Prefix(path) => (2, Reverse(path.len())),
        }
    }
}

fn decode(value: &str) -> Result<String, InvalidPath> {
    if !value.starts_with('/') {
        return Err(InvalidPath::Relative);
    }
    if value.contains("%2f") || value.contains("%2F") {
        return Err(InvalidPath::EncodedSlash);
    }
    Ok(percent_decode_str(value).decode_utf8().map_err(|_| InvalidPath::NotUtf8)?.into_owned())
}

impl fmt::Display for PathMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(path) => write!(f, "path {}", quoted(path)),
            Self::Regex(pattern) => write!(f, "pattern {}", quoted(pattern)),
            Self::Prefix(path) => write!(f, "prefix {}", quoted(if path.is_empty() { "/" } else { path })),
        }
    }
}
