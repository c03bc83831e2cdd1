//! The document that a tunnel's routes ask for.

use std::collections::BTreeSet;

use flaregate_shared::api::{AccessDependency, CloudflareTunnel};
use flaregate_shared::model::origin::{H2cClash, JwtCheck};
use flaregate_shared::routing::{Document, Fallback, IngressRule, LeftOut, Ranking};
use flaregate_shared::{Key, Snapshot};
use serde_json::Value;

use super::protection::Clearance;
use super::receipts;
use crate::cloudflare::ingress_rules;

/// The routes of a CloudflareTunnel, and what its connectors can do for them.
pub struct Routes<'a> {
    pub tunnel: &'a CloudflareTunnel,
    /// Whether the document is to name the proxy.
    pub is_proxied: bool,
    /// Whether the connectors have the CA file. None if that could not be found out.
    pub has_ca_pool: Option<bool>,
}

impl Routes<'_> {
    pub fn key(&self) -> Key {
        Key::of(&self.tunnel.metadata)
    }

    pub fn stored_receipts(&self) -> &[AccessDependency] {
        self.tunnel.status.as_ref().map_or(&[], |status| &status.access_dependencies)
    }
}

pub struct Desired {
    pub document: Document,
    pub clearance: Clearance,
    /// How many rules the routes need, even if that is over a limit.
    pub rules: usize,
    pub routes: usize,
    pub left_out: LeftOut,
    /// The limit that replaced the document with a single 503.
    pub excess: Option<String>,
    /// Says how many rules answer 503 because the image lacks h2c.
    pub h2c_warning: Option<String>,
}

impl Desired {
    /// One rule that sends everything to the proxy, so that routes cost no call to Cloudflare.
    pub fn all_to_proxy() -> Self {
        let (document, clearance) = (Document::proxied([]), Clearance::default());
        Self { document, clearance, rules: 1, routes: 0, left_out: LeftOut::new(), excess: None, h2c_warning: None }
    }

    pub fn of(routes: &Routes<'_>, mut clearance: Clearance, snapshot: &Snapshot) -> Self {
        let spec = &routes.tunnel.spec;
        let mut ranking =
            Ranking::of_tunnel(&routes.key(), routes.is_proxied, snapshot, |it| clearance.protections.guard(it));
        let entries = ranking.entries.len();
        let mut document = ranking.document_within(spec, snapshot.settings());
        let missing = if routes.is_proxied { ranking.left_out.len() } else { entries - ranking.entries.len() };
        clearance.leave_out(&ranking);
        if routes.has_ca_pool != Some(true) {
            // A connector that cannot read the file keeps its previous document, withdrawn routes and all.
            document.origin_request.ca_pool = None;
            document.ingress.iter_mut().for_each(|rule| rule.origin_request.ca_pool = None);
        }
        let origins = ranking.entries.iter().filter_map(|(entry, _)| entry.route.options.origin.as_ref().ok());
        let clashes = origins.map(|origin| origin.h2c_clashes(Some(spec)));
        let clashes = clashes.chain(Fallback::of(spec).map(|fallback| fallback.h2c_clashes));
        let lacking = clashes.filter(|clashes| clashes.contains(&H2cClash::StockImage)).count();
        let h2c_warning = (lacking > 0).then(|| {
            format!("{} lacks h2c, so {lacking} rules answer 503; use the default image, or turn h2c off", spec.image())
        });

        let mut served =
            BTreeSet::from_iter(ranking.entries.iter().map(|(entry, _)| (entry.route.kind, &entry.route.key)));
        served.retain(|(kind, key)| !ranking.left_out.contains_key(&(*kind, (*key).clone())));
        let load = document.load();
        // The old receipts stay beside the new until the write is confirmed. The single 503 needs none, which makes room.
        let receipts = receipts::during_write(routes.stored_receipts(), &clearance.receipts);
        let excess = load.excess(snapshot.settings()).or_else(|| receipts::excess(&receipts));
        if excess.is_some() {
            (document, served) = (Document::overloaded(), BTreeSet::new());
            clearance.deny_all("the tunnel is over a limit, and answers 503 for every route");
        }
        Self {
            document,
            clearance,
            rules: load.rules + missing,
            routes: served.len(),
            left_out: ranking.left_out,
            excess,
            h2c_warning,
        }
    }

    /// The rules that forward for routes which ask for no login, on hosts whose Access-required routes are all denied.
    pub fn bystanders(&mut self) -> impl Iterator<Item = &mut IngressRule> {
        let denied = self.clearance.protections.denied_hosts();
        self.document.ingress.iter_mut().filter(move |rule| {
            rule.forwards() && rule.hostname.as_deref().is_some_and(|hostname| denied.contains(hostname))
        })
    }

    /// Has them keep the JWT check that their host has in the `published` document, so that a denial opens nothing.
    pub fn keep_checks(&mut self, published: &Value) {
        for rule in self.bystanders() {
            let rules = ingress_rules(published);
            let mut of_host =
                rules.filter(|old| old.get("hostname").and_then(Value::as_str) == rule.hostname.as_deref());
            rule.origin_request.access = of_host.find_map(|old| {
                let text = |field: &str| old.pointer(&format!("/originRequest/access/{field}"))?.as_str();
                Some(JwtCheck::new(text("teamName")?, text("audTag/0")?))
            });
        }
    }
}
