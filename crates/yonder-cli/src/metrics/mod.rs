//! `--metrics`: Prometheus metrics and health checks over HTTP.

mod exposition;
mod http;

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result};
use yonder::{Node, Report};

use self::http::Response;

/// Serves until the process ends, and lets go of its node when dropped.
pub struct Server {
    node: Arc<Slot>,
    pub address: SocketAddr,
}

/// Empty while the node is joining or stopping.
#[derive(Default)]
struct Slot(Mutex<Option<Node>>);

impl Server {
    /// Starts before the node does, so that a node that cannot join is seen to be unhealthy.
    pub fn start(address: &str) -> Result<Self> {
        let start = || {
            let (listener, node) = (TcpListener::bind(address)?, Arc::<Slot>::default());
            listener.set_nonblocking(true)?;
            let server = Self { node: node.clone(), address: listener.local_addr()? };
            let serve = move || http::serve(&listener, |path| node.answer(path));
            thread::Builder::new().name("yonder-metrics".into()).spawn(serve).map(|_| server)
        };
        start().with_context(|| format!("cannot serve metrics on {address:?}"))
    }

    pub fn watch(&self, node: &Node) {
        self.node.set(Some(node.clone()));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.node.set(None);
    }
}

impl Slot {
    fn set(&self, node: Option<Node>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = node;
    }

    fn report(&self) -> Option<Report> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(Node::report)
    }

    fn answer(&self, path: &str) -> Response {
        let unhealthy = |why| Response::text("503 Service Unavailable", why);
        match path {
            "/metrics" => Response {
                status: "200 OK",
                kind: exposition::CONTENT_TYPE,
                body: exposition::render(self.report().as_ref()),
            },
            "/health" => match self.report() {
                Some(report) if report.directory_up => Response::text("200 OK", "ok"),
                Some(_) => unhealthy("out of touch with the directory"),
                None => unhealthy("not a member of its cluster"),
            },
            "/live" => Response::text("200 OK", "ok"),
            _ => Response::text("404 Not Found", "there are /metrics, /health and /live"),
        }
    }
}
