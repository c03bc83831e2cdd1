//! Where the objects of a tunnel's pods are, and what they are called.
//!
//! A CloudflareTunnel's names and selector are cfgate's, and a dedicated plane's are those of
//! cloudflare-tunnel-gateway-controller, so that their pods are replaced by an ordinary rollout.

use std::collections::BTreeMap;

use flaregate_shared::api::{AUTH_TOKEN_KEY, GatewayConfigSpec, TUNNEL_TOKEN_KEY};
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::model::labels::{CONNECTOR_LABEL_KEYS, LONGEST_LABEL};
use flaregate_shared::{Key, Kind};
use k8s_openapi::ByteString;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::base::json::drop_nulls;
use crate::base::short_hash;
use crate::cluster::Typed;
use crate::control::owned::owner_reference;
use crate::control::secrets::SecretKey;

/// On every pod with our proxy. Its value stands for the plane.
pub const PLANE_LABEL: &str = "cfgate.io/plane";
/// On the objects of the shared and the dedicated planes.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "flaregate");
const HASH_DIGITS: usize = 8;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Layout {
    pub owner: (Kind, ObjectMeta),
    /// Also the name of its autoscaler and of its disruption budget.
    pub deployment: Key,
    /// The copy of the connector token that the pods read.
    pub connector_token: SecretKey,
    /// The token of the proxy's config API, if the user gives one.
    pub given_auth: Option<SecretKey>,
    pub selector: Labels,
    pub labels: Labels,
    pub annotations: Labels,
    /// What the other names start with.
    stem: String,
}

impl Layout {
    pub fn of_tunnel(tunnel: &ObjectMeta) -> Self {
        let key = Key::of(tunnel);
        let name = &*key.name;
        let instance = match name.get(..LONGEST_LABEL - HASH_DIGITS - 1).filter(|_| name.len() > LONGEST_LABEL) {
            Some(start) => format!("{}-{}", start.trim_end_matches(['-', '.']), short_hash(name, HASH_DIGITS)),
            None => name.to_owned(),
        };
        let [name_key, instance_key, ..] = CONNECTOR_LABEL_KEYS.map(str::to_owned);
        let names = [format!("{instance}-cloudflared"), format!("{instance}-tunnel-token")];
        Self::of_tunnel_named(tunnel, names, [(name_key, "cloudflared".to_owned()), (instance_key, instance)].into())
    }

    pub fn of_tunnel_named(tunnel: &ObjectMeta, [deployment, secret]: [String; 2], selector: Labels) -> Self {
        let key = Key::of(tunnel);
        let [.., component, managed_by] = CONNECTOR_LABEL_KEYS;
        Self {
            deployment: key.resolve(None, &deployment),
            connector_token: SecretKey::new(key.resolve(None, &secret), "token", "the connector token"),
            labels: selector
                .clone()
                .into_iter()
                .chain(labels([(component, "tunnel"), (managed_by, "cfgate")]))
                .collect(),
            ..Self::new((Kind::Tunnel, tunnel), &key.namespace, format!("{}-tunnel-proxy", key.name), selector)
        }
    }

    pub fn shared(config: &ObjectMeta, namespace: &str) -> Self {
        let name = Key::of(config).name;
        let selector = labels([("app.kubernetes.io/name", "flaregate-proxy"), ("cf.k8s.lex.la/class-config", &name)]);
        Self::new((Kind::ClassConfig, config), namespace, format!("flaregate-proxy-{name}"), selector)
    }

    pub fn dedicated(gateway: &Gateway, config: Option<&GatewayConfigSpec>) -> Self {
        let Key { namespace, name } = &gateway.key;
        let selector =
            labels([("app.kubernetes.io/name", "cloudflare-tunnel-gateway-proxy"), ("cf.k8s.lex.la/gateway", name)]);
        let mut layout = Self::new((Kind::Gateway, &gateway.metadata), namespace, format!("cf-proxy-{name}"), selector);
        // The user's own Secret may well end in -token.
        layout.connector_token.secret = layout.key("-connector");
        let standard = labels([
            ("gateway.networking.k8s.io/gateway-name", name),
            ("gateway.networking.k8s.io/gateway-class-name", &gateway.class.name),
        ]);
        let auth = config.and_then(|config| config.auth_token_secret_ref.as_ref());
        Self {
            labels: gateway.labels.clone().into_iter().chain(standard).chain(layout.labels.clone()).collect(),
            annotations: gateway.annotations.clone(),
            given_auth: auth.map(|auth| SecretKey::local(&gateway.key, auth, "authTokenSecretRef", AUTH_TOKEN_KEY)),
            ..layout
        }
    }

