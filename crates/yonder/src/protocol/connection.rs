//! A control connection, on which either side asks and answers. Any thread writes; the progress
//! thread reads.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use yonder_fabric::engine::{Engine, Interest, Source, Ticket, Turn};
use yonder_fabric::net::{Stream, is_wrong_key};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, Result, error};

use super::versions::Version;
use super::{Message, Notice, Reply, Request, framing};

const MOST_UNSENT_FDS: usize = 256;

/// What the handler is told: on the progress thread, or at the end on the one that drops the connection.
pub enum Incoming {
    Ask {
        number: u64,
        request: Request,
        fds: Vec<OwnedFd>,
    },
    Notice(Notice),
    /// The last call, whichever side closed.
    Closed(Error),
}

pub type Answer = Result<(Reply, Vec<OwnedFd>)>;
type Callback = Box<dyn FnOnce(Answer) + Send>;
type Handler = Box<dyn Fn(u64, Incoming) + Send + Sync>;

pub struct Connection {
    id: u64,
    frame_limit: usize,
    state: Mutex<State>,
    handler: Handler,
    ticket: Ticket,
}

struct State {
    /// The stream, or why it has ended.
    stream: Result<Stream>,
    version: Option<Version>,
    /// What was sent before the version was agreed, and so before it could be encoded.
    early: Vec<(Message, Vec<OwnedFd>)>,
    asks: HashMap<u64, Callback>,
    last_ask: u64,
    reported_closed: bool,
}

impl Connection {
    /// `handler` gets the connection's id with each event, and must not block.
    pub fn start(
        engine: &Engine,
        mut stream: Stream,
        frame_limit: usize,
        handler: impl Fn(u64, Incoming) + Send + Sync + 'static,
    ) -> Arc<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        stream.write(&framing::preface());
        let state = State {
            stream: Ok(stream),
            version: None,
            early: vec![],
            asks: HashMap::new(),
            last_ask: 0,
            reported_closed: false,
        };
        let (id, handler) = (LAST_ID.fetch_add(1, Relaxed) + 1, Box::new(handler));
        engine.add(|ticket| Self { id, frame_limit, state: Mutex::new(state), handler, ticket })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().stream.is_ok()
    }

    /// Asks, and waits for the answer.
    pub fn ask<T: TryFrom<Reply, Error = Error>>(
        &self,
        request: impl Into<Request>,
        deadline: Deadline,
    ) -> Result<T> {
        self.exchange(request.into(), vec![], deadline)?.0.try_into()
    }

    /// The same, with descriptors going either way.
    pub fn exchange(&self, request: Request, fds: Vec<OwnedFd>, deadline: Deadline) -> Answer {
        self.exchange_or(request, fds, deadline, None)
    }

    /// The same. An answer that comes too late is given to `late`, on the progress thread.
    pub fn exchange_or(
        &self,
        request: Request,
        fds: Vec<OwnedFd>,
        deadline: Deadline,
        late: Option<Callback>,
    ) -> Answer {
        let (sender, receiver) = mpsc::sync_channel(1);
        let number = self.ask_then(request, fds, move |answer| drop(sender.send(answer)));
        if let Some(answer) = deadline.wait_for(|time| match receiver.recv_timeout(time) {
            Err(mpsc::RecvTimeoutError::Timeout) => None,
            answer => Some(answer.unwrap_or_else(|_| Err(closed()))),
        }) {
            return answer;
        }
        let mut state = self.state.lock();
        if state.asks.remove(&number).is_none() {
            drop(state);
            // The answer is being delivered at this moment.
            return receiver.recv().unwrap_or_else(|_| Err(closed()));
        }
        state.asks.extend(late.map(|late| (number, late)));
        Err(error!(TimedOut, "no answer came before the deadline").uncertain(true))
    }

    /// Asks, and has `then` called once with the answer. It must not block.
    pub fn ask_then(
        &self,
        request: Request,
        fds: Vec<OwnedFd>,
        then: impl FnOnce(Answer) + Send + 'static,
    ) -> u64 {
        let mut state = self.state.lock();
        state.last_ask += 1;
        let number = state.last_ask;
        if let Err(cause) = &state.stream {
            let cause = cause.clone();
            drop(state);
            then(Err(cause));
            return number;
        }
        state.asks.insert(number, Box::new(then));
        self.send(&mut state, Message::Ask(number, request), fds);
        number
    }

    pub fn answer(&self, number: u64, answer: Result<impl Into<Reply>>) {
        self.answer_with(number, answer.map(|reply| (reply.into(), vec![])));
    }

    pub fn answer_with(&self, number: u64, answer: Answer) {
        let (reply, fds) =
            answer.map_or_else(|error| (Err(error), vec![]), |(reply, fds)| (Ok(reply), fds));
        self.send(&mut self.state.lock(), Message::Answer(number, reply), fds);
    }

    pub fn tell(&self, notice: Notice) {
        self.send(&mut self.state.lock(), Message::Notice(notice), vec![]);
    }

    /// Ends the control protocol, after a last answer if one is given, and hands over the stream.
    pub fn take_stream(&self, last: Option<(u64, Reply)>) -> Result<Stream> {
        let mut state = self.state.lock();
        if let Some((number, reply)) = last {
            self.send(&mut state, Message::Answer(number, Ok(reply)), vec![]);
        }
        self.ticket.kick();
        std::mem::replace(&mut state.stream, Err(closed()))
    }

    pub fn close(&self) {
        self.fail(&mut self.state.lock(), closed());
    }

    fn send(&self, state: &mut State, message: Message, fds: Vec<OwnedFd>) {
        let Ok(stream) = &mut state.stream else { return };
        let Some(version) = state.version else { return state.early.push((message, fds)) };
        let bytes = framing::frame(&message, fds.len(), version);
        // Room for many of the largest messages; more means that the other side has stopped reading.
        if stream.unsent() > (4 * self.frame_limit).max(16 << 20)
            || stream.unsent_fds() > MOST_UNSENT_FDS
        {
            return self.fail(state, error!(Unreachable, "the other side has stopped reading"));
        }
        stream.write_fds(fds);
        stream.write(&bytes);
        match stream.flush() {
            Ok(_) if stream.unsent() == 0 => {}
            // A write's error is met again by the next turn, after what the other side last said.
            _ => self.ticket.kick(),
        }
    }

    fn fail(&self, state: &mut State, cause: Error) {
        if state.stream.is_ok() {
            state.stream = Err(cause);
            self.ticket.kick();
        }
    }

    /// Takes the next message, or else arms the connection.
    fn receive(&self, state: &mut State) -> Result<Option<(Message, Vec<OwnedFd>)>> {
        loop {
            let stream = state.stream.as_mut().map_err(|cause| cause.clone())?;
            if let Some(version) = state.version {
                let frame = framing::parse_frame(stream.input(), self.frame_limit, version)?;
                if let Some(frame) = frame {
                    stream.consume(frame.len);
                    let fds = stream.take_fds(frame.fds);
                    let fds =
                        fds.ok_or_else(|| error!(Io, "descriptors were lost; raise `ulimit -n`"))?;
                    return Ok(Some((frame.message, fds)));
                }
            } else if let Some(version) = take_preface(stream)? {
                state.version = Some(version);
                for (message, fds) in std::mem::take(&mut state.early) {
                    self.send(state, message, fds);
                }
                continue;
            }
            if !stream.fill().map_err(broken)? {
                stream.flush().map_err(broken)?;
                let interest = if stream.unsent() > 0 { Interest::Both } else { Interest::Read };
                return self.ticket.arm(&*stream, interest).map(|()| None).map_err(broken);
            }
        }
    }

    fn report_closed(&self, cause: Error) {
        let mut state = self.state.lock();
        state.stream = Err(cause.clone());
        state.early.clear();
        let asks = std::mem::take(&mut state.asks);
        let reported = std::mem::replace(&mut state.reported_closed, true);
        drop(state);
        if !reported {
            (self.handler)(self.id, Incoming::Closed(cause.clone()));
        }
        let uncertain = cause.kind() == crate::ErrorKind::Unreachable;
        asks.into_values().for_each(|then| then(Err(cause.clone().uncertain(uncertain))));
    }
}

