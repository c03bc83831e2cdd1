//! How much of a request is read, and for how long.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

/// An API server takes objects of 3 MiB, and a review holds two.
const MAX_BYTES: usize = 7 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Reviews up to this size are always read, so large ones cannot crowd them out.
pub const ORDINARY_BYTES: usize = 128 << 10;

/// What all the large reviews in flight may hold together, in bytes.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4 * MAX_BYTES);

/// A request body that arrived whole, within the limits.
pub struct BoundedBody {
    pub bytes: Vec<u8>,
    _reserved: Vec<SemaphorePermit<'static>>,
}

type Rejection = (StatusCode, &'static str);

const TOO_LARGE: Rejection = (StatusCode::PAYLOAD_TOO_LARGE, "a review may be at most 7 MiB\n");
const TOO_SLOW: Rejection = (StatusCode::REQUEST_TIMEOUT, "the body of a review must arrive within 5 seconds\n");
pub const TOO_MANY: Rejection = (StatusCode::TOO_MANY_REQUESTS, "too many large reviews are in flight; try again\n");
const CUT_SHORT: Rejection = (StatusCode::BAD_REQUEST, "the request body was cut short\n");

impl<S: Sync> FromRequest<S> for BoundedBody {
    type Rejection = Rejection;

    async fn from_request(request: Request, _: &S) -> Result<Self, Rejection> {
        tokio::time::timeout(READ_TIMEOUT, read(request.into_body(), &LARGE_BODIES)).await.unwrap_or(Err(TOO_SLOW))
    }
}

async fn read(mut body: Body, large_bodies: &'static Semaphore) -> Result<BoundedBody, Rejection> {
    let mut reserved = Vec::new();
    let mut make_room = |length: usize| {
        if length > MAX_BYTES {
            return Err(TOO_LARGE);
        }
        while length > ORDINARY_BYTES * (reserved.len() + 1) {
            reserved.push(large_bodies.try_acquire_many(ORDINARY_BYTES as u32).map_err(|_| TOO_MANY)?);
        }
        Ok(())
    };
    // Room for all of it at once, or many that arrive together would each get a part and none would finish.
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    make_room(announced)?;
    let mut bytes = Vec::with_capacity(announced);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| CUT_SHORT)?.into_data() else { continue };
        make_room(bytes.len() + data.len())?;
        bytes.extend_from_slice(&data);
    }
    Ok(BoundedBody { bytes, _reserved: reserved })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_bodies_take_turns_and_never_crowd_out_ordinary_ones() {
        static ROOM_FOR_ONE: Semaphore = Semaphore::const_new(ORDINARY_BYTES);
        let read = async |length| read(Body::from(vec![0; length]), &ROOM_FOR_ONE).await;

        let first = read(2 * ORDINARY_BYTES).await.unwrap();
        assert_eq!(read(2 * ORDINARY_BYTES).await.err(), Some(TOO_MANY));
        assert!(read(ORDINARY_BYTES).await.is_ok());
        drop(first);
        assert!(read(2 * ORDINARY_BYTES).await.is_ok());
    }
}
