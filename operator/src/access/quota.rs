//! Tells a full account from the other reasons why Cloudflare refuses to create an Access object.
//!
//! Cloudflare has no error code for it, and raises the quotas of some accounts. So the creation is always tried, and
//! the objects are counted when it is refused.

use std::marker::PhantomData;

use super::inventory::{Account, Listed};
use crate::base::Failure;
use crate::cloudflare::{Error, RemoteApplication, RemotePolicy, RemoteToken};

/// The reason of the condition.
pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";

pub const APPLICATIONS: Quota<RemoteApplication> = Quota { most: 500, noun: "Access applications", of: PhantomData };
pub const POLICIES: Quota<RemotePolicy> = Quota { most: 500, noun: "reusable Access policies", of: PhantomData };
pub const SERVICE_TOKENS: Quota<RemoteToken> = Quota { most: 50, noun: "service tokens", of: PhantomData };

pub struct Quota<T> {
    pub most: usize,
    pub noun: &'static str,
    of: PhantomData<T>,
}

pub async fn within_quota<T: Listed, Created>(
    account: &Account,
    Quota { most, noun, .. }: Quota<T>,
    creation: impl Future<Output = Result<Created, Error>>,
) -> Result<Created, Failure> {
    let error = match creation.await {
        Err(error @ Error::Refused { .. }) if !error.is_denied() => error,
        other => return Ok(other?),
    };
    if !account.list::<T>().await.is_ok_and(|all| all.len() >= most) {
        return Err(error.into());
    }
    let message = format!(
        "the account has reached Cloudflare's default quota of {most} {noun}. \
         Fix: delete some, or ask Cloudflare to raise the quota ({error})"
    );
    Err(Failure::new(message).with_reason(QUOTA_EXCEEDED))
}
