//! How much of a tunnel's limits its routes use, kept as a running total so that judging one more does not recount all.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Settings, Snapshot};
use crate::api::CloudflareTunnelSpec;
use crate::model::quantity;
use crate::model::route::Route;
use crate::{Key, Kind, Object};

/// A total that nobody has asked for in this many changes is dropped, so that it holds no old routes for ever.
const MOST_UNCOUNTED: usize = 256;

// A connector's memory at rest, and for each rule's HTTP client with its own copy of the system's certificates.
// `bench connector-memory` checks both.
const IDLE_BYTES: usize = 48 << 20;
const RULE_BYTES: usize = 80 << 10;
/// Enough for the plain paths of a full tunnel, which an estimate of memory must not cost their place.
const LEAST_EXPRESSION_BYTES: usize = 16 << 20;

/// The most that a document may have of something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Rules(usize),
    Bytes(usize),
    Expressions(usize),
}

impl Limit {
    /// Those that the installation sets.
    pub(crate) fn set_by(settings: &Settings) -> [Self; 2] {
        [Self::Rules(settings.max_ingress_rules), Self::Bytes(settings.max_configuration_bytes)]
    }

    /// What the connectors' memory leaves for expressions beside this many rules. None if it has no limit.
    pub(crate) fn on_expressions(tunnel: &CloudflareTunnelSpec, rules: usize) -> Option<Self> {
        let spare = Load::memory_limit(tunnel)?.saturating_sub(Load { rules, ..Load::default() }.memory());
        Some(Self::Expressions(LEAST_EXPRESSION_BYTES.max(spare / 2)))
    }

    pub fn most(self) -> usize {
        let (Self::Rules(most) | Self::Bytes(most) | Self::Expressions(most)) = self;
        most
    }

    pub(crate) fn used_by(self, load: Load) -> usize {
        match self {
            Self::Rules(_) => load.rules,
            Self::Bytes(_) => load.bytes,
            Self::Expressions(_) => load.expressions,
        }
    }

    fn unit_and_setting(self) -> (&'static str, &'static str) {
        match self {
            Self::Rules(_) => ("ingress rules", "chart value controller.maxIngressRules, or --max-ingress-rules"),
            Self::Bytes(_) => ("bytes", "chart value controller.maxConfigurationBytes, or --max-configuration-bytes"),
            Self::Expressions(_) => ("bytes of regular expressions", "spec.cloudflared.resources.limits.memory"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, setting) = self.unit_and_setting();
        write!(f, "the tunnel's limit of {} {unit} ({setting})", self.most())
    }
}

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

    pub(crate) fn memory_limit(tunnel: &CloudflareTunnelSpec) -> Option<usize> {
        quantity::memory_limit(&tunnel.cloudflared.clone().unwrap_or_default().effective_resources())
    }

    /// The limit that this load is over, in words. Memory is not among them: an estimate must not close a tunnel.
    pub fn excess(self, settings: &Settings) -> Option<String> {
        let limit = Limit::set_by(settings).into_iter().find(|limit| limit.used_by(self) > limit.most())?;
        let (unit, setting) = limit.unit_and_setting();
        Some(format!("{} {unit}, over the limit of {} ({setting})", limit.used_by(self), limit.most()))
    }
}

/// A route that came or went, and what that does to a total.
type Change = (Arc<Route>, fn(Load, Load) -> Load);

/// What the routes of one tunnel use.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub total: Load,
    pub by_namespace: HashMap<Arc<str>, Load>,
    /// Those that came or went since. They are counted on the next read, and not under a watch's lock.
    changes: Vec<Change>,
}

/// By tunnel.
#[derive(Debug, Default)]
pub(super) struct Totals(Mutex<HashMap<Key, Usage>>);

/// A copy is made to be changed, and so starts with nothing counted.
impl Clone for Totals {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Totals {
    pub(super) fn note(&mut self, old: Option<&Object>, new: Option<&Object>) {
        let is_read = |kind| {
            !matches!(kind, Kind::Dns | Kind::AccessPolicy | Kind::AccessApplication) && Kind::is_read_by_rules(kind)
        };
        for (object, adjust) in [(old, Load::minus as fn(_, _) -> _), (new, Load::plus)] {
            match object {
                Some(Object::Route(route)) => self.0.get_mut().retain(|_, Usage { changes, .. }| {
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
    /// Shows `read` the sums of `load_of` over the routes of `tunnel`. Every caller must pass the same `load_of`.
    pub(crate) fn usage<T>(&self, tunnel: &Key, load_of: impl Fn(&Route) -> Load, read: impl FnOnce(&Usage) -> T) -> T {
        let mut totals = self.loads.0.lock();
        let usage = totals.entry(tunnel.clone()).or_insert_with(|| {
            let changes = self.routes_through(tunnel).map(|route| (route.clone(), Load::plus as fn(_, _) -> _));
            Usage { changes: changes.collect(), ..Usage::default() }
        });
        for (route, adjust) in std::mem::take(&mut usage.changes) {
            let (load, own) = (load_of(&route), usage.by_namespace.entry(route.key.namespace.clone()).or_default());
            (usage.total, *own) = (adjust(usage.total, load), adjust(*own, load));
        }
        read(usage)
    }
}
