//! The reasons of Gateway API's conditions.

use crate::Finding;

/// Why an `Accepted` or `ResolvedRefs` condition is false.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::IntoStaticStr)]
pub enum Reason {
    NoMatchingParent,
    NotAllowedByListeners,
    NoMatchingListenerHostname,
    NoTunnelRef,
    RefNotPermitted,
    UnsupportedValue,
    BackendNotFound,
    InvalidKind,
    UnsupportedProtocol,
    HostnameNotPermitted,
    Conflicted,
    ParentNotAccepted,
    InvalidParameters,
    DataPlaneQuotaExceeded,
    Invalid,
    InvalidCertificateRef,
    InvalidClientCertificateRef,
    #[strum(serialize = "InvalidCACertificateRef")]
    InvalidCaCertificateRef,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub(crate) fn because(self, finding: Finding) -> Rejection {
        Rejection { reason: self, finding }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: Reason,
    pub finding: Finding,
}
