//! One HTTP exchange: credentials that stay fresh, a time limit, the server's warnings and its clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::clock::ServerClock;
use super::failure::broken;
use super::{client, plugin};
use crate::cluster::error::{ApiError, ApiResult, Fault};
use crate::model::values::{Time, duration};

/// How long before its end a credential from an exec plugin is renewed, at most.
const RENEW_EARLY: Duration = Duration::from_secs(30);

pub struct Settings {
    pub config: Config,
    /// The server's URL, for messages.
    pub server: String,
    pub timeout: Option<Duration>,
    /// The name under which the server records this client's writes.
    pub field_manager: &'static str,
    pub notify: Box<dyn Fn(Notice)>,
}

pub enum Notice {
    /// From a `Warning` header.
    Warning(String),
    /// A request's method, path, status and time. Never a header or a body, which may hold credentials.
    Exchange(String),
    /// A line that an exec plugin wrote to standard error.
    Plugin(String),
}

pub struct Outgoing {
    pub method: Method,
    pub path: String,
    /// The content type and the body.
    pub content: Option<(&'static str, String)>,
}

impl Outgoing {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, content: None }
    }
}

#[derive(Clone)]
struct Login {
    client: Client,
    number: u64,
    renew_at: Option<SystemTime>,
}

pub struct Transport {
    settings: Settings,
    login: Mutex<Option<Login>>,
    /// Logins up to this number are no longer used.
    retired: Cell<u64>,
    latest: Cell<u64>,
    clock: ServerClock,
    warned: RefCell<BTreeSet<String>>,
}

