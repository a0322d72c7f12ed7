//! Threads that stop between two steps of the log's protocols, until their process lets them go on.

use std::cell::RefCell;
use std::sync::{Condvar, Mutex, Once, mpsc};
use std::thread::{self, JoinHandle};

use crate::harness::steps;

/// Holds the threads that have stopped at it.
pub struct Gate(Mutex<bool>, Condvar);

impl Gate {
    pub fn new() -> &'static Self {
        Box::leak(Box::new(Self(Mutex::new(false), Condvar::new())))
    }

    pub fn open(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_all();
    }
}

type Plan = (Box<dyn FnMut(&str) -> bool>, &'static Gate, mpsc::Sender<String>);

thread_local!(static PLAN: RefCell<Option<Plan>> = const { RefCell::new(None) });

pub struct Stopping<T> {
    news: mpsc::Receiver<String>,
    thread: JoinHandle<T>,
}

impl<T: Send + 'static> Stopping<T> {
    /// Starts `work`, which stops after the first step for which `is_last` is true. Only an actor
    /// may, since this sets its process's subscriber.
    pub fn start(
        gate: &'static Gate,
        is_last: impl FnMut(&str) -> bool + Send + 'static,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Self {
        static SUBSCRIBED: Once = Once::new();
        SUBSCRIBED.call_once(|| {
            tracing::subscriber::set_global_default(steps::subscriber(on_step)).unwrap()
        });
        let (sender, news) = mpsc::channel();
        let thread = thread::spawn(move || {
            PLAN.set(Some((Box::new(is_last), gate, sender)));
            let outcome = work();
            PLAN.take();
            outcome
        });
        Self { news, thread }
    }

    /// The step at which it has stopped, or "done".
    pub fn step(&self) -> String {
        self.news.recv().unwrap_or("done".into())
    }

    pub fn join(self) -> T {
        self.thread.join().unwrap()
    }
}

fn on_step(name: &str) {
    let plan = PLAN.with_borrow_mut(|plan| plan.take_if(|plan| plan.0(name)));
    if let Some((_, gate, news)) = plan {
        news.send(name.into()).unwrap();
        drop(gate.1.wait_while(gate.0.lock().unwrap(), |is_open| !*is_open));
    }
}

pub fn after(mut steps: usize) -> impl FnMut(&str) -> bool {
    move |_| {
        steps -= 1;
        steps == 0
    }
}

pub fn at(step: &str) -> impl FnMut(&str) -> bool + use<> {
    let step = step.to_owned();
    move |name| name == step
}
