//! Where a plane's objects are, and what they are called. A dedicated plane's names and selector are those of
//! cloudflare-tunnel-gateway-controller, so that its pods are replaced by an ordinary rollout.

use std::collections::BTreeMap;

use flaregate_shared::api::{AUTH_TOKEN_KEY, CloudflareTunnel, GatewayConfigSpec};
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::model::labels::LONGEST_LABEL;
use flaregate_shared::{Key, Kind};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::secrets::SecretKey;
use crate::cluster::owned::owner_reference;
use crate::short_hash;
use crate::tunnel::connector::desired::Names;

/// On every pod with our proxy. Its value stands for the plane.
pub const PLANE_LABEL: &str = "cfgate.io/plane";
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "flaregate");
const HASH_DIGITS: usize = 8;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Site {
    pub owner: (Kind, ObjectMeta),
    namespace: String,
    /// What every name starts with.
    stem: String,
    pub selector: Labels,
    pub labels: Labels,
    pub annotations: Labels,
    /// The Secret with the token of the config API, if the user gives one.
    pub given_auth: Option<SecretKey>,
}

impl Site {
    pub fn shared(config: &ObjectMeta, namespace: &str) -> Self {
        let name = Key::of(config).name;
        let selector = labels([("app.kubernetes.io/name", "flaregate-proxy"), ("cf.k8s.lex.la/class-config", &name)]);
        Self::new((Kind::ClassConfig, config), namespace, format!("flaregate-proxy-{name}"), selector)
    }

    pub fn dedicated(gateway: &Gateway, config: Option<&GatewayConfigSpec>) -> Self {
        let Key { namespace, name } = &gateway.key;
        let selector =
            labels([("app.kubernetes.io/name", "cloudflare-tunnel-gateway-proxy"), ("cf.k8s.lex.la/gateway", name)]);
        let site = Self::new((Kind::Gateway, &gateway.metadata), namespace, format!("cf-proxy-{name}"), selector);
        let standard = labels([
            ("gateway.networking.k8s.io/gateway-name", name),
            ("gateway.networking.k8s.io/gateway-class-name", &gateway.class.name),
        ]);
        let auth = config.and_then(|config| config.auth_token_secret_ref.as_ref());
        Self {
            labels: gateway.labels.clone().into_iter().chain(standard).chain(site.labels.clone()).collect(),
            annotations: gateway.annotations.clone(),
            given_auth: auth.map(|auth| SecretKey::local(&gateway.key, auth, "authTokenSecretRef", AUTH_TOKEN_KEY)),
            ..site
        }
    }

    pub fn beside(tunnel: &CloudflareTunnel) -> Self {
        let key = Key::of(&tunnel.metadata);
        let site = Self::new(
            (Kind::Tunnel, &tunnel.metadata),
            &key.namespace,
            format!("{}-tunnel-proxy", key.name),
            Labels::new(),
        );
        Self { labels: Names::of(&key).labels(), ..site }
    }

    fn new((kind, owner): (Kind, &ObjectMeta), namespace: &str, stem: String, selector: Labels) -> Self {
        Self {
            owner: (kind, owner.clone()),
            namespace: namespace.to_owned(),
            stem,
            labels: labels([("app.kubernetes.io/component", "proxy"), MANAGED_BY])
                .into_iter()
                .chain(selector.clone())
                .collect(),
            selector,
            annotations: Labels::new(),
            given_auth: None,
        }
    }

    /// Of the Deployment, and of its autoscaler.
    pub fn deployment(&self) -> Key {
        self.key("")
    }

    pub fn service(&self) -> Key {
        self.key("-config")
    }

    pub fn network_policy(&self) -> Key {
        self.key("-netpol")
    }

    pub fn stored_table(&self) -> Key {
        self.key("-table")
    }

    pub fn tunnel_token(&self) -> Key {
        self.key("-token")
    }

    pub fn generated_auth(&self) -> Key {
        self.key("-auth")
    }

    pub fn auth(&self) -> SecretKey {
        self.given_auth
            .clone()
            .unwrap_or_else(|| SecretKey::new(self.generated_auth(), AUTH_TOKEN_KEY, "the proxy's token"))
    }

    pub fn plane_label(&self) -> (String, String) {
        (PLANE_LABEL.to_owned(), short_hash(self.owner.1.uid.as_deref().unwrap_or_default(), 16))
    }

    pub fn metadata(&self, key: &Key) -> Value {
        json!({
            "name": key.name,
            "namespace": key.namespace,
            "labels": self.labels,
            "annotations": self.annotations,
            "ownerReferences": [owner_reference(self.owner.0, &self.owner.1)],
        })
    }

    fn key(&self, suffix: &str) -> Key {
        Key::new(&self.namespace, &fitted(&format!("{}{suffix}", self.stem)))
    }
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), fitted(value))).collect()
}

/// A name that fits a Service and a label. One that already looks shortened is shortened too, so no two names meet.
fn fitted(name: &str) -> String {
    let looks_hashed = name
        .rsplit_once('-')
        .is_some_and(|(_, end)| end.len() == HASH_DIGITS && end.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if name.len() <= LONGEST_LABEL && !name.contains('.') && !looks_hashed {
        return name.to_owned();
    }
    let start: String = name.replace('.', "-").chars().take(LONGEST_LABEL - HASH_DIGITS - 1).collect();
    format!("{}-{}", start.trim_end_matches('-'), short_hash(name, HASH_DIGITS))
}

#[cfg(test)]
mod tests {
    use flaregate_shared::model::labels::is_namespace_name;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_fitted_name_is_one_label_that_no_other_name_gets(name in "[a-z]([.-]?[a-z]){0,60}") {
            let own = fitted(&name);
            prop_assert!(is_namespace_name(&own));
            prop_assert!(own == name || fitted(&own) != own);
            prop_assert!(!name.contains('.') || fitted(&name.replace('.', "-")) != own);
        }
    }
}
