//! A node's blocking threads, as futures that the world's queue wakes.

use std::cell::{RefCell, RefMut};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use yonder_fabric::{Result, error};

use super::network::Answer;
use super::node::Node;
use super::world::{Event, Pid, World};

type Body = Pin<Box<dyn Future<Output = ()>>>;
type Start = Box<dyn FnOnce(Thread) -> Body>;

/// Ends one wait of one thread.
#[derive(Clone, Copy)]
pub struct Ticket {
    thread: usize,
    wait: u64,
}

#[derive(Default)]
pub struct Threads(Vec<State>);

struct State {
    pid: Pid,
    start: Option<Start>,
    waits: u64,
    outcome: Option<Result<Answer>>,
    has_ended: bool,
}

/// What a thread's code holds. The world must not stay borrowed across a wait.
pub struct Thread {
    world: Rc<RefCell<World>>,
    number: usize,
    pub pid: Pid,
}

pub struct Runner {
    pub world: Rc<RefCell<World>>,
    bodies: Vec<Option<Body>>,
}

impl World {
    pub fn spawn(&mut self, pid: Pid, body: impl AsyncFnOnce(&Thread) + 'static) {
        let start: Start = Box::new(|thread| Box::pin(async move { body(&thread).await }));
        let ticket = Ticket { thread: self.threads.0.len(), wait: 0 };
        let state = State { pid, start: Some(start), waits: 0, outcome: None, has_ended: false };
        self.threads.0.push(state);
        self.wake(ticket);
    }

    /// Does nothing if that wait is over.
    pub fn resolve(&mut self, ticket: Ticket, outcome: Result<Answer>) {
        let state = &mut self.threads.0[ticket.thread];
        if state.waits == ticket.wait {
            state.outcome = Some(outcome);
            self.wake(ticket);
        }
    }

    pub fn wake(&mut self, ticket: Ticket) {
        let when = self.now + self.up_to(Duration::from_micros(200));
        self.schedule(when, Some(self.threads.0[ticket.thread].pid), Event::Wake(ticket));
    }

    pub fn threads_of(&self, pid: Pid) -> usize {
        self.threads.0.iter().filter(|state| state.pid == pid && !state.has_ended).count()
    }
}

impl Thread {
    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    pub fn node(&self) -> RefMut<'_, Node> {
        RefMut::map(self.world(), |world| &mut world.nodes[self.pid])
    }

    pub fn with<T>(&self, step: impl FnOnce(&mut World) -> T) -> T {
        step(&mut self.world())
    }

    pub fn now(&self) -> Duration {
        self.world().now
    }

    /// A deadline, or an earlier one if `patience` ends first.
    pub fn within(&self, deadline: Duration, patience: Duration) -> Duration {
        deadline.min(self.now() + patience)
    }

    pub async fn sleep(&self, time: Duration) {
        self.park(self.now() + time, |_, _| {}).await;
    }

    pub async fn sleep_up_to(&self, most: Duration) {
        self.sleep(self.with(|world| world.up_to(most))).await;
    }

    /// Waits until the ticket that `start` is given is resolved.
    pub async fn wait(
        &self,
        deadline: Duration,
        start: impl FnOnce(&mut World, Ticket),
    ) -> Result<Answer> {
        let late = || Err(error!(TimedOut, "no answer").uncertain(true));
        self.park(deadline, start).await.unwrap_or_else(late)
    }

    /// Waits until the ticket that `start` is given is woken.
    pub async fn park(
        &self,
        deadline: Duration,
        start: impl FnOnce(&mut World, Ticket),
    ) -> Option<Result<Answer>> {
        self.with(|world| {
            let ticket = Ticket { thread: self.number, wait: world.threads.0[self.number].waits };
            world.schedule(deadline, Some(self.pid), Event::Wake(ticket));
            start(world, ticket);
        });
        futures_lite::future::yield_now().await;
        self.world().threads.0[self.number].outcome.take()
    }
}

impl Runner {
    pub fn new(world: World) -> Self {
        Self { world: Rc::new(RefCell::new(world)), bodies: vec![] }
    }

    pub fn run_for(&mut self, time: Duration) {
        let shared = self.world.clone();
        let end = shared.borrow().now + time;
        loop {
            let Some((pid, event)) = shared.borrow_mut().next(end) else { return };
            match event {
                Event::Run(job) => job(&mut shared.borrow_mut()),
                Event::Deliver(socket, lane) => shared.borrow_mut().deliver(socket, lane),
                Event::Wake(ticket) => self.resume(ticket),
            }
            pid.inspect(|&pid| shared.borrow_mut().carry_out(pid));
        }
    }

    fn resume(&mut self, Ticket { thread: number, wait }: Ticket) {
        let mut world = self.world.borrow_mut();
        self.bodies.resize_with(world.threads.0.len(), || None);
        let state = &mut world.threads.0[number];
        if state.waits != wait {
            return;
        }
        state.waits += 1;
        if let Some(start) = state.start.take() {
            let thread = Thread { world: self.world.clone(), number, pid: state.pid };
            self.bodies[number] = Some(start(thread));
        }
        drop(world);
        let context = &mut Context::from_waker(Waker::noop());
        if self.bodies[number].take_if(|body| body.as_mut().poll(context).is_ready()).is_some() {
            self.world.borrow_mut().threads.0[number].has_ended = true;
        }
    }
}
