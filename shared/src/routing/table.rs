//! All the entries of one tunnel, in the order in which cloudflared must try them.

use super::{Action, Binding, Document, Entry, IngressRule};
use crate::api::CloudflareTunnelSpec;
use crate::model::origin::JwtCheck;
use crate::{Key, Snapshot};

/// What is known of the protection of an Access-required entry.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    /// Access is in place. Without a JWT check, only Cloudflare's edge enforces it.
    Protected(Option<JwtCheck>),
    Denied,
}

pub struct Table<'a> {
    /// Each entry with its guard, which is none for a public route.
    pub entries: Vec<(Entry<'a>, Option<Guard>)>,
}

impl<'a> Table<'a> {
    /// Builds the table of `tunnel`. `guard` is asked about each entry of an Access-required route that can be served.
    pub fn build(tunnel: &Key, snapshot: &'a Snapshot, mut guard: impl FnMut(&Entry<'a>) -> Guard) -> Self {
        let entries = snapshot.routes_through(tunnel).flat_map(|route| Binding::of(route, snapshot).entries(tunnel));
        let mut entries: Vec<(Entry<'a>, Option<Guard>)> = entries
            .map(|mut entry| {
                let verdict = entry.route.access_required.as_ref().map(|application| {
                    if application.is_err() || entry.action == Action::Unavailable {
                        Guard::Denied
                    } else {
                        guard(&entry)
                    }
                });
                if verdict == Some(Guard::Denied) {
                    entry.action = Action::Unavailable;
                }
                (entry, verdict)
            })
            .collect();
        // A denial wins a tie, or an older public route would serve what was meant to be protected.
        let is_open = |guard: &Option<Guard>| *guard != Some(Guard::Denied);
        entries.sort_by(|(a, a_guard), (b, b_guard)| {
            a.by_match(b).then(is_open(a_guard).cmp(&is_open(b_guard))).then_with(|| a.by_seniority(b))
        });
        Self { entries }
    }

    /// One rule for each entry, in the same order, and then the fallback. The caller checks the limits.
    pub fn document(&self, tunnel: &CloudflareTunnelSpec) -> Document {
        let rules = self.entries.iter().map(|(entry, guard)| match guard {
            Some(Guard::Protected(jwt_check)) => IngressRule::new(entry, jwt_check.clone()),
            _ => IngressRule::new(entry, None),
        });
        let empty = Document::empty(tunnel);
        Document { ingress: rules.chain(empty.ingress).collect(), ..empty }
    }
}
