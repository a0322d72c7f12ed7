//! An actor that makes the calls that it is told to, and says how each went.

use std::fmt::Display;
use std::sync::Barrier;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use yonder::{Client, Result};
use yonder_segment::{
    Arena, ArenaOptions, ByteString, Departure, HashMap, Inbox, InboxOptions, Migratable, Paging,
    Segment, TransferError, Vector,
};

use crate::harness::*;

pub struct Puppet(pub Actor);

impl Puppet {
    /// Attached to `via` if the rig's client is attached, and otherwise a guest.
    pub fn at(rig: &Rig, via: &str) -> Self {
        Self(rig.spawn_apart(via, obey))
    }

    pub fn order(&mut self, order: impl Display) {
        self.0.say(order);
    }

    #[track_caller]
    pub fn answer(&mut self) -> Result<u64> {
        serde_json::from_str(&self.0.hear::<String>()).unwrap()
    }

    #[track_caller]
    pub fn tries(&mut self, order: impl Display) -> Result<u64> {
        self.order(order);
        self.answer()
    }

    #[track_caller]
    pub fn does(&mut self, order: impl Display) -> u64 {
        self.tries(order).unwrap()
    }

    /// Asserts that an order ends it with `SIGSEGV`, and returns its standard error.
    #[track_caller]
    pub fn faults(mut self, order: impl Display) -> String {
        self.order(order);
        let end = self.0.process().finish();
        assert_eq!(end.code, Some(FAULTED), "{}", end.stderr);
        end.stderr
    }
}

const FAULTED: i32 = 139;
type Map = HashMap<u64, ByteString>;

fn value_of(key: u64) -> Vec<u8> {
    (!key).to_le_bytes().repeat(key as usize % 30 + 1)
}

#[derive(Default)]
struct Hands {
    options: ArenaOptions,
    map: Option<Migratable<Map>>,
    raw: Option<Segment>,
    /// Of the last segment, even if that has gone.
    base: usize,
    inbox: Option<Inbox>,
    left: Option<Departure<Migratable<Map>>>,
    left_raw: Option<Departure>,
}

pub fn obey(parent: &mut Parent) {
    extern "C" fn exit(_: i32) {
        // SAFETY: it may be called in a signal handler.
        unsafe { libc::_exit(FAULTED) }
    }
    // SAFETY: the handler only exits.
    unsafe { libc::signal(libc::SIGSEGV, exit as *const () as usize) };
    let (mut client, mut hands) = (parent.connect(), Hands::default());
    loop {
        let order: String = parent.hear();
        let words: Vec<_> = order.split(' ').collect();
        let outcome = match words[..] {
            ["timeout", millis] => {
                client = client.with_timeout(Duration::from_millis(number(millis)));
                Ok(0)
            }
            ["reconnect"] => client.reconnect().map(|new| client = new).map(|()| 0),
            ["id", half] => Ok(word(&client.id().to_bytes(), 8 * number(half) as usize)),
            _ => hands.run(&client, &words),
        };
        parent.say(serde_json::to_string(&outcome).unwrap());
    }
}

fn number(text: &str) -> u64 {
    text.parse().unwrap()
}

impl Hands {
    fn segment(&self) -> &Segment {
        self.map.as_ref().map(Migratable::segment).or(self.raw.as_ref()).expect("it has no segment")
    }

    fn run(&mut self, client: &Client, words: &[&str]) -> Result<u64> {
        let size = |text| number(text) as usize;
        let arena = || Arena::open_with(client, &self.options);
        match *words {
            ["arena", base, len] => {
                self.options = ArenaOptions::new().base(size(base)).size(size(len))
            }
            ["create", name, len] => self.map = Some(arena()?.create(name, size(len))?),
            ["allocate", name, len] => self.raw = Some(arena()?.allocate(name, size(len))?),
            ["inbox", name, paging, ref senders @ ..] => {
                let paging = [Paging::Demand, Paging::Prefetch, Paging::Copy]
                    .into_iter()
                    .find(|it| format!("{it:?}") == paging);
                let options =
                    InboxOptions::new().paging(paging.unwrap()).allow(senders.iter().copied());
                let inbox = self.inbox.insert(arena()?.inbox_with(name, &options)?);
                return Ok((inbox.paging() == Paging::Copy).into());
            }
            ["receive"] => self.map = Some(self.inbox.as_ref().unwrap().receive_as()?),
            ["receive-raw"] => self.raw = Some(self.inbox.as_ref().unwrap().receive()?),
            ["receive-vector"] => drop(self.inbox.as_ref().unwrap().receive_as::<Vector<u64>>()?),
            ["shut"] => self.inbox = None,
            ["drop"] => (self.map, self.raw) = (None, None),
            ["rebind"] => self.map.as_mut().unwrap().rebind(&arena()?)?,
            ["transfer"] => self.transfer()?,
            ["leave"] => self
                .left
                .iter()
                .try_for_each(Departure::wait)
                .and(self.left_raw.iter().try_for_each(Departure::wait))?,
            ["forget"] => (self.left, self.left_raw) = (None, None),
            ["take-back"] => self.map = Some(self.left.as_ref().unwrap().take_back()?),
            ["put", from, to] => {
                let mut map = self.map.as_mut().unwrap().edit();
                (number(from)..number(to))
                    .try_for_each(|key| map.insert(&key, &value_of(key)).map(drop))?;
            }
            ["clear"] => self.map.as_mut().unwrap().edit().retain(|_, _| false),
            _ => return self.look(client, words),
        }
        if self.map.is_some() || self.raw.is_some() {
            self.base = self.segment().base().expose_provenance();
        }
        Ok(self.base as u64)
    }

