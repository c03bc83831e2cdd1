//! A plane is the pods that serve one tunnel. This is what those who render them, feed them and report on them share.

mod layout;
mod left_out;
mod options;

pub use flaregate_shared::model::pod_extras::CA_VOLUME;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
pub use layout::{Labels, Layout, MANAGED_BY, PLANE_LABEL};
pub use left_out::{LEFT_OUT, Omissions, ROUTES_LEFT_OUT, describe_left_out};
pub use options::Options;

use crate::base::Failure;
use crate::control::conditions::Verdict;

pub const PROXY_CONTAINER: &str = "proxy";
pub const ADMIN_PORT_NAME: &str = "config-api";
/// On a pod: the digest of the token that its proxy started with.
pub const AUTH_DIGEST: &str = "cf.k8s.lex.la/auth-token-hash";
/// The condition that says whether a GatewayClassConfig's tunnel may be used.
pub const VALID: &str = "Valid";

/// What a pass found out about a Gateway's dedicated plane.
pub struct DedicatedStatus {
    /// The tunnel that its pods are on, or are about to be.
    pub tunnel_id: Option<String>,
    /// Whether its token for that tunnel was Cloudflare's when last compared.
    pub is_confirmed: bool,
    /// Its `Programmed` condition, or why it got no further. A failure with a reason is for the user to mend.
    pub outcome: Result<Verdict, Failure>,
    /// Whether its connectors have applied the document, if that is known.
    pub uptake: Option<Verdict>,
    /// The condition that says that its GatewayConfig is paused, which has no status of its own.
    pub pause: Option<Verdict>,
}

pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

pub fn proxy_in(pod: &PodSpec) -> Option<&Container> {
    pod.init_containers.iter().flatten().find(|container| container.name == PROXY_CONTAINER)
}

pub fn mounts_ca_pool(pod: &PodSpec) -> bool {
    pod.volumes.iter().flatten().any(|volume| volume.name == CA_VOLUME)
}

pub fn all_mount_ca_pool(pods: &[Pod]) -> bool {
    let mut serving = pods.iter().filter(|pod| !has_ended(pod) && pod.metadata.deletion_timestamp.is_none());
    serving.all(|pod| pod.spec.as_ref().is_some_and(mounts_ca_pool))
}
