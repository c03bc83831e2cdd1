//! Queries with bytes that browsers and cloudflared send as they are, and that a `Uri` cannot hold, as in `?filter={"a":1}`.
//!
//! Routes, filters and HTTP/2 backends get such bytes percent-encoded. An HTTP/1.1 backend gets the original.

use percent_encoding::{AsciiSet, percent_encode};

const ESCAPED: &AsciiSet = &AsciiSet::EMPTY.add(b'"').add(b'#').add(b'<').add(b'>');

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RawQuery(Box<[u8]>);

impl RawQuery {
    /// If the query of `target` needs it: the target with that query escaped, and the query as it was.
    pub(crate) fn escape(target: &[u8]) -> Option<(Vec<u8>, Self)> {
        let (path, query) = target.split_at_checked(memchr::memchr(b'?', target)? + 1)?;
        let needs_it = query.iter().any(|byte| matches!(byte, b'"' | b'#' | b'<' | b'>' | 0x80..));
        let raw = needs_it.then(|| Self(query.into()))?;
        Some(([path, raw.escaped().as_bytes()].concat(), raw))
    }

    /// The bytes that were sent, unless `query` has been changed since. One that has been added to stays escaped.
    pub(crate) fn restore(&self, query: &str) -> Option<&[u8]> {
        (self.escaped() == query).then_some(&self.0)
    }

    fn escaped(&self) -> String {
        percent_encode(&self.0, ESCAPED).to_string()
    }
}
