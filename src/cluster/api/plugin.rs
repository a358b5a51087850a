//! Logs in through a kubeconfig's exec plugin.
//!
//! kube can do this too, but it runs the plugin three times for each client, tells it that there is a terminal when
//! there is none, and never renews a certificate.

use std::io::{ErrorKind, IsTerminal};
use std::process::{Output, Stdio};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::manifest::{Limits, yaml};

/// How long the last messages of a plugin that has ended are waited for. A browser that it opened may keep the pipe.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// The `status` of an `ExecCredential`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// Replaces the user's plugin, if there is one, with the credentials that it gives. Returns when those expire.
///
/// `relay` gets each line that a plugin without a terminal writes to standard error, such as a URL to log in at.
pub async fn log_in(user: &mut AuthInfo, relay: &dyn Fn(String)) -> Result<Option<SystemTime>, String> {
    // As in kubectl, credentials that the kubeconfig spells out win over the plugin.
    let has_token = user.token.is_some() || user.token_file.is_some() || user.auth_provider.is_some();
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let has_credentials = has_token || has_certificate || user.password.is_some();
    let Some(plugin) = user.exec.take().filter(|_| !has_credentials) else { return Ok(None) };
    let program = plugin.command.as_deref().ok_or("the kubeconfig's exec plugin has no command")?;
    let complaint = |what: String| format!("the exec plugin {program} {what}");

    let output = run(program, &plugin, relay).await.map_err(complaint)?;
    if !output.status.success() {
        return Err(complaint(format!("failed ({})", output.status)));
    }
    // The output holds credentials, so no message quotes it.
    adopt(user, &output.stdout).map_err(|what| complaint(what.to_owned()))
}

async fn run(program: &str, plugin: &ExecConfig, relay: &dyn Fn(String)) -> Result<Output, String> {
    let has_terminal = std::io::stdin().is_terminal();
    let interactive = match plugin.interactive_mode {
        Some(ExecInteractiveMode::Never) => false,
        Some(ExecInteractiveMode::Always) if !has_terminal => {
            return Err("has interactiveMode: Always, and standard input is not a terminal".to_owned());
        }
        _ => has_terminal,
    };
    let mut request =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let mut command = Command::new(program);
    for variable in plugin.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    command.args(plugin.args.iter().flatten()).env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdout(Stdio::piped()).kill_on_drop(true);
    if !interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    let child = command.spawn().map_err(|error| match (error.kind(), &plugin.install_hint) {
        (ErrorKind::NotFound, Some(hint)) => format!("is not installed. {}", hint.trim()),
        (ErrorKind::NotFound, None) => "is not installed".to_owned(),
        _ => format!("cannot be run: {error}"),
    })?;
    wait_and_relay(child, relay).await.map_err(|error| format!("cannot be read from: {error}"))
}

async fn wait_and_relay(mut child: Child, relay: &dyn Fn(String)) -> std::io::Result<Output> {
    let Some(messages) = child.stderr.take() else { return wait_for_output(child).await };
    let mut messages = BufReader::new(messages.take(Limits::MANIFEST.bytes));
    let mut relay_all = async || {
        let mut lines = (&mut messages).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            relay(String::from_utf8_lossy(&line).into_owned());
        }
        if messages.get_ref().limit() == 0 { Err(Limits::MANIFEST.exceeded()) } else { Ok(()) }
    };
    let mut ended = std::pin::pin!(wait_for_output(child));
    let output = tokio::select! {
        output = &mut ended => output?,
        relayed = relay_all() => {
            relayed?;
            ended.await?
        }
    };
    tokio::time::timeout(LAST_WORDS, relay_all()).await.ok();
    Ok(output)
}

async fn wait_for_output(mut child: Child) -> std::io::Result<Output> {
    let mut printed = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(Limits::MANIFEST.bytes + 1).read_to_end(&mut printed).await?;
    }
    let stdout = Limits::MANIFEST.read(printed.as_slice())?;
    Ok(Output { status: child.wait().await?, stdout, stderr: Vec::new() })
}

fn adopt(user: &mut AuthInfo, printed: &[u8]) -> Result<Option<SystemTime>, &'static str> {
    const INVALID: &str = "printed no valid ExecCredential";
    let documents = yaml::parse(&String::from_utf8_lossy(printed), Limits::MANIFEST.values).map_err(|_| INVALID)?;
    let status = &documents.first().ok_or(INVALID)?.value["status"];
    let credential = Credential::deserialize(status).map_err(|_| INVALID)?;

    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    user.token = given(credential.token).map(Into::into);
    match (given(credential.client_certificate_data), given(credential.client_key_data)) {
        (Some(certificate), Some(key)) => {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        (None, None) if user.token.is_some() => {}
        _ => return Err("gave neither a token nor a certificate with its key"),
    }
    let expiry = credential.expiration_timestamp.map(|text| text.parse::<Timestamp>()).transpose();
    let expiry = expiry.map_err(|_| "gave an expirationTimestamp that is not a time")?;
    // Go's unset time is in the year 1, and means that the credentials do not expire.
    Ok(expiry.filter(|expiry| *expiry > Timestamp::UNIX_EPOCH).map(SystemTime::from))
}
