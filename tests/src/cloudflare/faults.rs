//! Which calls go wrong, and how.

use std::{mem, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response};
use tokio::sync::{oneshot, watch};

use super::{ApiError, Cloudflare, Outcome, World, rate_limit::too_many_requests, reply::response};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Not applied; answers this status with a JSON error.
    Status(u16),
    /// Not applied; answers this status and error code. With 200, only `success` tells of the failure.
    Error { status: u16, code: u32 },
    /// Not applied; answers this status with an HTML page.
    Html(u16),
    /// Not applied; answers 429, with `Retry-After` in seconds or without it.
    TooManyRequests { retry_after: Option<u64> },
    /// Not applied; the connection closes.
    LoseRequest,
    /// Applied; the connection closes.
    LoseAnswer,
    /// Applied, but a gateway answers this status with an HTML page.
    AppliedThenStatus(u16),
    /// Not applied until [`Injection::release`], which applies it even if the client has gone.
    HoldRequest,
    /// Applied; the answer waits for [`Injection::release`].
    HoldAnswer,
}

/// The calls that a fault is about to be set for. Where several faults match a call, the oldest takes it.
#[must_use = "nothing is injected until `once`, `times` or `always`"]
pub struct When {
    cloudflare: Cloudflare,
    selector: Selector,
}

struct Selector {
    methods: Methods,
    fragment: String,
    /// Matching calls still to let through.
    skip: usize,
}

enum Methods {
    Any,
    Writes,
    Only(Method),
}

pub(super) struct Armed {
    selector: Selector,
    fault: Fault,
    remaining: usize,
    hits: watch::Sender<usize>,
    held: Vec<(Held, oneshot::Sender<Response<Bytes>>)>,
}

enum Held {
    Request { request: Box<Request<Bytes>>, serial: usize },
    Answer(Response<Bytes>),
}

/// A fault that has been set. Dropping this handle leaves it in force.
#[derive(Clone, Debug)]
pub struct Injection {
    cloudflare: Cloudflare,
    index: usize,
    hits: watch::Receiver<usize>,
}

/// The client's end of a held call.
#[derive(Debug)]
pub struct Stall(oneshot::Receiver<Response<Bytes>>);

impl Stall {
    /// The answer once it is released, or `None` if the call is discarded.
    pub async fn released(self) -> Option<Response<Bytes>> {
        self.0.await.ok()
    }
}

impl Cloudflare {
    /// Selects the calls with this method whose path contains `fragment`.
    pub fn when(&self, method: Method, fragment: &str) -> When {
        self.select(Methods::Only(method), fragment)
    }

    /// Selects the calls other than `GET` whose path contains `fragment`.
    pub fn when_writing(&self, fragment: &str) -> When {
        self.select(Methods::Writes, fragment)
    }

    /// Selects every call whose path contains `fragment`.
    pub fn when_calling(&self, fragment: &str) -> When {
        self.select(Methods::Any, fragment)
    }

    fn select(&self, methods: Methods, fragment: &str) -> When {
        When { cloudflare: self.clone(), selector: Selector { methods, fragment: fragment.to_owned(), skip: 0 } }
    }
}

impl When {
    /// Lets this many matching calls through first.
    pub fn after(mut self, calls: usize) -> Self {
        self.selector.skip = calls;
        self
    }

    pub fn once(self, fault: Fault) -> Injection {
        self.times(1, fault)
    }

    /// Until it is cleared.
    pub fn always(self, fault: Fault) -> Injection {
        self.times(usize::MAX, fault)
    }

    pub fn times(self, times: usize, fault: Fault) -> Injection {
        let (sender, hits) = watch::channel(0);
        let mut world = self.cloudflare.world();
        world.faults.push(Armed { selector: self.selector, fault, remaining: times, hits: sender, held: Vec::new() });
        Injection { cloudflare: self.cloudflare.clone(), index: world.faults.len() - 1, hits }
    }
}

impl Injection {
    /// How many calls have met the fault.
    pub fn hits(&self) -> usize {
        *self.hits.borrow()
    }

