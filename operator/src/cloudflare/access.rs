//! Access applications, reusable policies, tags and service tokens.

use http::Method;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};

use super::{Api, Call, Error, Identified, OptionalResult};

const PAGE_SIZE: usize = 1000;

/// A member of one of the collections under an account's `access/`.
pub trait AccessObject: DeserializeOwned + Identified + Send + Sync {
    const COLLECTION: &'static str;
    /// The label for metrics.
    const RESOURCE: &'static str;
}

/// The fields stay JSON, as a list holds other people's applications too, and one odd shape must not fail it.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemoteApplication {
    pub id: String,
    #[serde(flatten)]
    pub fields: Fields,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemotePolicy {
    pub id: String,
    #[serde(flatten)]
    pub fields: Fields,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemoteTag {
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemoteToken {
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub client_id: String,
    pub duration: Option<String>,
    /// Only reads are sure to have it.
    pub expires_at: Option<Timestamp>,
    pub enabled: Option<bool>,
}

/// The answer to a creation or rotation, which is the only time that Cloudflare shows a token's secret.
#[derive(Deserialize)]
pub struct IssuedToken {
    pub id: String,
    pub client_id: String,
    pub client_secret: SecretString,
}

/// A JSON object in which a field that is absent, or of another type, reads as empty.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct Fields(Map<String, Value>);

impl Fields {
    /// The fields of `value`, of which there are none unless it is an object.
    pub fn of(value: &Value) -> Self {
        Self(value.as_object().cloned().unwrap_or_default())
    }

    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).as_str().unwrap_or_default()
    }

    pub fn list(&self, name: &str) -> &[Value] {
        self.get(name).as_array().map_or(&[], Vec::as_slice)
    }

    pub fn texts(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.list(name).iter().filter_map(Value::as_str)
    }
}

impl RemoteApplication {
    /// The ids of the linked policies.
    pub fn policy_ids(&self) -> impl Iterator<Item = &str> {
        self.fields.list("policies").iter().filter_map(|link| link.get("id").unwrap_or(link).as_str())
    }
}

macro_rules! collections {
    ($($type:ident by $id:ident in $collection:literal;)*) => {$(
        impl Identified for $type {
            fn id(&self) -> &str {
                &self.$id
            }
        }

        impl AccessObject for $type {
            const COLLECTION: &'static str = $collection;
            const RESOURCE: &'static str = concat!("access_", $collection);
        }
    )*};
}

collections! {
    RemoteApplication by id in "apps";
    RemotePolicy by id in "policies";
    RemoteTag by name in "tags";
    RemoteToken by id in "service_tokens";
}

fn access_call<T: AccessObject>(method: Method, account: &str, rest: &[&str]) -> Call {
    Call::new(method, T::RESOURCE, &[&["accounts", account, "access", T::COLLECTION], rest].concat())
}

impl Api {
    pub async fn list_access<T: AccessObject>(&self, account: &str) -> Result<Vec<T>, Error> {
        self.list(access_call::<T>(Method::GET, account, &[]), PAGE_SIZE).await
    }

    pub async fn get_access<T: AccessObject>(&self, account: &str, id: &str) -> Result<Option<T>, Error> {
        self.call(access_call::<T>(Method::GET, account, &[id])).await.optional()
    }

    pub async fn create_access<T: AccessObject>(&self, account: &str, body: &Value) -> Result<T, Error> {
        self.call(access_call::<T>(Method::POST, account, &[]).json(body)).await
    }

    /// Replaces the object: what `body` leaves out is reset.
    pub async fn replace_access<T: AccessObject>(&self, account: &str, id: &str, body: &Value) -> Result<T, Error> {
        self.call(access_call::<T>(Method::PUT, account, &[id]).json(body)).await
    }

    /// An object that is gone already is no error.
    pub async fn delete_access<T: AccessObject>(&self, account: &str, id: &str) -> Result<(), Error> {
        self.call::<IgnoredAny>(access_call::<T>(Method::DELETE, account, &[id])).await.optional().map(drop)
    }

    /// Learns from the answer to a policy's write whether Cloudflare gives a session duration to a policy without one.
    pub fn note_policy_session(&self, body: &Value, answer: &RemotePolicy) {
        if body.get("session_duration").is_none() {
            let filled_in = answer.fields.get("session_duration").as_str().filter(|time| !time.is_empty());
            *self.credential.knowledge.default_policy_session.lock() = filled_in.map(str::to_owned);
        }
    }

    /// The session duration that Cloudflare has been seen to fill in, which no write can therefore remove.
    pub fn default_policy_session(&self) -> Option<String> {
        self.credential.knowledge.default_policy_session.lock().clone()
    }

    pub async fn create_service_token(&self, account: &str, body: &Value) -> Result<IssuedToken, Error> {
        self.call(access_call::<RemoteToken>(Method::POST, account, &[]).json(body)).await
    }

    /// Gives a token a new secret. The old one works until `overlap_ends`, or without that stops at once.
    pub async fn rotate_service_token(
        &self,
        account: &str,
        id: &str,
        overlap_ends: Option<Timestamp>,
    ) -> Result<IssuedToken, Error> {
        let body = overlap_ends.map_or_else(|| json!({}), |at| json!({"previous_client_secret_expires_at": at}));
        self.call(access_call::<RemoteToken>(Method::POST, account, &[id, "rotate"]).json(&body)).await
    }

    /// The name by which cloudflared finds the keys that sign the account's JWTs.
    pub async fn team_name(&self, account: &str) -> Result<String, Error> {
        let call = Call::get("access_organizations", &["accounts", account, "access", "organizations"]);
        let organization: Fields = self.call(call).await?;
        let team = organization.text("auth_domain").split('.').next().filter(|label| !label.is_empty());
        team.map(str::to_owned).ok_or_else(|| Error::NotSent("the Zero Trust organization has no team domain".into()))
    }
}
