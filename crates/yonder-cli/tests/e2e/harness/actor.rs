//! Clients in processes of their own, made by running this test program again.

use std::fmt::{Debug, Display};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::{env, mem};

use yonder::Client;

use super::{Door, PATIENCE, Process, Scratch};

/// What an actor does. A closure that captures nothing will do.
pub type Script = fn(&mut Parent);

/// Holds the script's distance from [`anchor`], which is the same in every run of one program.
const SCRIPT: &str = "YONDER_ACTOR_SCRIPT";

/// A conversation, one value a line.
pub struct Line(BufReader<UnixStream>);

impl Line {
    fn new(socket: UnixStream) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    #[track_caller]
    pub fn say(&mut self, value: impl Display) {
        self.0.get_mut().write_all(format!("{value}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn hear<T: FromStr<Err: Debug>>(&mut self) -> T {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("the other process said nothing");
        line.strip_suffix('\n').expect("the other process ended").parse().unwrap()
    }

    /// Waits until the other side says `words`.
    #[track_caller]
    pub fn expect(&mut self, words: &str) {
        assert_eq!(self.hear::<String>(), words);
    }
}

/// The test's end of an actor. Dropping it kills the actor with SIGKILL.
pub struct Actor {
    // First, so that the actor dies before it can panic over a closed line.
    process: Process,
    line: Line,
}

impl Actor {
    pub fn spawn(scratch: &Scratch, door: &Door, script: Script) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let distance = (script as usize).wrapping_sub(anchor());
        let mut command = scratch.program(&env::current_exe().unwrap());
        command.args(["--exact", "harness::actor::entry", "--nocapture"]);
        command.env(SCRIPT, distance.to_string()).stdin(OwnedFd::from(theirs));
        let mut actor = Self { process: Process::spawn(&mut command), line: Line::new(ours) };
        actor.say(door.to_json());
        actor
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Asserts that the script runs to its end.
    #[track_caller]
    pub fn finish(mut self) {
        self.expect("finished");
        self.process.finish().ok();
    }
}

/// The actor's end: a line to the test, and the way into its cluster.
pub struct Parent {
    door: Door,
    line: Line,
}

impl Parent {
    pub fn connect(&self) -> Client {
        self.door.open().1
    }
}

macro_rules! talks {
    ($($end:ty),+) => {$(
        impl Deref for $end {
            type Target = Line;

            fn deref(&self) -> &Line {
                &self.line
            }
        }

        impl DerefMut for $end {
            fn deref_mut(&mut self) -> &mut Line {
                &mut self.line
            }
        }
    )+};
}
talks!(Actor, Parent);

fn anchor() -> usize {
    static ANCHOR: u8 = 0;
    &raw const ANCHOR as usize
}

fn perform(distance: usize) {
    let address = anchor().wrapping_add(distance) as *const ();
    // SAFETY: `Actor::spawn` measured the distance to a `Script` in this same program, whose
    // parts move together when it is loaded.
    let script = unsafe { mem::transmute::<*const (), Script>(address) };
    let mut line = Line::new(io::stdin().as_fd().try_clone_to_owned().unwrap().into());
    let door = Door::from_json(&line.hear()).unwrap();
    let mut parent = Parent { door, line };
    script(&mut parent);
    parent.say("finished");
}

/// An actor's main function. Run as an ordinary test, it checks that actors work.
#[test]
fn entry() {
    if let Ok(distance) = env::var(SCRIPT) {
        return perform(distance.parse().unwrap());
    }
    let scratch = Scratch::new();
    let mut actor = Actor::spawn(&scratch, &Door::attached(&scratch.dir(), "n1"), |parent| {
        let number: u32 = parent.hear();
        parent.say(number + 1);
    });
    actor.say(41);
    assert_eq!(actor.hear::<u32>(), 42);
    actor.finish();
}
