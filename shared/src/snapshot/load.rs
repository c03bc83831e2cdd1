//! How much of a tunnel's limits its routes use, kept as a running total so that judging one more does not recount all.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Settings, Snapshot};
use crate::model::route::Route;
use crate::{Key, Kind, Object};

/// A total that nobody has asked for in this many changes is dropped, so that it holds no old routes for ever.
const MOST_UNCOUNTED: usize = 256;

/// How much of a tunnel's limits something uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub rules: usize,
    pub bytes: usize,
}

impl Load {
    pub fn plus(self, other: Self) -> Self {
        Self { rules: self.rules + other.rules, bytes: self.bytes + other.bytes }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { rules: self.rules.saturating_sub(other.rules), bytes: self.bytes.saturating_sub(other.bytes) }
    }

    /// The limit that this load is over, in words.
    pub fn excess(self, settings: &Settings) -> Option<String> {
        let Settings { max_ingress_rules, max_configuration_bytes, .. } = settings;
        if self.rules > *max_ingress_rules {
            Some(format!("{} ingress rules, over the limit of {max_ingress_rules} (--max-ingress-rules)", self.rules))
        } else if self.bytes > *max_configuration_bytes {
            Some(format!(
                "{} bytes, over the limit of {max_configuration_bytes} (--max-configuration-bytes)",
                self.bytes
            ))
        } else {
            None
        }
    }
}

/// A route that came or went, and what that does to a total.
type Change = (Arc<Route>, fn(Load, Load) -> Load);

/// Each tunnel's last total, and the changes since. Those are counted on the next read, and not under a watch's lock.
#[derive(Debug, Default)]
pub(super) struct Totals(Mutex<HashMap<Key, (Load, Vec<Change>)>>);

impl Clone for Totals {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl Totals {
    pub(super) fn note(&mut self, old: Option<&Object>, new: Option<&Object>) {
        let is_read = |kind| {
            !matches!(kind, Kind::Dns | Kind::AccessPolicy | Kind::AccessApplication) && Kind::is_read_by_rules(kind)
        };
        for (object, adjust) in [(old, Load::minus as fn(_, _) -> _), (new, Load::plus)] {
            match object {
                Some(Object::Route(route)) => self.0.get_mut().retain(|_, (_, changes)| {
                    changes.push((route.clone(), adjust));
                    changes.len() <= MOST_UNCOUNTED
                }),
                Some(other) if is_read(other.kind()) => self.0.get_mut().clear(),
                _ => {}
            }
        }
    }
}

impl Snapshot {
    /// The sum of `load_of` over the routes of `tunnel`. Every caller must pass the same function.
    pub(crate) fn total_load(&self, tunnel: &Key, load_of: impl Fn(&Route) -> Load) -> Load {
        let count = || self.routes_through(tunnel).map(|route| load_of(route)).fold(Load::default(), Load::plus);
        let mut totals = self.loads.0.lock();
        let (total, changes) = totals.entry(tunnel.clone()).or_insert_with(|| (count(), Vec::new()));
        *total = changes.drain(..).fold(*total, |total, (route, adjust)| adjust(total, load_of(&route)));
        *total
    }
}
