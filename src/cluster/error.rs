//! Failed requests, sorted by what can be done about them.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use crate::model::objects::Kind;
use crate::model::objects::meta::{items, text};
use crate::model::problem::Problem;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NotFound,
    /// The server does not serve one of MCM's kinds at all.
    NoSuchKind,
    /// The object exists already, or is not as the write's guard says.
    Conflict,
    /// The version to watch or page from is too old.
    Expired,
    /// The server is busy or failing. A write may have been applied all the same.
    Unavailable,
    /// No answer came. A write may have been applied all the same.
    Unreachable,
    /// The server does not accept the credentials.
    Unauthorized,
    Forbidden,
    /// Any other refusal that will not pass.
    Rejected,
}

#[derive(Clone, Debug)]
pub struct ApiError {
    pub fault: Fault,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), retry_after: None }
    }

    /// From an HTTP status and its body, which is a `Status` object unless a proxy answered.
    pub fn from_status(code: u16, status: &Value) -> Self {
        let message = text(&status["message"]);
        let causes = items(&status["details"]["causes"]);
        // A failed `test` in a JSON patch is a 422 too, but names no field; old servers answer 500.
        let guard_failed = match code {
            422 => causes.iter().all(|cause| cause["field"] == "metadata.uid"),
            _ => message.to_lowercase().starts_with("testing value"),
        };
        let fault = match code {
            _ if message.contains("admission webhook") && message.contains("denied the request") => Fault::Rejected,
            _ if guard_failed => Fault::Conflict,
            401 => Fault::Unauthorized,
            403 => Fault::Forbidden,
            404 => Fault::NotFound,
            409 => Fault::Conflict,
            410 => Fault::Expired,
            408 | 429 | 500..=599 => Fault::Unavailable,
            _ => Fault::Rejected,
        };
        let reason = http::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("error");
        let message = if message.is_empty() { format!("{code} {reason}") } else { format!("{message} ({code})") };
        let retry_after = status["details"]["retryAfterSeconds"].as_u64().map(Duration::from_secs);
        Self { fault, message, retry_after }
    }

    pub fn may_pass(&self) -> bool {
        matches!(self.fault, Fault::Unavailable | Fault::Unreachable)
    }

    /// Whether RBAC has refused the request, and not a webhook or a quota.
    pub fn is_missing_right(&self) -> bool {
        self.fault == Fault::Forbidden && self.message.contains("in API group")
    }

    /// Whether the write failed because the object is not what it was taken to be.
    pub fn is_stale(&self) -> bool {
        matches!(self.fault, Fault::Conflict | Fault::NotFound)
    }

    /// Names what was being done.
    pub fn during(self, what: impl fmt::Display) -> Self {
        Self { message: format!("cannot {what}: {}", self.message), ..self }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        let problem = Self::new(&error.message);
        match error.fault {
            _ if error.is_missing_right() => problem
                .hint("add an RBAC rule for that verb and resource; `mcmctl manifest rbac` prints the least rules"),
            Fault::Unreachable => problem.hint("check the server's address, and --context or --kubeconfig"),
            Fault::NoSuchKind => problem
                .hint("this cluster lacks machine-controller-manager's CRDs; under Gardener they are in the seed"),
            _ => problem,
        }
    }
}

pub fn unreadable(kind: Kind, error: &serde_json::Error) -> ApiError {
    ApiError::new(Fault::Rejected, format!("the server sent a {} that cannot be read: {error}", kind.name()))
}
