//! Futures that Java polls: once on the thread that starts one, and then whenever it has been woken.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::{Condvar, Mutex};

use crate::fields::{Fields, list};
use crate::glue::{Fault, Result};
use crate::handles::{Family, Held, Object};

type Work = Pin<Box<dyn Future<Output = Result<Fields>> + Send>>;

struct Task {
    work: Mutex<Work>,
    bell: Arc<Bell>,
}

impl Object for Task {
    const NAME: &str = "client";

    /// Java then finds it closed, and fails its future.
    fn close(&self) {
        self.bell.wake_by_ref();
    }
}

/// Has the task's id.
#[derive(Default)]
struct Bell(AtomicI64);

static WOKEN: Mutex<VecDeque<i64>> = Mutex::new(VecDeque::new());
static RUNG: Condvar = Condvar::new();

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        WOKEN.lock().push_back(self.0.load(SeqCst));
        RUNG.notify_one();
    }
}

/// A task that keeps the objects that it works on until its work has been dropped.
pub fn spawn_on<T: Object>(
    objects: Vec<Held<T>>,
    work: impl Future<Output = Result<Fields>> + Send + 'static,
) -> Result<i64> {
    let family = objects[0].family().clone();
    // A tuple's parts are dropped in their order.
    let mut both = (Box::pin(work), list(objects, Held::kept));
    spawn(&family, async move {
        let both = &mut both;
        both.0.as_mut().await
    })
}

pub fn spawn(
    family: &Family,
    work: impl Future<Output = Result<Fields>> + Send + 'static,
) -> Result<i64> {
    let bell = Arc::<Bell>::default();
    let id = family.issue(Task { work: Mutex::new(Box::pin(work)), bell: bell.clone() })?;
    bell.0.store(id, SeqCst);
    Ok(id)
}

natives! {
    /// Java forgets a task once it has ended.
    fn poll(_, id: i64) -> Option<Fields> {
        let task = Held::<Task>::by_id(id).map_err(|_| Fault::CutShort(Task::NAME))?;
        let (mut work, waker) = (task.work.lock(), Waker::from(task.bell.clone()));
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => outcome.map(Some),
            Poll::Pending => Ok(None),
        }
    }

    fn awaitWoken(_) -> i64 {
        let mut woken = WOKEN.lock();
        loop {
            match woken.pop_front() {
                Some(id) => return Ok(id),
                None => RUNG.wait(&mut woken),
            }
        }
    }
}
