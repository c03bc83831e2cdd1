//! Sends a table to one pod.

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use flaregate_shared::proxy::{AuthToken, CONFIG_PATH, Status};
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;

use crate::plane::{ADMIN_PORT_NAME, PROXY_CONTAINER, has_ended, proxy_in};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A tenant may run any image, so its answer is not trusted to be small.
const LARGEST_ANSWER: usize = 1024 * 1024;

/// One run of the proxy in one pod. After a restart it is another, which needs the table again.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Recipient {
    pub pod: String,
    uid: Option<String>,
    restarts: i32,
    address: SocketAddr,
    /// It still serves while it drains, but may be gone at any moment.
    pub is_leaving: bool,
}

pub enum Answer {
    Taken(Status),
    /// The pod has this higher version, from an operator whose clock was ahead.
    Behind(u64),
}

#[derive(Default)]
pub struct Pusher(OnceLock<Result<reqwest::Client, String>>);

impl Recipient {
    /// None unless the pod's proxy may be listening. It need not be ready: it may be waiting for this table.
    pub fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref().filter(|_| !has_ended(pod))?;
        let state = status.init_container_statuses.iter().flatten().find(|state| state.name == PROXY_CONTAINER);
        if state.is_some_and(|state| state.state.as_ref().is_none_or(|state| state.running.is_none())) {
            return None;
        }
        let container = proxy_in(pod.spec.as_ref()?)?;
        let port = container.ports.iter().flatten().find(|port| port.name.as_deref() == Some(ADMIN_PORT_NAME))?;
        Some(Self {
            pod: pod.metadata.name.clone()?,
            uid: pod.metadata.uid.clone(),
            restarts: state.map_or(0, |state| state.restart_count),
            address: SocketAddr::new(
                status.pod_ip.as_ref()?.parse::<IpAddr>().ok()?,
                port.container_port.try_into().ok()?,
            ),
            is_leaving: pod.metadata.deletion_timestamp.is_some(),
        })
    }
}

impl Pusher {
    /// Offers the table under each token until one is the pod's. The error goes into a status, so it is one of a few
    /// fixed texts.
    pub async fn push(&self, to: &Recipient, offers: &[(AuthToken, Bytes)]) -> Result<Answer, String> {
        for (token, table) in offers {
            let (status, body) = self.send(to, token, table.clone()).await?;
            match (status, serde_json::from_slice::<Status>(&body)) {
                (StatusCode::OK, status) => return Ok(Answer::Taken(status.unwrap_or_default())),
                (StatusCode::CONFLICT, Ok(status)) => return Ok(Answer::Behind(status.version)),
                (StatusCode::UNAUTHORIZED, _) => {}
                (status, _) => return Err(format!("answers {status}")),
            }
        }
        Err("has another token".to_owned())
    }

    async fn send(&self, to: &Recipient, token: &AuthToken, table: Bytes) -> Result<(StatusCode, Vec<u8>), String> {
        let client = self.0.get_or_init(|| {
            let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build().map_err(|error| error.to_string())
        });
        let request = client.as_ref()?.put(format!("http://{}{CONFIG_PATH}", to.address));
        let silent = |_| "does not answer; a NetworkPolicy must admit the operator".to_owned();
        let mut answer = request.bearer_auth(token.bearer()).body(table).send().await.map_err(silent)?;
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await.map_err(silent)?.filter(|_| body.len() < LARGEST_ANSWER) {
            body.extend_from_slice(&chunk);
        }
        Ok((answer.status(), body))
    }
}
