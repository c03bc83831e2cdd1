//! The part of `originRequest` that tunes cloudflared's own HTTP client. The proxy has another, and does not read it.

use kube::api::ObjectMeta;
use serde::Serialize;

use super::annotations::{
    Annotation, ORIGIN_DISABLE_CHUNKING, ORIGIN_KEEP_ALIVE_CONNECTIONS, ORIGIN_KEEP_ALIVE_TIMEOUT, ORIGIN_MATCH_SNI,
    ORIGIN_NO_HAPPY_EYEBALLS, ORIGIN_TCP_KEEP_ALIVE, ORIGIN_TLS_TIMEOUT,
};
use super::duration;
use crate::api::{OriginDefaults, given};
use crate::finding::{OrReport, quoted};
use crate::{Finding, Rule};

const MOST_IDLE_CONNECTIONS: i32 = 10_000;
const ANNOTATIONS: [Annotation; 7] = [
    ORIGIN_TLS_TIMEOUT,
    ORIGIN_TCP_KEEP_ALIVE,
    ORIGIN_KEEP_ALIVE_TIMEOUT,
    ORIGIN_KEEP_ALIVE_CONNECTIONS,
    ORIGIN_MATCH_SNI,
    ORIGIN_DISABLE_CHUNKING,
    ORIGIN_NO_HAPPY_EYEBALLS,
];

/// Times are in seconds.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_timeout: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp_keep_alive: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_alive_timeout: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_alive_connections: Option<i32>,
    #[serde(rename = "matchSNItoHost", skip_serializing_if = "Option::is_none")]
    pub match_sni_to_host: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_chunked_encoding: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_happy_eyeballs: Option<bool>,
}

impl Tuning {
    /// The valid ones among a route's annotations.
    pub(super) fn from_annotations(metadata: &ObjectMeta, faults: &mut Vec<Finding>) -> Self {
        let [tls_timeout, tcp_keep_alive, keep_alive_timeout] =
            [ORIGIN_TLS_TIMEOUT, ORIGIN_TCP_KEEP_ALIVE, ORIGIN_KEEP_ALIVE_TIMEOUT]
                .map(|it| it.read(metadata, "whole seconds above zero, such as 10s or 1m", seconds))
                .map(|time| time.or_report(faults).flatten());
        let count = ORIGIN_KEEP_ALIVE_CONNECTIONS.read(metadata, "a number from 1 to 10000", |value| {
            value.parse().ok().filter(|count| (1..=MOST_IDLE_CONNECTIONS).contains(count))
        });
        let keep_alive_connections = count.or_report(faults).flatten();
        let [match_sni_to_host, disable_chunked_encoding, no_happy_eyeballs] =
            [ORIGIN_MATCH_SNI, ORIGIN_DISABLE_CHUNKING, ORIGIN_NO_HAPPY_EYEBALLS]
                .map(|it| it.boolean(metadata).or_report(faults).flatten());
        Self {
            tls_timeout,
            tcp_keep_alive,
            keep_alive_timeout,
            keep_alive_connections,
            match_sni_to_host,
            disable_chunked_encoding,
            no_happy_eyeballs,
        }
    }

    /// The valid ones among a tunnel's defaults.
    pub(crate) fn from_defaults(defaults: &OriginDefaults, faults: &mut Vec<Finding>) -> Self {
        let mut time = |name: &str, written: &Option<String>| {
            let written = given(written)?;
            let fault = || {
                let (field, problem) =
                    (format!("spec.originDefaults.{name}"), format!("{} is out of range", quoted(written)));
                Finding::new(Rule::ConnectorSetting, field, problem, "give a time above zero, such as 30s")
            };
            seconds(written).ok_or_else(fault).or_report(faults)
        };
        Self {
            tls_timeout: time("tlsTimeout", &defaults.tls_timeout),
            tcp_keep_alive: time("tcpKeepAlive", &defaults.tcp_keep_alive),
            keep_alive_timeout: time("keepAliveTimeout", &defaults.keep_alive_timeout),
            keep_alive_connections: defaults.keep_alive_connections,
            match_sni_to_host: defaults.match_sni_to_host,
            disable_chunked_encoding: defaults.disable_chunked_encoding,
            no_happy_eyeballs: defaults.no_happy_eyeballs,
        }
    }
}

/// A warning for each of these annotations on a route that the proxy serves.
pub(crate) fn unread_by_proxy(metadata: &ObjectMeta) -> impl Iterator<Item = Finding> {
    ANNOTATIONS.into_iter().filter(|annotation| annotation.get(metadata).is_some()).map(|annotation| {
        let problem = "it tunes how cloudflared dials a backend, and for this route the proxy does that";
        Finding::new(Rule::NoEffect, annotation.field(), problem, "remove it")
    })
}

fn seconds(text: &str) -> Option<u32> {
    duration::whole_seconds(text)?.try_into().ok()
}
