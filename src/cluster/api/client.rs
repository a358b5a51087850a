//! Builds the HTTP client.

use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::failure::unusable_config;
use crate::cluster::error::{ApiError, ApiResult, Fault};
use crate::manifest::Limits;

/// Reads files, so it belongs on a blocking thread.
pub fn build(mut config: Config) -> ApiResult<Client> {
    // kube would send the file's final newline. A rotated token is read again when the old one gets a 401.
    if let Some(path) = config.auth_info.token_file.take() {
        let unreadable = |error| ApiError::new(Fault::Rejected, format!("cannot read the token file {path}: {error}"));
        let bytes = File::open(&path).and_then(|file| Limits::KUBECONFIG.read(file)).map_err(unreadable)?;
        config.auth_info.token = Some(String::from_utf8_lossy(&bytes).trim().into());
    }
    check_credentials(&config.auth_info)
        .map_err(|cause| ApiError::new(Fault::Rejected, format!("the user's {cause}")))?;
    let built = if config.proxy_url.is_some() { Client::try_from(config) } else { direct(&config) };
    built.map_err(|error| unusable_config(&error))
}

/// kube's own stack of layers, which has no setting for the socket.
fn direct(config: &Config) -> kube::Result<Client> {
    let connector = config.rustls_https_connector_with_connector(tcp_connector(config))?;
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

pub fn tcp_connector(config: &Config) -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_connect_timeout(config.connect_timeout);
    // Otherwise the first request is held back until the end of the TLS handshake is acknowledged, and a server that
    // has nothing to send at that point delays its acknowledgement by 40 ms.
    connector.set_nodelay(true);
    connector
}

/// kube panics on a token that fits no header, and does not say which field it could not decode.
fn check_credentials(user: &AuthInfo) -> Result<(), String> {
    if user.token.as_ref().is_some_and(|token| HeaderValue::from_str(token.expose_secret()).is_err()) {
        return Err("token has a line break or another control character in it".to_owned());
    }
    let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    for (field, data) in
        [("client-certificate-data", user.client_certificate_data.as_deref()), ("client-key-data", key)]
    {
        BASE64_STANDARD.decode(data.unwrap_or_default()).map_err(|_| format!("{field} is not valid base64"))?;
    }
    Ok(())
}
