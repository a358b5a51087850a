//! Builds the HTTP client, and explains the certificates that it cannot use.

use std::error::Error;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::transport::broken;
use crate::cluster::error::{ApiError, ApiResult, Fault};

/// Reads files, so it belongs on a blocking thread.
pub fn build(mut config: Config) -> ApiResult<Client> {
    // kube would send the file's final newline. A rotated token is read again when the old one gets a 401.
    if let Some(path) = config.auth_info.token_file.take() {
        let unreadable = |error| ApiError::new(Fault::Rejected, format!("cannot read the token file {path}: {error}"));
        config.auth_info.token = Some(std::fs::read_to_string(&path).map_err(unreadable)?.trim().into());
    }
    let built = if config.proxy_url.is_some() { Client::try_from(config) } else { direct(&config) };
    built.map_err(|error| if is_version_1(&error) { old_client_certificate() } else { broken(&error) })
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

fn tcp_connector(config: &Config) -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_connect_timeout(config.connect_timeout);
    // Otherwise the first request is held back until the end of the TLS handshake is acknowledged, and a server that
    // has nothing to send at that point delays its acknowledgement by 40 ms.
    connector.set_nodelay(true);
    connector
}

fn is_version_1(error: &(dyn Error + 'static)) -> bool {
    let mut chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.any(|error| error.to_string().contains("UnsupportedCertVersion"))
}

fn old_client_certificate() -> ApiError {
    let message = "the user's client certificate is X.509 version 1, and mcmctl needs version 3; have it signed again \
                   with an extension, such as extendedKeyUsage=clientAuth in the -extfile of openssl x509";
    ApiError::new(Fault::Rejected, message)
}

/// What to do about a server's certificate that the TLS library refuses. Go's accepts some of these.
pub fn advice_on_server_certificate(cause: &str) -> Option<&'static str> {
    if cause.contains("CaUsedAsEndEntity") {
        Some(
            "the server presents a certificate authority as its own certificate; reissue the server's certificate \
             with basicConstraints=CA:FALSE, and put its signer in the kubeconfig's certificate-authority",
        )
    } else if cause.contains("UnsupportedCertVersion") {
        Some("the server's certificate is X.509 version 1; reissue it as version 3, with a subjectAltName")
    } else if cause.contains("UnknownIssuer") || cause.contains("BadSignature") {
        Some(
            "the kubeconfig's certificate-authority has to hold the authority that signed the server's certificate, \
             and not that certificate itself",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn connections_send_small_writes_at_once() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url: http::Uri = format!("https://{}", listener.local_addr().unwrap()).parse().unwrap();
        let connection = tcp_connector(&Config::new(url.clone())).oneshot(url).await.unwrap();
        assert!(connection.inner().nodelay().unwrap());
    }
}
