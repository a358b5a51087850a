//! Explains what goes wrong below HTTP: a login, a connection, or a certificate that cannot be used.

use std::error::Error;

use kube::client::AuthError;

use crate::cluster::error::{ApiError, Fault};

/// An error below HTTP, told by its innermost cause.
pub fn broken(error: &(dyn Error + 'static)) -> ApiError {
    let chain = || std::iter::successors(Some(error), |error| (*error).source());
    if let Some(auth) = chain().find_map(|error| error.downcast_ref::<AuthError>()) {
        // kube's own message quotes the output of an auth provider's command, which holds the credentials.
        let cause = match auth {
            AuthError::AuthExecRun { cmd, out, .. } => {
                let complaint = String::from_utf8_lossy(&out.stderr);
                format!("the command {cmd} failed ({}) {}", out.status, complaint.trim()).trim_end().to_owned()
            }
            other => other.to_string(),
        };
        return ApiError::new(Fault::Unreachable, format!("cannot log in: {cause}"));
    }
    let cause = chain().last().map(ToString::to_string).unwrap_or_default();
    if !cause.contains("invalid peer certificate") {
        return ApiError::new(Fault::Unreachable, cause);
    }
    match advice_on_server_certificate(&cause) {
        Some(advice) => ApiError::new(Fault::Rejected, format!("{advice} ({cause})")),
        None => ApiError::new(Fault::Rejected, cause),
    }
}

/// Why no client could be built from a kubeconfig.
pub fn unusable_config(error: &kube::Error) -> ApiError {
    if mentions(error, "UnsupportedCertVersion") {
        old_client_certificate()
    } else if mentions(error, "failed to parse private key") {
        unsupported_client_key()
    } else {
        broken(error)
    }
}

fn mentions(error: &(dyn Error + 'static), words: &str) -> bool {
    let mut chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.any(|error| error.to_string().contains(words))
}

fn old_client_certificate() -> ApiError {
    let message = "the user's client certificate is X.509 version 1, and mcmctl needs version 3; have it signed again \
                   with an extension, such as extendedKeyUsage=clientAuth in the -extfile of openssl x509";
    ApiError::new(Fault::Rejected, message)
}

fn unsupported_client_key() -> ApiError {
    let message = "the user's client key (client-key or client-key-data in the kubeconfig) is damaged, or is of a kind that \
        mcmctl cannot use, such as the curve P-521; have the client certificate issued again for a key of P-256, P-384, \
        Ed25519 or RSA with 2048 to 4096 bits, as from `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256`";
    ApiError::new(Fault::Rejected, message)
}

/// What to do about a server's certificate that the TLS library refuses. Go's accepts some of these.
fn advice_on_server_certificate(cause: &str) -> Option<&'static str> {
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
