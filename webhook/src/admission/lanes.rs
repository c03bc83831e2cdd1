//! Where a review is worked on. Large ones take turns on a thread of their own, so that they hold up no other review
//! and only one of them is ever in memory as parsed values.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::server::{BoundedBody, ORDINARY_BYTES, TOO_MANY};

/// An update of a typical route has a few hundred values, most of them bookkeeping.
const ORDINARY_VALUES: usize = 4000;
/// Ordinary reviews keep their parsed objects while they wait for a live read or a policy.
const MOST_ORDINARY: usize = 128;
/// Leaves time to answer before the API server gives up.
const LONGEST_WAIT: Duration = Duration::from_secs(4);

pub(super) struct Lanes {
    ordinary: Semaphore,
    large: Arc<Semaphore>,
    thread: Handle,
}

impl Lanes {
    pub(super) fn start() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let thread = runtime.handle().clone();
        std::thread::Builder::new()
            .name("large-reviews".to_owned())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self { ordinary: Semaphore::new(MOST_ORDINARY), large: Arc::new(Semaphore::new(1)), thread })
    }

    pub(super) async fn run<F>(&self, body: BoundedBody, review: impl FnOnce(BoundedBody) -> F) -> Response
    where
        F: Future<Output = Response> + Send + 'static,
    {
        if is_ordinary(&body.bytes) {
            let _turn = self.ordinary.acquire().await;
            return review(body).await;
        }
        let Ok(turn) = timeout(LONGEST_WAIT, self.large.clone().acquire_owned()).await else {
            return TOO_MANY.into_response();
        };
        let review = review(body);
        let answer = self.thread.spawn(async move {
            let _held_even_if_the_caller_gives_up = turn;
            review.await
        });
        answer.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}

/// Every value but the first follows one of these three characters.
fn is_ordinary(body: &[u8]) -> bool {
    body.len() <= ORDINARY_BYTES
        && body.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() <= ORDINARY_VALUES
}
