//! A store and a transport that let only reads through.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use flaregate_shared::{Key, Kind};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::{Method, Request, Response};
use kube::api::ApiResource;
use serde_json::Value;

use crate::cluster::{StoreError, Verb};
use crate::{cloudflare, cluster};

const REFUSAL: &str = "this command does not write";

pub struct Store {
    pub live: Arc<dyn cluster::Store>,
    /// Secrets from files, which stand in for the cluster's.
    pub secrets: HashMap<Key, Value>,
}

impl cluster::Store for Store {
    fn call<'a>(
        &'a self,
        resource: &'a ApiResource,
        key: &'a Key,
        verb: Verb,
    ) -> BoxFuture<'a, Result<Value, StoreError>> {
        match self.secrets.get(key).filter(|_| resource.kind == Kind::Secret.name()) {
            _ if verb.is_write() => ready(Err(StoreError::Other(REFUSAL.to_owned()))).boxed(),
            Some(secret) => ready(Ok(secret.clone())).boxed(),
            None => self.live.call(resource, key, verb),
        }
    }
}

pub struct Transport(pub Arc<dyn cloudflare::Transport>);

impl cloudflare::Transport for Transport {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, String>> {
        if request.method() == Method::GET { self.0.send(request) } else { ready(Err(REFUSAL.to_owned())).boxed() }
    }
}