    /// Waits until a call has met the fault, and panics if none does in two minutes.
    pub async fn hit(&self) {
        let mut hits = self.hits.clone();
        let waited = tokio::time::timeout(Duration::from_secs(120), hits.wait_for(|hits| *hits > 0)).await.is_ok();
        assert!(waited, "no call met the fault; the calls were {:#?}", self.cloudflare.calls());
    }

    /// Ends the fault and lets the calls that it holds go on.
    pub fn release(&self) {
        let mut world = self.cloudflare.world();
        for (held, client) in world.faults[self.index].disarm() {
            let response = match held {
                Held::Request { request, serial } => world.serve(&request, serial),
                Held::Answer(response) => response,
            };
            // The client may have been killed meanwhile, which is what a hold is for.
            let _ = client.send(response);
        }
    }

    /// Ends the fault and closes the connections that it holds. A held request is never applied.
    pub fn clear(&self) {
        self.cloudflare.world().faults[self.index].disarm();
    }
}

impl Armed {
    fn takes(&mut self, request: &Request<Bytes>) -> bool {
        let method_matches = match &self.selector.methods {
            Methods::Any => true,
            Methods::Writes => request.method() != Method::GET,
            Methods::Only(method) => request.method() == method,
        };
        if self.remaining == 0 || !method_matches || !request.uri().path().contains(&self.selector.fragment) {
            return false;
        }
        if self.selector.skip > 0 {
            self.selector.skip -= 1;
            return false;
        }
        self.remaining -= 1;
        true
    }

    fn hold(&mut self, held: Held) -> Outcome {
        let (sender, receiver) = oneshot::channel();
        self.held.push((held, sender));
        Outcome::Stalled(Stall(receiver))
    }

    fn disarm(&mut self) -> Vec<(Held, oneshot::Sender<Response<Bytes>>)> {
        self.remaining = 0;
        mem::take(&mut self.held)
    }
}

impl World {
    /// Logs a call and serves it, as far as the faults allow.
    pub(super) fn receive(&mut self, request: Request<Bytes>) -> Outcome {
        let serial = self.log.open(&request, self.clock.now());
        self.validator.request(&request);
        let Some(index) = self.faults.iter_mut().position(|armed| armed.takes(&request)) else {
            return Outcome::Response(self.serve(&request, serial));
        };
        let outcome = match self.faults[index].fault {
            Fault::Status(status) => self.fail(&request, serial, json_error(status, 10001)),
            Fault::Error { status, code } => self.fail(&request, serial, json_error(status, code)),
            Fault::Html(status) => self.fail(&request, serial, html_error(status)),
            Fault::TooManyRequests { retry_after } => self.fail(&request, serial, too_many_requests(retry_after)),
            Fault::LoseRequest => Outcome::Dropped,
            Fault::LoseAnswer => {
                self.serve(&request, serial);
                Outcome::Dropped
            }
            Fault::AppliedThenStatus(status) => {
                self.serve(&request, serial);
                self.log.close(serial, status);
                Outcome::Response(html_error(status))
            }
            Fault::HoldRequest => self.faults[index].hold(Held::Request { request: Box::new(request), serial }),
            Fault::HoldAnswer => {
                let response = self.serve(&request, serial);
                self.faults[index].hold(Held::Answer(response))
            }
        };
        self.faults[index].hits.send_modify(|hits| *hits += 1);
        outcome
    }

    /// Answers with `response` in the endpoint's place. The failed call still counts against the rate limit.
    fn fail(&mut self, request: &Request<Bytes>, serial: usize, response: Response<Bytes>) -> Outcome {
        if let Ok(caller) = self.identify(request.headers()) {
            self.charge(&caller);
        }
        self.log.close(serial, response.status().as_u16());
        Outcome::Response(response)
    }
}

fn json_error(status: u16, code: u32) -> Response<Bytes> {
    ApiError::new(status, code, "Injected fault").into_response()
}

fn html_error(status: u16) -> Response<Bytes> {
    response(status, "text/html", format!("<!DOCTYPE html>\n<html><body><h1>Error {status}</h1></body></html>\n"))
}
