//! Which cluster a tunnel belongs to, once it has been moved.
//!
//! Claims order one installation only, and a tunnel has no field for a marker. So whoever takes a tunnel over adds a
//! rule that names it to the document, and every CloudflareTunnel reads the document before it writes one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::CloudflareTunnel;
use flaregate_shared::finding::quoted;
use flaregate_shared::model::annotations::ADOPT_FROM;
use flaregate_shared::routing::{Document, IngressRule};
use flaregate_shared::{Object, rules};
use serde_json::{Value, json};

use crate::base::Failure;
use crate::cloudflare::{TunnelApi, ingress_rules};
use crate::control::Pass;

/// The reason of a tunnel's conditions while its document names another owner.
pub const TAKEN_OVER: &str = "TakenOver";
/// The same while taking the tunnel over would cost requests.
pub const MOVE_PENDING: &str = "MovePending";
/// No request can have such a name.
const MARKER_DOMAIN: &str = ".owner.flaregate.invalid";
/// No route can ask for this answer, so a tenant's hostname does not pass for a marker.
const MARKER_SERVICE: &str = "http_status:410";
const MOVE_POLL: Duration = Duration::from_secs(15);
/// The other owner will not let go by itself.
const TAKEN_POLL: Duration = Duration::from_secs(300);
const MOST_NAMED: usize = 5;

/// A CloudflareTunnel, as one of those that may hold a tunnel.
pub struct Holder {
    pub id: String,
    /// What `cfgate.io/adopt-from` names.
    pub request: Option<String>,
    /// The request has been carried out. If it stayed in force, two clusters could take turns for ever.
    is_spent: bool,
    pub is_named: bool,
}

impl Holder {
    pub fn of(pass: &Pass, tunnel: &CloudflareTunnel) -> Result<Self, Failure> {
        let id = format!("{}/{}", pass.context.installation_uid()?, tunnel.metadata.uid.as_deref().unwrap_or_default());
        let request = ADOPT_FROM.get(&tunnel.metadata).and_then(|_| {
            rules::predecessor(&Object::Tunnel(Arc::new(tunnel.clone())), &pass.context.cache.read()).ok()?
        });
        let status = tunnel.status.as_ref();
        Ok(Self {
            id,
            is_spent: status.is_some_and(|status| status.adopted_from == request),
            is_named: request.is_some() || status.is_some_and(|status| status.names_owner == Some(true)),
            request,
        })
    }

    /// The owner that is yet to be succeeded.
    pub fn predecessor(&self) -> Option<&str> {
        self.request.as_deref().filter(|_| !self.is_spent)
    }

    /// Whether the published document is somebody else's, so that the tunnel is not this object's to delete.
    pub fn is_stranger_to(&self, published: &Value) -> bool {
        named_in(published).map_or(self.predecessor().is_some() && !published.is_null(), |owner| owner != self.id)
    }

    pub(super) fn mark(&self, document: &mut Document) {
        if self.is_named {
            let hostname = Some(format!("{}{MARKER_DOMAIN}", self.id.replace('/', ".")));
            let marker = IngressRule { hostname, service: MARKER_SERVICE.to_owned(), ..IngressRule::default() };
            document.ingress.insert(document.ingress.len().saturating_sub(1), marker);
        }
    }

    /// Passes if `wanted` may replace the `published` document, and says whether that takes the tunnel over.
    pub(super) async fn may_replace(
        &self,
        tunnel: &TunnelApi,
        published: &Value,
        wanted: &Document,
    ) -> Result<bool, Failure> {
        if !self.is_stranger_to(published) {
            return Ok(false);
        }
        if let Some(owner) = named_in(published).filter(|owner| Some(owner.as_str()) != self.predecessor()) {
            let again = if self.request.as_ref() == Some(&owner) { "remove the annotation and then " } else { "" };
            let message = format!(
                "tunnel {} has been taken over by the owner {owner}. Deleting this object stops its own connectors and \
                 leaves the tunnel. To take it from that owner, {again}set {}: {owner}",
                tunnel.id, ADOPT_FROM.key
            );
            return Err(Failure { retry_after: Some(TAKEN_POLL), ..Failure::new(message).with_reason(TAKEN_OVER) });
        }
        let lost = lost_hosts(published, &json!(wanted));
        // With no connector there is no request to lose, and a rebuilt cluster must not wait for its last route.
        if lost.is_empty() || tunnel.api.connectors(&tunnel.account, &tunnel.id).await?.is_empty() {
            return Ok(true);
        }
        let named =
            lost.iter().take(MOST_NAMED).map(|host| if host.is_empty() { "the fallback".into() } else { quoted(host) });
        let message = format!(
            "the tunnel is in use, and taking it over now would stop serving, or take the login from, {} of its hosts: {}. \
             It follows once their routes and applications work here, or they are removed from the tunnel",
            lost.len(),
            Vec::from_iter(named).join(", ")
        );
        Err(Failure::waiting(message, MOVE_POLL).with_reason(MOVE_PENDING))
    }
}

fn text<'a>(rule: &'a Value, field: &str) -> &'a str {
    rule.get(field).and_then(Value::as_str).unwrap_or_default()
}

fn named_in(document: &Value) -> Option<String> {
    let markers = ingress_rules(document).filter(|rule| text(rule, "service") == MARKER_SERVICE);
    let mut names = markers.filter_map(|rule| text(rule, "hostname").strip_suffix(MARKER_DOMAIN));
    names.next().map(|name| name.replace('.', "/"))
}

/// The hosts that `old` forwards and `new` does not, or no longer checks the JWT for. The empty one is the catch-all's.
fn lost_hosts(old: &Value, new: &Value) -> BTreeSet<String> {
    let [old, new] = [old, new].map(|document| {
        let mut is_checked = BTreeMap::<&str, bool>::new();
        for rule in ingress_rules(document).filter(|rule| !text(rule, "service").starts_with("http_status:")) {
            *is_checked.entry(text(rule, "hostname")).or_default() |=
                rule.pointer("/originRequest/access/required") == Some(&Value::Bool(true));
        }
        is_checked
    });
    old.into_iter()
        .filter(|(host, was_checked)| new.get(host) < Some(was_checked))
        .map(|(host, _)| host.to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_markers_own_answer_names_an_owner() {
        let holder = Holder { id: "a/b".into(), request: None, is_spent: true, is_named: true };
        let mut document = Document::overloaded();
        holder.mark(&mut document);
        assert_eq!(named_in(&json!(document)).as_deref(), Some("a/b"));
        for service in ["http_status:503", "http_status:500", "http://web"] {
            document.ingress[0].service = service.into();
            assert_eq!(named_in(&json!(document)), None);
        }
    }

    #[test]
    fn a_host_is_lost_with_its_rule_or_with_its_check() {
        let rule = |host: &str, service: &str, required: bool| json!({"hostname": host, "service": service, "originRequest": {"access": {"required": required}}});
        let old = ["denied", "gone", "opened", "same", "closed"].map(|host| rule(host, "http://web", host == "opened"));
        let new = [
            rule("denied", "http_status:503", false),
            rule("opened", "http://web", false),
            rule("same", "http://other", false),
            rule("closed", "http://web", true),
        ];
        let lost = lost_hosts(&json!({"ingress": old}), &json!({"ingress": new}));
        assert_eq!(Vec::from_iter(lost), ["denied", "gone", "opened"]);
    }
}