impl Transport {
    pub fn field_manager(&self) -> &'static str {
        self.settings.field_manager
    }

    pub fn server(&self) -> &str {
        &self.settings.server
    }

    pub fn new(mut settings: Settings) -> Self {
        // kube's own retry would replay a create, whose first attempt may have landed.
        settings.config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("mcmctl/", env!("CARGO_PKG_VERSION")));
        settings.config.headers.push((header::USER_AGENT, agent));
        let (retired, latest) = (Cell::new(0), Cell::new(0));
        Self {
            settings,
            login: Mutex::new(None),
            retired,
            latest,
            clock: ServerClock::default(),
            warned: RefCell::default(),
        }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// The other pooled connections are likely dead too, so the next request starts with none.
    pub fn gone_silent(&self, message: &str) -> ApiError {
        self.retired.set(self.latest.get());
        ApiError::new(Fault::Unreachable, format!("{}: {message}", self.settings.server))
    }

    /// A login through an exec plugin may wait for a person, so callers do it before their time limit starts.
    pub async fn log_in(&self) -> ApiResult<()> {
        self.login().await.map(drop)
    }

    /// The whole body of a successful answer.
    pub async fn fetch(&self, outgoing: Outgoing) -> ApiResult<impl AsRef<[u8]>> {
        self.log_in().await?;
        let exchange = async { self.open(outgoing).await?.collect_bytes().await.map_err(|error| broken(&error)) };
        let Some(limit) = self.settings.timeout else { return exchange.await };
        let answer = tokio::time::timeout(limit, exchange).await;
        answer.map_err(|_| self.gone_silent(&format!("no answer within {}", duration::brief(limit))))?
    }

    /// The body of a successful answer, unread.
    pub async fn open(&self, outgoing: Outgoing) -> ApiResult<Body> {
        let mut response = self.exchange(&outgoing).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            // Nothing was applied, so any method can be sent again with fresh credentials.
            response = self.exchange(&outgoing).await?;
        }
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let status = body.collect_bytes().await.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut error = ApiError::from_status(head.status.as_u16(), &status.unwrap_or_default());
        let seconds = header_text(&head.headers, header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        error.retry_after = seconds.map(Duration::from_secs).or(error.retry_after);
        if head.status == StatusCode::UNAUTHORIZED {
            let server = &self.settings.server;
            error.message = match server.starts_with("https://") {
                true => format!("{server} does not accept the kubeconfig's credentials (401)"),
                false => format!("{server} asks for credentials, which are sent only to an https:// server (401)"),
            };
        }
        Err(error)
    }

    async fn exchange(&self, outgoing: &Outgoing) -> ApiResult<http::Response<Body>> {
        let login = self.login().await?;
        let mut request = http::Request::builder().method(&outgoing.method).uri(&outgoing.path);
        // Of a Secret only its existence matters, so the server is asked to keep the data to itself.
        let is_secret = outgoing.path.starts_with("/api/v1/") && outgoing.path.split('/').nth(5) == Some("secrets");
        let only_metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        request = request.header(header::ACCEPT, if is_secret { only_metadata } else { "application/json" });
        let mut body = Body::empty();
        if let Some((content_type, content)) = &outgoing.content {
            request = request.header(header::CONTENT_TYPE, *content_type);
            body = Body::from(content.clone().into_bytes());
        }
        let request = request.body(body).map_err(|error| ApiError::new(Fault::Rejected, error.to_string()))?;
        let started = Instant::now();
        let result = login.client.send(request).await;
        let status = result.as_ref().map_or("failed".to_owned(), |response| response.status().to_string());
        let (method, path, took) = (&outgoing.method, &outgoing.path, duration::brief(started.elapsed()));
        (self.settings.notify)(Notice::Exchange(format!("{method} {path}: {status} in {took}")));
        let response = result.map_err(|error| {
            let error = broken(&error);
            ApiError { message: format!("{}: {}", self.settings.server, error.message), ..error }
        })?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.retired.set(self.retired.get().max(login.number));
        }
        self.read_headers(response.headers(), started.elapsed());
        Ok(response)
    }

    fn read_headers(&self, headers: &HeaderMap, round_trip: Duration) {
        if let Some(date) = header_text(headers, header::DATE).and_then(|date| httpdate::parse_http_date(date).ok()) {
            self.clock.follow(date.into(), round_trip);
        }
        for warning in headers.get_all(header::WARNING) {
            let warning = String::from_utf8_lossy(warning.as_bytes());
            let text =
                warning.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"')).map_or(&*warning, |(text, _)| text);
            let text = text.replace("\\\"", "\"");
            if self.warned.borrow_mut().insert(text.clone()) {
                (self.settings.notify)(Notice::Warning(text));
            }
        }
    }

    /// The client is built anew before the credentials from an exec plugin expire.
    async fn login(&self) -> ApiResult<Login> {
        let mut slot = self.login.lock().await;
        let fresh = |login: &&Login| {
            login.number > self.retired.get() && login.renew_at.is_none_or(|time| SystemTime::now() < time)
        };
        if let Some(login) = slot.as_ref().filter(fresh) {
            return Ok(login.clone());
        }
        let (client, expiry) = self.connect().await.map_err(|error| match self.latest.get() {
            // Credentials that worked once may come again, when the network does.
            0 => ApiError { fault: Fault::Rejected, ..error },
            _ => ApiError { fault: Fault::Unreachable, ..error },
        })?;
        // A plugin may hand out the same certificate up to its end, and must not be asked in a loop.
        let renew_at = expiry.map(|expiry| {
            let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            SystemTime::now() + (left - RENEW_EARLY.min(left / 4)).max(Duration::from_secs(1))
        });
        self.latest.set(self.latest.get() + 1);
        Ok(slot.insert(Login { client, number: self.latest.get(), renew_at }).clone())
    }

    /// A new client, and when its credentials expire.
    async fn connect(&self) -> ApiResult<(Client, Option<SystemTime>)> {
        let mut config = self.settings.config.clone();
        let relay = |line| (self.settings.notify)(Notice::Plugin(line));
        let login = plugin::log_in(&mut config.auth_info, &relay).await;
        let expiry = login.map_err(|cause| ApiError::new(Fault::Unreachable, format!("cannot log in: {cause}")))?;
        let built = tokio::task::spawn_blocking(|| client::build(config)).await;
        Ok((built.map_err(|error| broken(&error))??, expiry))
    }
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
