//! Learning of another client's end, and bringing it about.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use yonder_fabric::fork::lock;
use yonder_fabric::wait::{Deadline, wake};
use yonder_fabric::{Context as _, Error, Result, error};

use crate::client::{Claim, Plug};
use crate::protocol::Errand;
use crate::{Client, ClientId};

/// The end of a client: a future with no deadline, which can also be asked or [waited for](Self::wait).
///
/// It fails if the watching client ends first.
pub struct Death {
    client: ClientId,
    news: Arc<News>,
    claim: Option<Claim>,
    timeout: Duration,
}

#[derive(Default)]
struct News {
    state: Mutex<(Option<Result<()>>, Option<Waker>)>,
    came: Condvar,
}

impl Client {
    /// Watches for the end of a client: it is dropped, killed or fenced, or its node goes down. Its
    /// last operations may still be on their way, until it has been [fenced](Self::fence).
    pub fn watch(&self, client: ClientId) -> Result<Death> {
        let (news, claim) = (Arc::<News>::default(), Claim::new(&self.core));
        let plugged = self.core.switchboard.plug(claim.token, news.clone(), false);
        let watching = plugged.and_then(|()| {
            self.core.run::<()>(Errand::Watch(claim.token, client), self.deadline())
        });
        watching
            .map_err(|cause| cause.uncertain(false))
            .context(format_args!("cannot watch client {client}"))?;
        Ok(Death { client, news, claim: Some(claim), timeout: self.timeout })
    }

    /// Ends a client of this tenant, whether it is dead, paused or running, and returns once none of
    /// its reads, writes and atomics can take effect. Its later calls fail with
    /// [`Fenced`](crate::ErrorKind::Fenced).
    ///
    /// A client whose node is paused is fenced once that node is expelled. One that is paused in the
    /// middle of copying mapped memory cannot be, until it runs again or dies.
    pub fn fence(&self, client: ClientId) -> Result<()> {
        self.core
            .run(Errand::Fence(client), self.deadline())
            .context(format_args!("cannot fence client {client}"))
    }
}

impl Death {
    /// The client that is watched.
    pub fn client(&self) -> ClientId {
        self.client
    }

    /// Whether it is known to have ended.
    pub fn has_happened(&self) -> bool {
        matches!(lock(&self.news.state).0, Some(Ok(())))
    }

    /// Blocks until it has ended, up to the timeout of the client that watches.
    pub fn wait(&self) -> Result<()> {
        self.wait_within(self.timeout)
    }

    /// The same with another limit on the time.
    pub fn wait_within(&self, timeout: Duration) -> Result<()> {
        let News { state, came } = &*self.news;
        let news = Deadline::after(timeout).wait_for(|time| {
            let waited = came.wait_timeout_while(lock(state), time, |state| state.0.is_none());
            waited.unwrap_or_else(PoisonError::into_inner).0.0.clone()
        });
        news.unwrap_or_else(|| {
            Err(error!(TimedOut, "client {} has not ended within {timeout:?}", self.client))
        })
    }

    /// Whether it or the watching client has ended.
    pub(super) fn has_news(&self) -> bool {
        lock(&self.news.state).0.is_some()
    }

    /// Has `waker` woken once there is news, which may be at once.
    pub(super) fn on_news(&self, waker: Waker) {
        if self.look(&waker).is_ready() {
            wake(waker);
        }
    }

    fn look(&self, waker: &Waker) -> Poll<Result<()>> {
        let mut state = lock(&self.news.state);
        state.1 = state.0.is_none().then(|| waker.clone());
        state.0.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

impl News {
    fn tell(&self, outcome: Result<()>) {
        let mut state = lock(&self.state);
        state.0.get_or_insert(outcome);
        let waker = state.1.take();
        drop(state);
        self.came.notify_all();
        waker.into_iter().for_each(wake);
    }
}

impl Plug for News {
    fn watched_ended(&self) {
        self.tell(Ok(()));
    }

    fn client_ended(&self, cause: &Error) {
        self.tell(Err(cause.clone()));
    }
}

impl Future for Death {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.look(context.waker())
    }
}

impl Drop for Death {
    fn drop(&mut self) {
        self.claim.take().map(|claim| claim.release(Deadline::after(self.timeout)));
    }
}

impl fmt::Debug for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Death")
            .field("client", &self.client)
            .field("has_happened", &self.has_happened())
            .finish()
    }
}
