//! Which Secret and account an object uses, and the grants that this takes. Nothing here reads a Secret.

use crate::api::{
    CloudflareConfig, CloudflareDns, CloudflareRef, CloudflareTunnel, CloudflareTunnelStatus, DEFAULT_TOKEN_KEY,
    SecretKeys, SecretRef, given,
};
use crate::model::login::is_generated;
use crate::{Finding, Key, Kind, Object, Reference, Rule, Snapshot};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Account {
    Id(String),
    Name(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub secret: Key,
    pub token_key: String,
    /// DNS needs none.
    pub account: Option<Account>,
    /// The id that the account's name last stood for, in case the account is renamed.
    pub resolved_account: Option<String>,
    /// The field that leads to the Secret.
    pub field: String,
    /// Every reference on the way to the Secret. Each must be authorised.
    pub references: Vec<Reference>,
}

impl Credentials {
    /// A Secret that `owner` names directly.
    fn of_secret(owner: (Kind, &Key), field: &str, secret: &SecretRef, keys: Option<&SecretKeys>) -> Self {
        let secret = owner.1.resolve(secret.namespace.as_deref(), &secret.name);
        let token_key = keys.map(|keys| keys.api_token.as_str()).filter(|key| !key.is_empty());
        Self {
            references: vec![Reference::new(field, owner, (Kind::Secret, &secret))],
            secret,
            token_key: token_key.unwrap_or(DEFAULT_TOKEN_KEY).to_owned(),
            account: None,
            resolved_account: None,
            field: field.to_owned(),
        }
    }

    fn of_config(owner: (Kind, &Key), config: &CloudflareConfig) -> Self {
        let secret =
            Self::of_secret(owner, "spec.cloudflare.secretRef", &config.secret_ref, config.secret_keys.as_ref());
        Self { account: account(&config.account_id, &config.account_name), ..secret }
    }

    /// The `cloudflareRef` of an Access kind.
    pub fn of_ref(owner: (Kind, &Key), reference: &CloudflareRef) -> Self {
        let secret = SecretRef { name: reference.name.clone(), namespace: reference.namespace.clone() };
        let secret = Self::of_secret(owner, "spec.cloudflareRef", &secret, reference.secret_keys.as_ref());
        Self { account: account(&reference.account_id, &reference.account_name), ..secret }
    }

    pub fn of_tunnel(tunnel: &CloudflareTunnel) -> Self {
        let is_of_this_spec = |status: &&CloudflareTunnelStatus| {
            let mut conditions = status.conditions.iter().filter(|condition| condition.type_ == "TunnelReady");
            conditions.any(|condition| condition.observed_generation == tunnel.metadata.generation)
        };
        Self {
            resolved_account: tunnel
                .status
                .as_ref()
                .filter(is_of_this_spec)
                .and_then(|status| status.account_id.clone()),
            ..Self::of_config((Kind::Tunnel, &Key::of(&tunnel.metadata)), &tunnel.spec.cloudflare)
        }
    }

    /// A tunnel's fallback has the same keys and account as its first Secret.
    pub fn tunnel_fallback(tunnel: &CloudflareTunnel) -> Option<Self> {
        let config = &tunnel.spec.cloudflare;
        let owner = (Kind::Tunnel, &Key::of(&tunnel.metadata));
        let fallback = tunnel.spec.fallback_credentials_ref.as_ref()?;
        let secret = Self::of_secret(owner, "spec.fallbackCredentialsRef", fallback, config.secret_keys.as_ref());
        Some(Self { account: account(&config.account_id, &config.account_name), ..secret })
    }

    /// A tunnel's credentials as `heir` uses them. It needs grants of its own to both the tunnel and the Secret.
    pub fn inherited(heir: (Kind, &Key), field: &str, tunnel: &CloudflareTunnel) -> Self {
        let own = Self::of_tunnel(tunnel);
        let key = Key::of(&tunnel.metadata);
        let references = vec![
            Reference::new(field, heir, (Kind::Tunnel, &key)),
            Reference::new(field, heir, (Kind::Secret, &own.secret)),
            Reference::new(field, (Kind::Tunnel, &key), (Kind::Secret, &own.secret)),
        ];
        Self { references, field: field.to_owned(), ..own }
    }

    /// The `cloudflare` block of a CloudflareDNS.
    pub fn of_dns(dns: &CloudflareDns) -> Option<Self> {
        Some(Self::of_config((Kind::Dns, &Key::of(&dns.metadata)), dns.spec.cloudflare.as_ref()?))
    }

    /// The fallback of a CloudflareDNS, at each key that may hold its token: that of its own Secret, that of its
    /// tunnel's, and the default.
    pub fn dns_fallbacks(dns: &CloudflareDns, tunnel: Option<&CloudflareTunnel>) -> Vec<Self> {
        let Some(fallback) = &dns.spec.fallback_credentials_ref else { return Vec::new() };
        let configs = dns.spec.cloudflare.iter().chain(tunnel.map(|tunnel| &tunnel.spec.cloudflare));
        let remembered = dns.status.iter().filter_map(|status| status.credential_secret_keys.as_ref());
        let keys = configs.filter_map(|config| config.secret_keys.as_ref()).chain(remembered).map(Some).chain([None]);
        let owner = (Kind::Dns, &Key::of(&dns.metadata));
        Self::distinct(keys.map(|keys| Self::of_secret(owner, "spec.fallbackCredentialsRef", fallback, keys)))
    }

    /// Those that an object's status says it last used.
    pub fn remembered(owner: (Kind, &Key), secret: &Option<SecretRef>, keys: &Option<SecretKeys>) -> Option<Self> {
        Some(Self::of_secret(owner, "status.credentialSecretRef", secret.as_ref()?, keys.as_ref()))
    }

    /// What a status keeps, to be [`Self::remembered`].
    pub fn to_remember(&self) -> (Option<SecretRef>, Option<SecretKeys>) {
        let secret =
            SecretRef { name: self.secret.name.to_string(), namespace: Some(self.secret.namespace.to_string()) };
        (Some(secret), Some(SecretKeys { api_token: self.token_key.clone() }))
    }

    /// Those that an object's spec or status names. Inherited ones are among them once they have been used.
    pub fn named_by(object: &Object) -> Vec<Self> {
        macro_rules! remembered {
            ($it:ident) => {
                $it.status.as_ref().and_then(|status| {
                    let owner = (object.kind(), &object.key());
                    Self::remembered(owner, &status.credential_secret_ref, &status.credential_secret_keys)
                })
            };
        }
        let of_ref = |reference| Self::of_ref((object.kind(), &object.key()), reference);
        let named = match object {
            Object::Tunnel(it) => vec![Some(Self::of_tunnel(it)), Self::tunnel_fallback(it)],
            Object::Dns(it) => vec![Self::of_dns(it), remembered!(it), Self::dns_fallbacks(it, None).pop()],
            Object::AccessPolicy(it) => vec![Some(of_ref(&it.spec.cloudflare_ref)), remembered!(it)],
            // It got the tunnel's token with no grant, and must be able to clean up after that tunnel.
            Object::AccessApplication(it) if is_generated(it) => {
                vec![remembered!(it).map(|credentials| Self { references: Vec::new(), ..credentials })]
            }
            Object::AccessApplication(it) => vec![it.spec.cloudflare_ref.as_ref().map(of_ref), remembered!(it)],
            _ => Vec::new(),
        };
        named.into_iter().flatten().collect()
    }

    /// The first for each key of each Secret.
    fn distinct(all: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut seen = std::collections::HashSet::new();
        all.filter(|it| seen.insert((it.secret.clone(), it.token_key.clone()))).collect()
    }

    /// Passes if every reference on the way to the Secret is allowed.
    pub fn authorize(&self, snapshot: &Snapshot) -> Result<(), Vec<Finding>> {
        let faults: Vec<Finding> =
            self.references.iter().filter_map(|reference| reference.authorize(snapshot).err()).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }

    pub fn require_account(&self) -> Result<&Account, Finding> {
        self.account.as_ref().ok_or_else(|| {
            Finding::new(
                Rule::NoAccount,
                self.block(),
                "neither accountId nor accountName is set",
                "set accountId to the id in the address of your Cloudflare dashboard",
            )
        })
    }

    /// The block that holds the account fields.
    pub fn block(&self) -> &str {
        self.field.strip_suffix(".secretRef").unwrap_or(&self.field)
    }
}

fn account(id: &Option<String>, name: &Option<String>) -> Option<Account> {
    let id = given(id).map(str::trim).filter(|id| !id.is_empty()).map(|id| Account::Id(id.to_ascii_lowercase()));
    id.or_else(|| given(name).map(|name| Account::Name(name.to_owned())))
}
