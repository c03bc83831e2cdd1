//! Where the programs of a sandbox come from.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

const PACKAGES: [&str; 4] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm", "etcd"];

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
            None => install().await?,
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

async fn install() -> Result<PathBuf> {
    let cache = env_path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let prefix = cache.context("set HOME or XDG_CACHE_HOME")?.join("flaregate/kubernetes-1.34");
    let _lock = lock_beside(&prefix).await?;
    let complete = prefix.join(".complete");
    if !complete.exists() {
        let Some(micromamba) = on_path("micromamba") else {
            bail!(
                "install micromamba, or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver, kubectl and helm"
            );
        };
        eprintln!("Installing etcd, kube-apiserver, kubectl and helm into {}", prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let mut create = Command::new(micromamba);
        create.args(["create", "--yes", "--quiet", "--channel=conda-forge", "--prefix"]).arg(&prefix).args(PACKAGES);
        let output = create.output().await?;
        ensure!(output.status.success(), "micromamba failed: {}", String::from_utf8_lossy(&output.stderr));
        File::create(complete)?;
    }
    Ok(prefix.join("bin"))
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

/// `target/debug` or `target/release`, whichever holds the running program.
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