impl Source for Connection {
    fn drive(&self) -> Turn {
        const MESSAGES_A_TURN: usize = 32;
        for _ in 0..MESSAGES_A_TURN {
            let received = self.receive(&mut self.state.lock());
            match received {
                Ok(Some((Message::Ask(number, request), fds))) => {
                    (self.handler)(self.id, Incoming::Ask { number, request, fds });
                }
                Ok(Some((Message::Notice(notice), _))) => {
                    (self.handler)(self.id, Incoming::Notice(notice))
                }
                Ok(Some((Message::Answer(number, reply), fds))) => {
                    let then = self.state.lock().asks.remove(&number);
                    if let Some(then) = then {
                        then(reply.map(|reply| (reply, fds)));
                    }
                }
                Ok(None) => return Turn::Done,
                Err(cause) => {
                    self.report_closed(cause);
                    return Turn::Done;
                }
            }
        }
        Turn::Busy
    }

    fn rest(&self) -> bool {
        false
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.report_closed(closed());
    }
}

fn take_preface(stream: &mut Stream) -> Result<Option<Version>> {
    // The other side needs this one's preface in order to say why it was refused.
    let preface = framing::parse_preface(stream.input()).inspect_err(|_| drop(stream.flush()))?;
    Ok(preface.map(|(len, version)| {
        stream.consume(len);
        version
    }))
}

fn closed() -> Error {
    error!(Unreachable, "the connection was closed")
}

fn broken(cause: io::Error) -> Error {
    match is_wrong_key(&cause) {
        true => error!(
            WrongKey,
            "it holds another cluster key; give every node the same key file, and SIGHUP if that has changed"
        ),
        false => error!(Unreachable, "{cause}"),
    }
}
