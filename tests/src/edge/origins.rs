//! What cluster DNS and kube-proxy would do: a Service's name and endpoints lead to a server that the test runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use kube::api::{Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::task::JoinSet;

use super::{Edge, echo};
use crate::sandbox::{Cluster, OrPanic, Scope};

/// In the edge's folder, a Unix socket for each address that pods can dial.
pub(super) const FOLDER: &str = "origins";
/// In the edge's folder, the names that resolve in pods.
pub(super) const NAMES: &str = "names.json";
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 2);

pub(super) struct Origins {
    names: Mutex<BTreeMap<String, Ipv4Addr>>,
    next_address: AtomicU32,
    tasks: Mutex<JoinSet<std::io::Result<()>>>,
}

impl Origins {
    pub fn new(scope: &Scope) -> Result<Self> {
        fs::create_dir(scope.folder().join(FOLDER))?;
        Ok(Self { names: Mutex::default(), next_address: FIRST_ADDRESS.to_bits().into(), tasks: Mutex::default() })
    }

    pub(crate) fn set_name(&self, scope: &Scope, name: &str, address: Option<Ipv4Addr>) -> Result<()> {
        let mut names = self.names.lock();
        match address {
            Some(address) => names.insert(name.to_owned(), address),
            None => names.remove(name),
        };
        scope.write(NAMES, json!(*names).to_string()).map(drop)
    }
}

impl Edge {
    /// Puts an [`echo`] origin behind a Service, which is `namespace/name` or a name in `default`, and must exist.
    pub async fn echo(&self, cluster: &Cluster, service: &str) {
        self.serve(cluster, service, echo::router(service.to_owned())).await;
    }

    /// Puts a server for HTTP/1.1 and cleartext HTTP/2 behind a Service.
    pub async fn serve(&self, cluster: &Cluster, service: &str, origin: Router) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.or_panic();
        let address = listener.local_addr().or_panic();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        self.0.origins.tasks.lock().spawn(axum::serve(listener, origin).into_future());
        self.expose(cluster, service, address).await;
    }

    /// Puts any TCP server on loopback behind every port of a Service, by its name and as its one endpoint.
    pub async fn expose(&self, cluster: &Cluster, service: &str, origin: SocketAddr) {
        let service = cluster.get("Service", service).await;
        let [namespace, name] = ["namespace", "name"].map(|key| service["metadata"][key].as_str().unwrap_or_default());
        let ports = service["spec"]["ports"].as_array().context("the Service has no ports").or_panic();
        let target =
            |port: &Value| if port["targetPort"].is_u64() { port["targetPort"].clone() } else { port["port"].clone() };
        let numbers = ports.iter().flat_map(|port| [port["port"].clone(), target(port)]);
        let numbers = numbers.filter_map(|number| number.as_u64()?.try_into().ok());
        let address = self.expose_as(&format!("{name}.{namespace}.svc.cluster.local"), numbers, origin);

        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [address]}],
            "ports": Vec::from_iter(ports.iter().map(|port| json!({"name": port["name"], "port": target(port)}))),
        });
        let slices = cluster.api("EndpointSlice", namespace);
        slices.patch(name, &PatchParams::apply("sandbox"), &Patch::Apply(slice)).await.or_panic();
    }

    /// Makes a hostname lead to a TCP server on loopback, and returns the address that it has for pods.
    pub fn expose_as(&self, hostname: &str, ports: impl IntoIterator<Item = u16>, origin: SocketAddr) -> Ipv4Addr {
        let (origins, scope) = (&self.0.origins, &self.0.scope);
        let address = Ipv4Addr::from_bits(origins.next_address.fetch_add(1, Ordering::Relaxed));
        for port in BTreeSet::from_iter(ports) {
            let listener = UnixListener::bind(scope.folder().join(format!("{FOLDER}/{address}:{port}"))).or_panic();
            origins.tasks.lock().spawn(relay(listener, origin));
        }
        origins.set_name(scope, hostname, Some(address)).or_panic();
        address
    }
}

async fn relay(listener: UnixListener, origin: SocketAddr) -> std::io::Result<()> {
    loop {
        let (mut pod, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut origin = TcpStream::connect(origin).await?;
            origin.set_nodelay(true)?;
            copy_bidirectional(&mut pod, &mut origin).await
        });
    }
}
