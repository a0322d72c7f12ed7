//! As much of HTTP as a scraper needs, on one thread and in bounded memory: one GET to a connection.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// One more ends the oldest, so that idle ones cannot keep a scraper out.
const MOST_CONNECTIONS: usize = 32;
const MOST_REQUEST_BYTES: usize = 16 << 10;
/// For all of one exchange.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub struct Response {
    pub status: &'static str,
    pub kind: &'static str,
    pub body: String,
}

impl Response {
    pub fn text(status: &'static str, line: &str) -> Self {
        Self { status, kind: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    fn encode(&self, with_body: bool) -> Vec<u8> {
        let (Self { status, kind, body }, len) = (self, self.body.len());
        let body = if with_body { body.as_str() } else { "" };
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len}\r\n\
             Allow: GET, HEAD\r\nConnection: close\r\n\r\n{body}"
        )
        .into_bytes()
    }
}

struct Connection {
    socket: TcpStream,
    deadline: Instant,
    stage: Stage,
}

enum Stage {
    Reading(Vec<u8>),
    /// With how much has been sent.
    Writing(Vec<u8>, usize),
    /// With how much more it will read. Closing with input unread would reset the connection, and
    /// the answer might be lost.
    Draining(usize),
}

/// `listener` must not block.
pub fn serve(listener: &TcpListener, answer: impl Fn(&str) -> Response) {
    let mut connections = VecDeque::new();
    loop {
        let accepted = wait(listener, &connections).and_then(|()| accept(listener));
        match accepted {
            Ok(connection) => connections.extend(connection),
            // Most likely the descriptors have run out, and the listener stays ready.
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection for metrics");
                thread::sleep(PAUSE_AFTER_ERROR);
            }
        }
        connections.retain_mut(|connection| connection.advance(&answer));
        if connections.len() > MOST_CONNECTIONS {
            connections.pop_front();
        }
    }
}

fn wait(listener: &TcpListener, connections: &VecDeque<Connection>) -> io::Result<()> {
    let mut sockets = vec![PollFd::new(listener, PollFlags::IN)];
    sockets.extend(connections.iter().map(|it| {
        let writes = matches!(it.stage, Stage::Writing(..));
        PollFd::new(&it.socket, if writes { PollFlags::OUT } else { PollFlags::IN })
    }));
    let left = connections.front().map(|it| it.deadline.saturating_duration_since(Instant::now()));
    let left = left.and_then(|left| Timespec::try_from(left).ok());
    rustix::io::retry_on_intr(|| poll(&mut sockets, left.as_ref()))?;
    Ok(())
}

fn accept(listener: &TcpListener) -> io::Result<Option<Connection>> {
    let socket = match listener.accept() {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
        accepted => accepted?.0,
    };
    socket.set_nonblocking(true)?;
    Ok(Some(Connection {
        socket,
        deadline: Instant::now() + PATIENCE,
        stage: Stage::Reading(vec![]),
    }))
}

impl Connection {
    /// Does what can be done without blocking. False once the connection is finished with.
    fn advance(&mut self, answer: &impl Fn(&str) -> Response) -> bool {
        while Instant::now() < self.deadline {
            match self.step(answer) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
        false
    }

    fn step(&mut self, answer: &impl Fn(&str) -> Response) -> io::Result<bool> {
        let mut chunk = [0; 4096];
        match &mut self.stage {
            Stage::Reading(request) => {
                let len = self.socket.read(&mut chunk)?;
                request.extend(&chunk[..len]);
                if let Some(response) = respond(request, answer) {
                    self.stage = Stage::Writing(response, 0);
                }
                Ok(len > 0)
            }
            Stage::Writing(response, sent) => {
                *sent += self.socket.write(&response[*sent..])?;
                if *sent == response.len() {
                    self.socket.shutdown(Shutdown::Write)?;
                    self.stage = Stage::Draining(4 * MOST_REQUEST_BYTES);
                }
                Ok(true)
            }
            Stage::Draining(left) => {
                let len = self.socket.read(&mut chunk)?;
                *left = left.saturating_sub(len);
                Ok(len > 0 && *left > 0)
            }
        }
    }
}

/// `None` if more of the request is to come.
fn respond(bytes: &[u8], answer: impl Fn(&str) -> Response) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let response = match (request.parse(bytes), request.method) {
        (Err(_), _) => Response::text("400 Bad Request", "this port speaks plain HTTP/1"),
        (Ok(status), _) if status.is_partial() && bytes.len() < MOST_REQUEST_BYTES => return None,
        (Ok(status), _) if status.is_partial() => {
            Response::text("431 Request Header Fields Too Large", "the request is too long")
        }
        (_, Some("GET" | "HEAD")) => answer(request.path?.split('?').next()?),
        _ => Response::text("405 Method Not Allowed", "only GET and HEAD are served"),
    };
    Some(response.encode(request.method != Some("HEAD")))
}
