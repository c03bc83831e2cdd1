//! OpenSSH's server behind a Service, and a laptop with its client and cloudflared. Each has a network with no way out.

use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::Edge;
use super::connector::{CA_FILE, Container, Pod};
use crate::sandbox::{Authority, Cluster, Output, Process, openssh, until_ready};

const PASSWD: &[u8] = b"root:x:0:0::/:/bin/sh\ntester:x:1000:1000::/:/bin/sh\n";
const PORT: u16 = 2222;
const SERVER_CONFIG: &str = "HostKey /etc/key\nAuthorizedKeysFile /etc/key.pub\nStrictModes no\nPidFile none\n";
const CLIENT_CONFIG: &[u8] =
    b"IdentityFile /etc/key\nBatchMode yes\nConnectTimeout 30\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n";

/// The server lets the laptop in as `tester`.
pub struct Ssh {
    _sshd: Process,
    _server: Pod,
    laptop: Pod,
    /// The laptop's `PATH`.
    path: String,
    openssh: PathBuf,
    _tls: AbortOnDropHandle<()>,
}

impl Ssh {
    /// Puts the server behind `service`. On the laptop, `hostname` leads to the edge.
    pub async fn start(edge: &Edge, cluster: &Cluster, service: &str, hostname: &str) -> Result<Self> {
        let (openssh, scope) = (openssh().await?, &edge.0.scope);
        let (server, laptop) = (Pod::create(edge, "sshd").await?, Pod::create(edge, "laptop").await?);
        let etc = |pod: &Pod, name: &str| scope.folder().join(&pod.name).join("etc").join(name);
        let mut generate = scope.command(&openssh.join("ssh-keygen"));
        generate.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(etc(&server, "key"));
        Output::of(generate, "").await?.into_result()?;
        laptop.write("/etc/key", &std::fs::read(etc(&server, "key"))?)?;
        std::fs::set_permissions(etc(&laptop, "key"), std::fs::Permissions::from_mode(0o600))?;
        laptop.write("/etc/ssh_config", CLIENT_CONFIG)?;
        laptop.write("/etc/passwd", PASSWD)?;
        server.write("/etc/passwd", PASSWD)?;
        server.write("/etc/sshd_config", format!("ListenAddress 127.0.0.1:{PORT}\n{SERVER_CONFIG}").as_bytes())?;

        // As root, sshd would switch to a second user, and the pod's namespace has only one.
        let sshd = openssh.join("sshd").display().to_string();
        let args = ["--map-user=1000", "--map-group=1000", &sshd, "-D", "-e", "-f", "/etc/sshd_config"];
        let container = Container { args: args.map(str::to_owned).into(), env: Vec::new() };
        let sshd = server.run("sshd", Path::new("unshare"), container)?;
        let address = server.forward(PORT).await?;
        let greets = async || {
            ensure!(TcpStream::connect(address).await?.read_u8().await? == b'S');
            Ok(())
        };
        until_ready("sshd", &sshd, greets).await?;
        edge.expose(cluster, service, address).await;

        let tls = end_tls(edge, &laptop, hostname).await?;
        let path = format!("{}:{}", edge.0.programs.display(), std::env::var("PATH")?);
        Ok(Self { _sshd: sshd, _server: server, laptop, path, openssh, _tls: tls })
    }

    /// Runs a line of shell on the laptop, to its end.
    pub async fn run(&self, line: &str) -> Result<Output> {
        Output::of(self.laptop.command(Path::new("sh"), self.shell(line))?, "").await
    }

    /// Starts a program on the laptop.
    pub fn spawn(&self, line: &str) -> Result<Process> {
        self.laptop.run("client", Path::new("sh"), self.shell(&format!("exec {line}")))
    }

    fn shell(&self, line: &str) -> Container {
        let script = format!("ssh() {{ \"$SSH\" -F /etc/ssh_config \"$@\"; }}; {line}");
        let ssh = self.openssh.join("ssh").display().to_string();
        let env = [("PATH", self.path.clone()), ("SSH", ssh)].map(|(name, value)| (name.to_owned(), value));
        Container { args: vec!["-c".to_owned(), script], env: env.into() }
    }
}

/// cloudflared's client insists on HTTPS, and the edge takes its visitors behind TLS.
async fn end_tls(edge: &Edge, laptop: &Pod, hostname: &str) -> Result<AbortOnDropHandle<()>> {
    let authority = Authority::new()?;
    laptop.write(CA_FILE, authority.pem().as_bytes())?;
    let issued = authority.issue(hostname)?;
    let provider = CryptoProvider::get_default().context("no crypto provider is installed")?;
    let builder =
        rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_slice(issued.certificate.as_bytes())?],
        PrivateKeyDer::from_pem_slice(issued.key.as_bytes())?,
    )?;
    let (acceptor, visitors) = (TlsAcceptor::from(Arc::new(config)), edge.address());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    edge.expose_as(hostname, [443], listener.local_addr()?);
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(visitors).await?).await
            });
        }
    })))
}
