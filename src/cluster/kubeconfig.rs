//! Finds the cluster as kubectl does. A broken kubeconfig is an error, never a reason to try another cluster.

mod file;

use std::fs::File;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};

use crate::manifest::Limits;
use crate::model::problem::Problem;

#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub path: Option<PathBuf>,
    pub context: Option<String>,
    pub user: Option<String>,
    pub groups: Vec<String>,
}

pub struct Resolved {
    pub context: String,
    pub config: Config,
}

impl Resolved {
    /// The server's URL, without a user name or password that it may hold.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }
}

/// The merged kubeconfig; `None` if the user has none and has named none.
pub fn read(path: Option<&Path>) -> Result<Option<Kubeconfig>, Problem> {
    if let Some(path) = path {
        return file::read(path).map(Some);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    let named = !paths.is_empty();
    if !named {
        paths.extend(std::env::var_os("HOME").map(|home| Path::new(&home).join(".kube/config")));
    }
    // Like kubectl, skip the files of a list that do not exist.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    if paths.is_empty() {
        let missing = || Problem::new(format!("no file that KUBECONFIG names exists: {}", listed.display()));
        return if named { Err(missing()) } else { Ok(None) };
    }
    let merge = |merged: Kubeconfig, path: &PathBuf| {
        merged.merge(file::read(path)?).map_err(|error| Problem::new(format!("kubeconfig {}: {error}", path.display())))
    };
    paths.iter().try_fold(Kubeconfig::default(), merge).map(Some)
}

pub async fn resolve(choice: &Choice) -> Result<Resolved, Problem> {
    let mut resolved = match read(choice.path.as_deref())? {
        Some(kubeconfig) => from_kubeconfig(kubeconfig, choice.context.as_deref()).await?,
        None if choice.context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            let config = Config::incluster()
                .map_err(|error| Problem::new(format!("cannot use this Pod's service account: {error}")))?;
            Resolved { context: "in-cluster".to_owned(), config }
        }
        None => {
            return Err(Problem::new("there is no kubeconfig")
                .hint("set KUBECONFIG or pass --kubeconfig; to try a simulated cluster, pass --sandbox"));
        }
    };
    if choice.user.is_some() {
        let auth = &mut resolved.config.auth_info;
        auth.impersonate.clone_from(&choice.user);
        auth.impersonate_groups = Some(choice.groups.clone());
    }
    Ok(resolved)
}

async fn from_kubeconfig(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Resolved, Problem> {
    let names = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
    let Some(name) = context.or(kubeconfig.current_context.as_deref()).map(str::to_owned) else {
        return Err(Problem::new("the kubeconfig has no current context; pass --context").suggest("", names()));
    };
    let Some(context) =
        kubeconfig.contexts.iter().find(|entry| entry.name == name).and_then(|entry| entry.context.as_ref())
    else {
        return Err(Problem::new(format!("the kubeconfig has no context {name:?}")).suggest(&name, names()));
    };
    let is_unknown =
        |user: &&String| !user.is_empty() && kubeconfig.auth_infos.iter().all(|known| known.name != **user);
    if let Some(user) = context.user.as_ref().filter(is_unknown) {
        return Err(Problem::new(format!("the context {name:?} names the user {user:?}, which the kubeconfig lacks")));
    }
    if context.cluster.is_empty() {
        return Err(Problem::new(format!("the context {name:?} names no cluster")));
    }
    let Some(cluster) = kubeconfig.clusters.iter().find(|cluster| cluster.name == context.cluster) else {
        let missing = &context.cluster;
        let message = format!("the context {name:?} names the cluster {missing:?}, which the kubeconfig lacks");
        return Err(Problem::new(message).suggest(missing, kubeconfig.clusters.iter().map(|known| known.name.as_str())));
    };
    let user = kubeconfig.auth_infos.iter().find(|known| Some(&known.name) == context.user.as_ref());
    let of_user =
        user.and_then(|user| user.auth_info.as_ref()).map(|user| [&user.client_certificate, &user.client_key]);
    let authority = cluster.cluster.as_ref().map(|cluster| &cluster.certificate_authority);
    for path in of_user.into_iter().flatten().chain(authority).flatten() {
        // kube would read such a file whatever its size. It names one that is missing, if that is needed at all.
        if let Ok(Err(error)) = File::open(path).map(|file| Limits::KUBECONFIG.read(file)) {
            return Err(Problem::new(format!("cannot read {path}: {error}")));
        }
    }
    let proxy = cluster.cluster.as_ref().and_then(|cluster| cluster.proxy_url.as_deref());
    // kube's own message would quote the URL, and a password in it.
    if proxy.is_some_and(|url| !["http://", "https://", "socks5://"].iter().any(|scheme| url.starts_with(scheme))) {
        return Err(Problem::new(format!(
            "the proxy-url of the context {name:?} must begin with http://, https:// or socks5://"
        )));
    }
    let own_proxy = proxy.is_some();

    let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| Problem::new(format!("the kubeconfig's context {name:?} is unusable: {error}")))?;
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    if host.is_empty() || config.cluster_url.scheme().is_none() {
        return Err(Problem::new(format!("the server of the context {name:?} is not a URL such as https://host:port")));
    }
    // Go never sends loopback traffic through a proxy that only the environment names.
    if !own_proxy && (host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())) {
        config.proxy_url = None;
    }
    if config.cluster_url.scheme_str() != Some("https") {
        config.auth_info = without_credentials(config.auth_info);
    }
    Ok(Resolved { context: name, config })
}

/// Like kubectl, mcmctl sends no credentials in the clear. Behind `kubectl proxy`, impersonation still works.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}
