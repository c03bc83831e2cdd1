//! Header modifiers.

use flaregate_shared::proxy as wire;
use http::header::{HOST, SET_COOKIE};
use http::{HeaderName, HeaderValue};

use crate::message::{Headers, hop};

pub(crate) struct HeaderChanges {
    remove: Vec<HeaderName>,
    set: Vec<(HeaderName, HeaderValue)>,
    add: Vec<(HeaderName, HeaderValue)>,
}

impl HeaderChanges {
    pub(crate) fn compile(changes: &wire::HeaderChanges) -> Result<Self, String> {
        let mut remove = changes.remove.iter().map(|name| parse_name(name)).collect::<Result<Vec<_>, _>>()?;
        remove.retain(|name| !hop::is_reserved(name));
        Ok(Self { remove, set: parse_pairs(&changes.set)?, add: parse_pairs(&changes.add)? })
    }

    /// Leaves Host alone from now on, and gives the value that it was to be set to. A request has exactly one.
    pub(crate) fn take_host(&mut self) -> Option<HeaderValue> {
        self.remove.retain(|name| name != HOST);
        self.add.retain(|(name, _)| name != HOST);
        self.set.extract_if(.., |(name, _)| *name == HOST).last().map(|(_, value)| value)
    }

    pub(crate) fn apply(&self, headers: &mut Headers) {
        for name in &self.remove {
            headers.remove(name);
        }
        for (name, value) in &self.set {
            headers.set(name, value);
        }
        for (name, value) in &self.add {
            headers.append(name, value);
            // Cookies are set one to a line, because their dates hold commas.
            if name != SET_COOKIE {
                hop::fold(headers, name);
            }
        }
    }
}

fn parse_name(name: &str) -> Result<HeaderName, String> {
    name.parse().map_err(|_| format!("{name:?} is no header name"))
}

/// Of names that differ only in case, the first counts.
fn parse_pairs(written: &[(String, String)]) -> Result<Vec<(HeaderName, HeaderValue)>, String> {
    let mut pairs: Vec<(HeaderName, HeaderValue)> = Vec::new();
    for (name, value) in written {
        let name = parse_name(name)?;
        // The value may be a credential, so it stays out of the message.
        let value =
            value.trim_ascii().parse().map_err(|_| format!("the value for {name} holds a control character"))?;
        if !hop::is_reserved(&name) && pairs.iter().all(|(earlier, _)| *earlier != name) {
            pairs.push((name, value));
        }
    }
    Ok(pairs)
}
