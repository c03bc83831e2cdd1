//! Reads from the API server, for the few answers that a cache a moment behind would get wrong.

use std::time::Duration;

use flaregate_shared::watch::Cache;
use flaregate_shared::{Kind, Object};
use kube::api::{DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tracing::warn;

/// Well within the time that the API server gives a webhook.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CONCURRENT_READS: usize = 32;

pub(crate) struct LiveReader {
    client: Client,
    cache: Cache,
    slots: Semaphore,
}

impl LiveReader {
    pub(crate) fn new(client: Client, cache: Cache) -> Self {
        Self { client, cache, slots: Semaphore::new(MAX_CONCURRENT_READS) }
    }

    /// Empty if the read fails, so that a failure never grants.
    pub(crate) async fn grants(&self, namespace: &str) -> Vec<Object> {
        let resource = self.cache.read().resource(Kind::ReferenceGrant);
        let api = Api::namespaced_with(self.client.clone(), namespace, &resource);
        let decode = |grant: DynamicObject| Object::from_parts(Kind::ReferenceGrant, grant.metadata, &grant.data).ok();
        self.list(api, ListParams::default()).await.into_iter().filter_map(decode).collect()
    }

    /// As it is cached if the read fails.
    pub(crate) async fn namespace(&self, name: &str) -> ObjectMeta {
        let api = Api::all_with(self.client.clone(), &Kind::Namespace.resource());
        // A list, so that the permissions of the watch suffice.
        match self.list(api, ListParams::default().fields(&format!("metadata.name={name}"))).await.pop() {
            Some(namespace) => namespace.metadata,
            None => self.cache.read().namespace(name).cloned().unwrap_or_default(),
        }
    }

    async fn list(&self, api: Api<DynamicObject>, params: ListParams) -> Vec<DynamicObject> {
        let list = async {
            let _slot = self.slots.acquire().await?;
            anyhow::Ok(api.list(&params).await?.items)
        };
        let result = tokio::time::timeout(TIMEOUT, list).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        result.inspect_err(|error| warn!(%error, url = api.resource_url(), "a live read failed")).unwrap_or_default()
    }
}
