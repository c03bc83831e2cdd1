//! Where the programs of a sandbox come from.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::Output;

const PACKAGES: [&str; 4] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm", "etcd"];
const GO_PACKAGES: [&str; 1] = ["go-nocgo>=1.26"];
/// The release that the commit in `tests/edge/go.mod` is.
const CLOUDFLARED_VERSION: &str = "2026.10.2";

/// The third-party programs.
#[derive(Clone, Debug)]
pub struct Tools {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub kubectl: PathBuf,
    pub helm: PathBuf,
}

impl Tools {
    /// Takes them from `KUBEBUILDER_ASSETS` if that is set, and otherwise from a cache that micromamba fills.
    pub async fn find() -> Result<Self> {
        let folder = match env_path("KUBEBUILDER_ASSETS") {
            Some(assets) => assets,
            None => {
                let alternative = "set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver, kubectl and helm";
                install("kubernetes-1.34", &PACKAGES, alternative).await?
            }
        };
        let find = |name: &str| {
            let path = Some(folder.join(name)).filter(|path| path.is_file());
            // envtest's bundles have no Helm.
            path.or_else(|| on_path(name)).with_context(|| format!("put {name} in {} or on the PATH", folder.display()))
        };
        Ok(Self {
            etcd: find("etcd")?,
            api_server: find("kube-apiserver")?,
            kubectl: find("kubectl")?,
            helm: find("helm")?,
        })
    }

    /// Bare names, each looked up on the `PATH` if it is ever run.
    pub(super) fn on_the_path() -> Self {
        let [etcd, api_server, kubectl, helm] = ["etcd", "kube-apiserver", "kubectl", "helm"].map(PathBuf::from);
        Self { etcd, api_server, kubectl, helm }
    }
}

/// The folder with `cloudflared` and the mock `edge`, which are built from `tests/edge` whenever that has changed.
pub async fn edge_programs() -> Result<PathBuf> {
    let module = repository("tests/edge");
    let mut files = fs::read_dir(&module)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut hash = Sha256::new().chain_update(CLOUDFLARED_VERSION);
    for file in files.iter().filter(|file| file.is_file()) {
        hash.update(fs::read(file)?);
    }
    cached(&format!("edge-{}", hex::encode(&hash.finalize()[..8])), async |folder| {
        let go = match on_path("go") {
            Some(go) => go,
            None => install("go", &GO_PACKAGES, "put Go on the PATH").await?.join("go"),
        };
        eprintln!("Building cloudflared and the mock edge into {}; the first time takes minutes", folder.display());
        fs::create_dir(folder)?;
        let mut build = Command::new(go);
        // Go fetches the toolchain that go.mod names, if it is older itself.
        build.current_dir(&module).env("GOTOOLCHAIN", "auto").env("CGO_ENABLED", "0").env("GOWORK", "off");
        build.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(folder);
        build.arg(format!("-ldflags=-s -X main.Version={CLOUDFLARED_VERSION}")).args([".", "tool"]);
        Output::of(build, "").await?.into_result().map(drop)
    })
    .await
}

/// The folder with `ssh`, `sshd` and `ssh-keygen`: that of the `PATH`'s if it has all three, or else conda-forge's.
pub(crate) async fn openssh() -> Result<PathBuf> {
    let folder = on_path("sshd").and_then(|sshd| Some(sshd.parent()?.to_owned()));
    match folder.filter(|folder| ["ssh", "ssh-keygen"].iter().all(|name| folder.join(name).is_file())) {
        Some(folder) => Ok(folder),
        None => install("openssh", &["openssh"], "put a folder with ssh, sshd and ssh-keygen on the PATH").await,
    }
}

/// Installs conda-forge's packages on first use, and returns the folder with their programs.
async fn install(name: &str, packages: &[&str], alternative: &str) -> Result<PathBuf> {
    let prefix = cached(name, async |prefix| {
        let micromamba = on_path("micromamba").with_context(|| format!("install micromamba, or {alternative}"))?;
        eprintln!("Installing {} into {}", packages.join(", "), prefix.display());
        let mut create = Command::new(micromamba);
        create.args(["create", "--yes", "--quiet", "--channel=conda-forge", "--prefix"]).arg(prefix).args(packages);
        Output::of(create, "").await?.into_result().map(drop)
    });
    Ok(prefix.await?.join("bin"))
}

/// A folder in the user's cache, which `make` creates and fills unless it has done so before.
async fn cached(name: &str, make: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = env_path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.context("set HOME or XDG_CACHE_HOME")?.join("flaregate").join(name);
    let _lock = lock_beside(&folder).await?;
    let complete = folder.join(".complete");
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        make(&folder).await?;
        File::create(complete)?;
    }
    Ok(folder)
}

/// Keeps other tests and processes from building `path` until the returned file is dropped.
pub(super) async fn lock_beside(path: &Path) -> Result<File> {
    fs::create_dir_all(path.parent().context("nothing lies beside the root")?)?;
    let file = File::create(path.with_added_extension("lock"))?;
    Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
}

/// A path in the repository, such as `examples`.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The folder of the profile that the running program was built with, such as `target/debug`.
pub(super) fn target_folder() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let folder = program.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    Ok(folder.context("the running program is in no folder")?.to_owned())
}

/// A built binary of the workspace, such as `flaregate-webhook`. `cargo test` alone does not rebuild it.
pub fn binary(name: &str) -> Result<PathBuf> {
    let path = target_folder()?.join(name);
    ensure!(path.is_file(), "{} is missing: run `cargo build --workspace`", path.display());
    Ok(path)
}

pub(super) fn env_path(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}
