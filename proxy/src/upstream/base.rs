//! An ExternalBackend's base path and query.

use http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::form_urlencoded;

use crate::message::path;

const NOT_IN_A_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');

pub(crate) struct Base {
    /// Without a final slash.
    path: String,
    /// Each parameter's decoded key, and the parameter as it is sent.
    parameters: Vec<(String, String)>,
}

impl Base {
    pub(crate) fn new(written: &str) -> Self {
        let (base, query) = written.split_once('?').unwrap_or((written, ""));
        let parameters = query.split('&').filter_map(|parameter| {
            let (key, _) = form_urlencoded::parse(parameter.as_bytes()).next()?;
            Some((key.into_owned(), utf8_percent_encode(parameter, NOT_IN_A_QUERY).to_string()))
        });
        Self { path: path::escape(base).trim_end_matches('/').to_owned(), parameters: parameters.collect() }
    }

    /// The request's query keeps its bytes, and wins where both have a key.
    pub(crate) fn join(&self, target: &PathAndQuery) -> String {
        let own = target.query().unwrap_or_default();
        let lacks = |wanted: &str| form_urlencoded::parse(own.as_bytes()).all(|(key, _)| key != wanted);
        let added = self.parameters.iter().filter(|(key, _)| lacks(key)).map(|(_, parameter)| parameter.as_str());
        let mut joined = format!("{}{}", self.path, target.path());
        for (index, part) in [own].into_iter().filter(|own| !own.is_empty()).chain(added).enumerate() {
            joined.extend([if index == 0 { "?" } else { "&" }, part]);
        }
        joined
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_comes_first_and_the_request_wins_a_key() {
        for (base, request, joined) in [
            ("/", "/a", "/a"),
            ("/v1/", "/a", "/v1/a"),
            ("/v1?token=abc", "/a", "/v1/a?token=abc"),
            ("/v1?token=abc&x=1&x=2", "/?t%6Fken=own&b=%20", "/v1/?t%6Fken=own&b=%20&x=1&x=2"),
            ("/a b?q=c d#e", "/f", "/a%20b/f?q=c%20d%23e"),
        ] {
            assert_eq!(Base::new(base).join(&PathAndQuery::from_static(request)), joined);
        }
    }
}
