//! Finds etcd and kube-apiserver, or installs them once under `target/`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const HOW_TO_GET: &str = "etcd and kube-apiserver are needed: put them on PATH or in the folder that KUBEBUILDER_ASSETS \
    names, or install micromamba, mamba or conda, which then fetches them (conda-forge: etcd, kubernetes-server)";

fn installed() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("kubernetes")
}

pub fn find(program: &str) -> Option<PathBuf> {
    let named = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let folders = named.into_iter().chain(path).chain([installed().join("bin")]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// Returns whether both programs are there now.
pub fn provide() -> bool {
    let present = || find("etcd").is_some() && find("kube-apiserver").is_some();
    let install = |installer: PathBuf| {
        eprintln!("installing etcd and kube-apiserver in {}", installed().display());
        let mut command = Command::new(installer);
        command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        let status = command.arg(installed()).args(["etcd", "kubernetes-server"]).stdout(Stdio::null()).status();
        status.is_ok_and(|status| status.success()) && present()
    };
    present() || ["micromamba", "mamba", "conda"].into_iter().filter_map(find).any(install)
}

/// Drains need Kubernetes 1.22.
pub fn api_server_can_drain() -> bool {
    api_server_minor_version() >= 22
}

pub fn api_server_minor_version() -> u32 {
    let output = Command::new(find("kube-apiserver").unwrap()).arg("--version").output().unwrap().stdout;
    // It prints a line such as `Kubernetes v1.34.3`.
    String::from_utf8(output).unwrap().split('.').nth(1).unwrap().parse().unwrap()
}
