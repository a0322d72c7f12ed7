//! Requests to etcd, by whichever of its members answers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Uri;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::credentials;
use super::wire::{self, Refusal};
use crate::EtcdOptions;

/// How long a member may be silent before the next is asked.
const ATTEMPT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);
const MAX_REPLY_LEN: u64 = 64 << 20;

pub struct Gateway {
    agent: ureq::Agent,
    urls: Vec<String>,
    /// The member that is asked first.
    current: AtomicUsize,
    options: EtcdOptions,
    token: Mutex<Option<String>>,
}

enum Failure {
    /// etcd as a whole has said no.
    Refused(Refusal),
    /// Another member may do better.
    Member(Error),
}

impl Gateway {
    pub fn new(options: &EtcdOptions) -> Result<Self> {
        let urls = options.urls.iter().map(|url| check_url(url)).collect::<Result<Vec<_>>>()?;
        if urls.is_empty() {
            return Err(error!(InvalidInput, "etcd needs a URL"));
        }
        let tls = credentials::tls(options, urls.iter().any(|url| url.starts_with("https")))?;
        let config = ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false);
        Ok(Self {
            agent: config.proxy(None).max_redirects(0).build().into(),
            urls,
            current: AtomicUsize::new(0),
            options: credentials::login(options).map(|_| options.clone())?,
            token: Mutex::default(),
        })
    }

    /// A request that got no answer is repeated, and each of its tries may take effect, even late.
    pub fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        request: &Value,
        deadline: Deadline,
    ) -> Result<T> {
        let (body, mut misfits) = (request.to_string(), 0);
        for attempt in 1.. {
            let member = self.current.load(Relaxed);
            let cause = match self.try_at(&self.urls[member], path, &body, deadline) {
                Ok(reply) => return Ok(reply),
                Err(Failure::Refused(refusal)) => return Err(explain(&refusal)),
                Err(Failure::Member(cause)) => cause,
            };
            let next = (member + 1) % self.urls.len();
            let _ = self.current.compare_exchange(member, next, Relaxed, Relaxed);
            misfits = if cause.kind() == ErrorKind::Unreachable { 0 } else { misfits + 1 };
            if misfits == self.urls.len() {
                return Err(cause);
            }
            if deadline.left() <= PAUSE {
                return Err(error!(Unreachable, "{cause}"));
            }
            if attempt % self.urls.len() == 0 {
                std::thread::sleep(PAUSE);
            }
        }
        unreachable!("the deadline comes first")
    }

    fn try_at<T: DeserializeOwned>(
        &self,
        url: &str,
        path: &str,
        body: &str,
        deadline: Deadline,
    ) -> Result<T, Failure> {
        let post = || {
            let token = self.token.lock().clone();
            self.post(url, path, body, token, deadline.within(ATTEMPT))
        };
        match post() {
            Err(Failure::Refused(refusal)) if wants_token(&refusal) => {
                // The file is read afresh, so that the password can change.
                let login = credentials::login(&self.options).map_err(Failure::Member)?;
                let login = login.ok_or(Failure::Refused(refusal))?;
                // Checking a password is slow on purpose.
                let (login, deadline) = (login.to_string(), deadline.within(2 * ATTEMPT));
                let token = match self.post(url, "auth/authenticate", &login, None, deadline) {
                    Ok(wire::Token { token }) => Some(token),
                    Err(Failure::Refused(no)) if no.message.ends_with("not enabled") => None,
                    Err(failure) => return Err(failure),
                };
                *self.token.lock() = token;
                post()
            }
            reply => reply,
        }
    }

    fn post<T: DeserializeOwned>(
        &self,
        url: &str,
        path: &str,
        body: &str,
        token: Option<String>,
        deadline: Deadline,
    ) -> Result<T, Failure> {
        // With this header a member that has no leader says so, and doesn't wait for one.
        let mut request =
            self.agent.post(format!("{url}/v3/{path}")).header("Grpc-Metadata-Hasleader", "true");
        if let Some(token) = token {
            request = request.header("Authorization", token);
        }
        let timeout = deadline.left().max(Duration::from_millis(1));
        let exchange = || {
            let mut reply = request.config().timeout_global(Some(timeout)).build().send(body)?;
            Ok((reply.status(), reply.body_mut().with_config().limit(MAX_REPLY_LEN).read_to_vec()?))
        };
        let (status, body) = exchange().map_err(|cause| Failure::Member(broken(url, &cause)))?;
        let text = || body[..body.len().min(200)].trim_ascii().escape_ascii();
        match wire::parse_reply(status.is_success(), &body) {
            Some(Ok(reply)) => Ok(reply),
            Some(Err(refusal)) if is_passing(&refusal) => {
                Err(Failure::Member(error!(Unreachable, "etcd at {url}: {}", refusal.message)))
            }
            Some(Err(refusal)) => Err(Failure::Refused(refusal)),
            None if status.is_server_error() || body.is_empty() && status.is_success() => {
                Err(Failure::Member(error!(Unreachable, "etcd at {url}: {status}: {}", text())))
            }
            None => Err(Failure::Member(error!(
                Incompatible,
                "{url} does not answer as the JSON gateway of etcd 3.4 or later does: {status}: {}",
                text()
            ))),
        }
    }
}