    fn new((kind, owner): (Kind, &ObjectMeta), namespace: &str, stem: String, selector: Labels) -> Self {
        let usual = labels([("app.kubernetes.io/component", "proxy"), MANAGED_BY]);
        let token = Key::new(namespace, &fitted(&format!("{stem}-token")));
        Self {
            owner: (kind, owner.clone()),
            deployment: Key::new(namespace, &fitted(&stem)),
            connector_token: SecretKey::new(token, TUNNEL_TOKEN_KEY, "the connector token"),
            given_auth: None,
            labels: usual.into_iter().chain(selector.clone()).collect(),
            selector,
            annotations: Labels::new(),
            stem,
        }
    }

    /// Whether these are a CloudflareTunnel's pods, which follow cfgate where the two APIs differ.
    pub fn is_cfgate(&self) -> bool {
        self.owner.0 == Kind::Tunnel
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

    pub fn generated_auth(&self) -> SecretKey {
        SecretKey::new(self.key("-auth"), AUTH_TOKEN_KEY, "the proxy's token")
    }

    pub fn auth(&self) -> SecretKey {
        self.given_auth.clone().unwrap_or_else(|| self.generated_auth())
    }

    pub fn plane_label(&self) -> (String, String) {
        (PLANE_LABEL.to_owned(), short_hash(self.owner.1.uid.as_deref().unwrap_or_default(), 16))
    }

    /// One of the objects, given what it has beside its type and metadata. Nulls are left out.
    pub fn render<K: Typed>(&self, key: &Key, mut object: Value) -> Value {
        let metadata = json!({
            "name": key.name,
            "namespace": key.namespace,
            "labels": self.labels,
            "annotations": self.annotations,
            "ownerReferences": [owner_reference(self.owner.0, &self.owner.1)],
        });
        let head = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata});
        json_patch::merge(&mut object, &head);
        drop_nulls(&mut object);
        object
    }

    /// Without a `value`, the Secret is empty.
    pub fn secret(&self, key: &Key, name: &str, value: Option<&[u8]>) -> Value {
        let data = value.map(|value| json!({name: ByteString(value.to_vec())}));
        self.render::<k8s_openapi::api::core::v1::Secret>(key, json!({"type": "Opaque", "data": data}))
    }

    fn key(&self, suffix: &str) -> Key {
        self.deployment.resolve(None, &fitted(&format!("{}{suffix}", self.stem)))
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
    use flaregate_shared::model::labels::{is_label_value, is_namespace_name, is_object_name};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded())]

        #[test]
        fn every_tunnel_name_gives_valid_objects_of_its_own(name in "[a-z]([.-]?[a-z]){0,110}") {
            let layout = |name: &str| Layout::of_tunnel(&ObjectMeta { name: Some(name.into()), ..Default::default() });
            let own = layout(&name);
            prop_assert!(is_object_name(&own.deployment.name) && is_object_name(&own.connector_token.secret.name));
            prop_assert!(own.labels.values().all(|value| is_label_value(value)));
            prop_assert_ne!(&own.selector, &layout(&format!("{name}x")).selector);
            prop_assert_eq!(name.len() <= 63, *own.deployment.name == format!("{name}-cloudflared"));
        }

        #[test]
        fn a_fitted_name_is_one_label_that_no_other_name_gets(name in "[a-z]([.-]?[a-z]){0,60}") {
            let own = fitted(&name);
            prop_assert!(is_namespace_name(&own));
            prop_assert!(own == name || fitted(&own) != own);
            prop_assert!(!name.contains('.') || fitted(&name.replace('.', "-")) != own);
        }
    }
}