    fn transfer(&mut self) -> Result<()> {
        let Some(map) = self.map.take() else {
            self.left_raw = Some(self.raw.take().unwrap().transfer()?);
            return Ok(());
        };
        let Err(failure) = map.transfer().map(|left| self.left = Some(left)) else { return Ok(()) };
        let error = failure.error().clone();
        assert_eq!(
            error.may_have_happened(),
            matches!(failure, TransferError::InDoubt(..)),
            "{error}"
        );
        match failure {
            TransferError::Kept(map, _) => self.map = Some(*map),
            TransferError::InDoubt(left, _) => self.left = Some(left),
            _ => unreachable!(),
        }
        Err(error)
    }

    fn look(&self, client: &Client, words: &[&str]) -> Result<u64> {
        let at = |offset| {
            std::ptr::with_exposed_provenance_mut::<u64>(self.base + number(offset) as usize)
        };
        let progress = || self.segment().progress().unwrap();
        match *words {
            ["allow", tenant] => self.segment().allow(tenant),
            ["connect", inbox] => self.segment().connect(inbox)?,
            ["start", inbox] => self.segment().start_connecting(inbox)?,
            ["disconnect"] => self.segment().disconnect(),
            ["pull", from, to] => {
                self.segment().pull(number(from) as usize..number(to) as usize)?
            }
            ["finish"] => self.segment().finish_migration()?,
            ["epoch"] => return Ok(self.segment().epoch()),
            ["pulled"] => return Ok(progress().pulled),
            ["faults"] => return Ok(progress().faults),
            ["is-complete"] => return Ok(progress().complete.into()),
            ["has-failed"] => return Ok(progress().failure.is_some().into()),
            ["used"] => return Ok(self.segment().heap()?.used() as u64),
            ["check", threads] => return Ok(check(self.map.as_ref().unwrap(), number(threads))),
            // SAFETY: the test knows whether the word is there, and expects a fault if not.
            ["peek", offset] => return Ok(unsafe { at(offset).read_volatile() }),
            // SAFETY: as above.
            ["poke", offset, value] => unsafe { at(offset).write_volatile(number(value)) },
            ["store", region] => {
                let (region, mut map) = (client.open(region)?, self.map.as_ref().unwrap().iter());
                map.try_for_each(|(key, value)| region.write(key * 8, &value[..8]))?;
            }
            ["forbid-userfaultfd"] => forbid_userfaultfd(),
            ["become-nobody"] => become_user(NOBODY),
            ["limit-addresses", bytes] => {
                setrlimit(Resource::As, Rlimit { current: Some(number(bytes)), maximum: None })
                    .unwrap();
            }
            ["break-sockets"] => return Ok(break_sockets()),
            ["own-address"] => return Ok(&raw const *self as u64),
            ["fork-and-peek", offset] => return Ok(peek_in_child(at(offset))),
            _ => panic!("no such order: {words:?}"),
        }
        Ok(0)
    }
}

/// Has `threads` check every entry at once, and returns how many there are.
fn check(map: &Map, threads: u64) -> u64 {
    let start = Barrier::new(threads as usize);
    let check = |thread: u64| {
        start.wait();
        let len = map.len() as u64;
        (0..len)
            .map(|key| (key + thread / 2 * 997) % len)
            .for_each(|key| assert_same(&map[&key], &value_of(key)));
        assert_eq!(map.iter().count(), map.len());
    };
    std::thread::scope(|scope| {
        (0..threads).for_each(|thread| _ = scope.spawn(move || check(thread)))
    });
    map.len() as u64
}

/// Whether the child faulted.
fn peek_in_child(word: *mut u64) -> u64 {
    let mut status = 0;
    // SAFETY: the child only reads and exits.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((word.read_volatile() & 1) as i32),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    (libc::WEXITSTATUS(status) == FAULTED).into()
}

/// Shuts every TCP connection of this process, and returns how many.
fn break_sockets() -> u64 {
    let shut = |&fd: &i32| {
        // SAFETY: the descriptor is only asked about and shut, and one that has closed gives an error.
        let fd = unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) };
        let peer = rustix::net::getpeername(fd).ok().flatten();
        peer.is_some_and(|peer| peer.address_family() == rustix::net::AddressFamily::INET)
            && rustix::net::shutdown(fd, rustix::net::Shutdown::Both).is_ok()
    };
    (3..256).filter(shut).count() as u64
}