fn check_url(given: &str) -> Result<String> {
    let url = given.trim().trim_end_matches('/');
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    if url.contains('@') {
        return Err(error!(InvalidInput, "a URL of etcd takes no password; give that in a file"));
    }
    let is_sound = |uri: Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && uri.query().is_none()
    };
    match url.parse().is_ok_and(is_sound) {
        true => Ok(url),
        false => Err(error!(InvalidInput, "{given:?} is not a URL like https://HOST:2379")),
    }
}

fn broken(url: &str, cause: &ureq::Error) -> Error {
    let is_tls = match cause {
        ureq::Error::Io(cause) => cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
    };
    match is_tls {
        true => error!(
            PermissionDenied,
            "TLS with etcd at {url} failed ({cause}); check --etcd-ca, --etcd-cert and the URL's host"
        ),
        false => error!(Unreachable, "etcd at {url}: {cause}"),
    }
}

/// gRPC's codes.
const CANCELLED: u32 = 1;
const UNKNOWN: u32 = 2;
const DEADLINE_EXCEEDED: u32 = 4;
const PERMISSION_DENIED: u32 = 7;
const INTERNAL: u32 = 13;
const UNAVAILABLE: u32 = 14;
const UNAUTHENTICATED: u32 = 16;

fn is_passing(refusal: &Refusal) -> bool {
    !wants_token(refusal)
        && ([CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE].contains(&refusal.code)
            || refusal.message.ends_with("too many requests"))
}

/// Tokens expire, and end when a member restarts or the users change.
fn wants_token(Refusal { code, message }: &Refusal) -> bool {
    *code == UNAUTHENTICATED
        || ["user name is empty", "is old"].iter().any(|words| message.ends_with(words))
}

fn explain(refusal: &Refusal) -> Error {
    let message = &refusal.message;
    let says = |words: &[&str]| words.iter().any(|words| message.contains(words));
    if refusal.code == PERMISSION_DENIED {
        error!(PermissionDenied, "{message}; the user needs to read and write under the prefix")
    } else if wants_token(refusal) || says(&["authentication failed"]) {
        error!(PermissionDenied, "{message}; check --etcd-user and --etcd-password-file")
    } else if says(&["too large", "too many operations", "larger than max"]) {
        error!(TooLarge, "{message}")
    } else if says(&["space exceeded"]) {
        error!(Io, "{message}; compact and defragment etcd, and then disarm its alarm")
    } else {
        error!(Unreachable, "{message}")
    }
}
