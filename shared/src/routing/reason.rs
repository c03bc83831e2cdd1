//! The reasons of Gateway API's conditions.

use crate::Finding;

/// Why an `Accepted` or `ResolvedRefs` condition is false.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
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
    InvalidCaCertificateRef,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoMatchingParent => "NoMatchingParent",
            Self::NotAllowedByListeners => "NotAllowedByListeners",
            Self::NoMatchingListenerHostname => "NoMatchingListenerHostname",
            Self::NoTunnelRef => "NoTunnelRef",
            Self::RefNotPermitted => "RefNotPermitted",
            Self::UnsupportedValue => "UnsupportedValue",
            Self::BackendNotFound => "BackendNotFound",
            Self::InvalidKind => "InvalidKind",
            Self::UnsupportedProtocol => "UnsupportedProtocol",
            Self::HostnameNotPermitted => "HostnameNotPermitted",
            Self::Conflicted => "Conflicted",
            Self::ParentNotAccepted => "ParentNotAccepted",
            Self::InvalidParameters => "InvalidParameters",
            Self::DataPlaneQuotaExceeded => "DataPlaneQuotaExceeded",
            Self::InvalidCertificateRef => "InvalidCertificateRef",
            Self::InvalidClientCertificateRef => "InvalidClientCertificateRef",
            Self::Invalid => "Invalid",
            Self::InvalidCaCertificateRef => "InvalidCACertificateRef",
        }
    }

    pub fn because(self, finding: Finding) -> Rejection {
        Rejection { reason: self, finding }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: Reason,
    pub finding: Finding,
}
