//! Which endpoint of an upstream gets a request, and which is tried if that one does not take a connection.

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::HeaderName;
use tokio::time::timeout;

use super::{Failure, Pool, Pools, Upstream};
use crate::message::Head;

/// How many endpoints a request tries to connect to. Nothing has been sent yet, so any method may move on.
const MOST_DIALS: usize = 8;
/// How long one has to itself, before the next is tried beside it. A node that has died refuses nothing.
const HEAD_START: Duration = Duration::from_millis(400);
const _: () = assert!(HEAD_START.as_millis() < 1000, "another endpoint is to be tried within a second");
/// Cloudflare's edge sets it, whatever the visitor sent.
const VISITOR_ADDRESS: HeaderName = HeaderName::from_static("cf-connecting-ip");

/// One worker's pools for an upstream.
pub(crate) struct Endpoints {
    pools: Box<[Rc<Pool>]>,
    turn: Cell<usize>,
}

impl Endpoints {
    pub(crate) fn new(upstream: &Upstream, pools: &Pools) -> Self {
        let pools: Box<[Rc<Pool>]> = match &upstream.endpoints {
            Some(endpoints) => endpoints.iter().map(|&endpoint| pools.get(upstream, Some(endpoint))).collect(),
            None => [pools.get(upstream, None)].into(),
        };
        // Workers and replicas start apart, or each new table would send them all to the first endpoint.
        Self { turn: Cell::new(rand::random_range(0..pools.len().max(1))), pools }
    }

    pub(super) fn choose(&self, upstream: &Upstream, head: &Head) -> Result<&Rc<Pool>, Failure> {
        let visitor = upstream.identity.settings.client_affinity.then(|| head.headers.get(VISITOR_ADDRESS)).flatten();
        let chosen = match visitor {
            // Rendezvous hashing with fixed keys: every replica agrees, and a new pod takes only its own share.
            Some(visitor) => self.pools.iter().max_by_key(|pool| {
                (!pool.is_avoided(), BuildHasherDefault::<DefaultHasher>::new().hash_one((visitor, pool.endpoint)))
            }),
            None => {
                self.pools.iter().filter_map(|_| self.next()).find(|pool| !pool.is_avoided()).or_else(|| self.next())
            }
        };
        chosen.ok_or(Failure::NoEndpoint)
    }

    fn next(&self) -> Option<&Rc<Pool>> {
        let turn = self.turn.get();
        self.turn.set(if turn + 1 < self.pools.len() { turn + 1 } else { 0 });
        self.pools.get(turn)
    }

    /// Tries `connect` on `first`, and on others once it has failed or is slow. One that fails or is slow is then avoided.
    pub(super) async fn fail_over<'a, T>(
        &'a self,
        first: &'a Rc<Pool>,
        connect: impl AsyncFn(&'a Rc<Pool>) -> Result<T, Failure>,
    ) -> Result<(T, &'a Rc<Pool>), Failure> {
        let after_first = self.pools.iter().cycle().skip_while(|pool| !Rc::ptr_eq(pool, first)).skip(1);
        let others = after_first.take(self.pools.len().saturating_sub(1));
        let [healthy, avoided] = [false, true].map(|kind| others.clone().filter(move |pool| pool.is_avoided() == kind));
        // Chosen before the first dial, which changes who is avoided.
        let mut waiting =
            Vec::from_iter([first].into_iter().chain(healthy).chain(avoided).take(MOST_DIALS)).into_iter();

        let attempt = async |pool: &'a Rc<Pool>| (connect(pool).await, pool);
        let (mut dials, mut failure) = (FuturesUnordered::new(), Failure::NoEndpoint);
        loop {
            let newest = waiting.next().inspect(|pool| dials.push(attempt(pool)));
            match timeout(HEAD_START, dials.next()).await {
                Ok(Some((Ok(connected), pool))) => {
                    pool.set_avoided(false);
                    return Ok((connected, pool));
                }
                Ok(Some((Err(error), pool))) => {
                    pool.set_avoided(true);
                    failure = error;
                }
                Ok(None) => return Err(failure),
                Err(_) => newest.into_iter().for_each(|pool| pool.set_avoided(true)),
            }
        }
    }
}
