//! How much of a tunnel's limits its routes use, kept as a running total so that judging one more does not recount all.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Settings, Snapshot};
use crate::model::route::Route;
use crate::{Key, Kind, Object};

/// A total that nobody has asked for in this many changes is dropped, so that it holds no old routes for ever.
const MOST_UNCOUNTED: usize = 256;

// A connector's memory at rest, and for each rule's HTTP client with its own copy of the system's certificates.
// `bench connector-memory` checks both.
const IDLE_BYTES: usize = 48 << 20;
const RULE_BYTES: usize = 80 << 10;

/// How much of a tunnel's limits something uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub rules: usize,
    pub bytes: usize,
    /// The memory of its compiled regular expressions.
    pub expressions: usize,
}

impl Load {
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, usize::saturating_add)
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        self.combine(other, usize::saturating_sub)
    }

    fn combine(self, other: Self, how: fn(usize, usize) -> usize) -> Self {
        let expressions = how(self.expressions, other.expressions);
        Self { rules: how(self.rules, other.rules), bytes: how(self.bytes, other.bytes), expressions }
    }

    /// Whether it uses more of any limit.
    pub(crate) fn exceeds(self, other: Self) -> bool {
        self.rules > other.rules || self.bytes > other.bytes || self.expressions > other.expressions
    }

    /// What a connector needs to replace a document of this load with another like it. It holds both for a moment.
    pub fn memory(self) -> usize {
        IDLE_BYTES + 2 * (self.rules * RULE_BYTES + self.expressions)
    }

    /// The limit that this load is over, in words. Memory is not among them: an estimate must not close a tunnel.
    pub fn excess(self, settings: &Settings) -> Option<String> {
        let Settings { max_ingress_rules, max_configuration_bytes: max_bytes, .. } = settings;
        if self.rules > *max_ingress_rules {
            Some(format!("{} ingress rules, over the limit of {max_ingress_rules} (--max-ingress-rules)", self.rules))
        } else {
            (self.bytes > *max_bytes)
                .then(|| format!("{} bytes, over the limit of {max_bytes} (--max-configuration-bytes)", self.bytes))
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
