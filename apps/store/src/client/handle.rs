//! Carrying operations through failures, from one session to the next.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use yonder::{Client, Error, ErrorKind, Result, error};

use super::StoreOptions;
use super::session::{Found, Session};
use crate::change::{Change, Outcome, Progress};
use crate::moment::Moment;
use crate::record::Kind;
use crate::registry::Registry;
use crate::{MAX_KEY_LEN, MAX_VALUE_LEN};

/// The most operations, and bytes of values, that go together.
const MOST_AT_ONCE: (usize, usize) = (256, 4 << 20);
const RETRY_INTERVAL: Duration = Duration::from_millis(25);

pub struct Handle {
    /// Only to make each session's client from.
    base: Registry,
    options: StoreOptions,
    session: ArcSwapOption<Session>,
    /// Held while joining. It keeps the client of a try that came too early.
    joining: Mutex<Option<Registry>>,
    last_id: AtomicU64,
}

pub fn check(key: &[u8], value: &[u8]) -> Result<()> {
    match (key.len(), value.len()) {
        (0, _) => Err(error!(InvalidInput, "a key cannot be empty")),
        (len, _) if len > MAX_KEY_LEN => {
            Err(error!(TooLarge, "a key of {len} bytes is too long; the limit is {MAX_KEY_LEN}"))
        }
        (_, len) if len > MAX_VALUE_LEN => Err(error!(
            TooLarge,
            "a value of {len} bytes is too large; the limit is {MAX_VALUE_LEN}"
        )),
        _ => Ok(()),
    }
}

impl Handle {
    pub fn open(client: &Client, name: &str, options: &StoreOptions) -> Result<Self> {
        crate::manifest::check_name(name)?;
        let base = Registry::new(client.with_timeout(options.timeout), name);
        base.existing_manifest()?;
        let (options, session, joining) = (options.clone(), None.into(), Mutex::default());
        let handle = Self { base, options, session, joining, last_id: crate::random().into() };
        handle.persevere("open", |_| Ok(())).map(|()| handle)
    }

    pub fn name(&self) -> &str {
        &self.base.name
    }

    #[inline]
    pub fn get_into(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let quick = self.session.load().as_ref().and_then(|it| it.engine.get_quickly(key, value));
        if let Some(exists) = quick {
            return Ok(exists);
        }
        let mut exists = false;
        value.clear();
        self.get(&[key], &mut |_, found| {
            exists = found.is_some();
            value.extend_from_slice(found.unwrap_or_default());
        })?;
        Ok(exists)
    }

    /// Each key is found once.
    pub fn get(&self, keys: &[&[u8]], found: Found) -> Result<()> {
        keys.iter().try_for_each(|key| check(key, &[]))?;
        for (part, keys) in keys.chunks(MOST_AT_ONCE.0).enumerate() {
            let mut is_found = [false; MOST_AT_ONCE.0];
            self.persevere("read", |session| {
                session.engine.get(keys, &mut |index, value| {
                    if !std::mem::replace(&mut is_found[index], true) {
                        found(part * MOST_AT_ONCE.0 + index, value);
                    }
                })
            })?;
        }
        Ok(())
    }

    pub fn prepare<'a>(&self, kind: Kind, key: &'a [u8], value: &'a [u8]) -> Result<Change<'a>> {
        check(key, value)?;
        // An odd step passes every number once, and leaves no two ids alike in their low bits.
        let id = self.last_id.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed).max(1);
        Ok(Change::new(key, value, Progress { kind, id, attempt: None, outcome: None }))
    }

    /// Changes of one key happen in their order. After an error, those with an outcome have it for good.
    pub fn change(&self, mut changes: &mut [Change]) -> Result<()> {
        while !changes.is_empty() {
            let part = changes.split_off_mut(..together(changes)).expect("that many are there");
            self.persevere("change", |session| session.engine.change(part))?;
        }
        Ok(())
    }

    /// Whether a change had an effect, given how the call that it was part of has ended.
    pub fn verdict(&self, change: &Change, call: &Result<()>) -> Result<bool> {
        match (change.progress.outcome, call) {
            (Some(Outcome::Done), _) => Ok(true),
            (Some(Outcome::Needless), _) => Ok(false),
            (None, Err(cause)) => Err(cause.clone().uncertain(change.progress.attempt.is_some())),
            _ => Err(error!(
                Unreachable,
                "a server or node of store {:?} failed during the change",
                self.name()
            )
            .uncertain(true)),
        }
    }

    fn persevere(&self, verb: &str, mut work: impl FnMut(&Session) -> Result<()>) -> Result<()> {
        let (deadline, mut tries) = (Moment::after(self.options.timeout), 0);
        loop {
            let outcome = match &*self.session.load() {
                Some(session) => work(session).inspect_err(|cause| self.judge(session, cause)),
                None => match self.join() {
                    Ok(()) if tries == 0 || !deadline.has_passed() => continue,
                    joined => joined.and(Err(error!(TimedOut, "it was recovering"))),
                },
            };
            let Err(cause) = outcome else { return Ok(()) };
            tracing::debug!(%cause, "an operation of the store has to wait");
            if let Some(cause) = last_word(cause, deadline) {
                return Err(cause
                    .uncertain(false)
                    .context(format_args!("cannot {verb} store {:?}", self.name())));
            }
            tries += 1;
            yonder::sleep(RETRY_INTERVAL.min(Duration::from_micros(200 << tries.min(10))))?;
        }
    }

    fn judge(&self, session: &Arc<Session>, cause: &Error) {
        if !session.survives(cause) {
            self.session.compare_and_swap(session, None);
        }
    }

    fn join(&self) -> Result<()> {
        let deadline = Moment::after(self.options.timeout);
        let mut kept = loop {
            match self.joining.try_lock_for(RETRY_INTERVAL) {
                Some(kept) => break kept,
                None if deadline.has_passed() => {
                    return Err(error!(TimedOut, "it does not answer"));
                }
                None => yonder::check_interrupt()?,
            }
        };
        if self.session.load().is_none() {
            let registry = kept.take().map_or_else(|| self.base.anew(), Ok)?;
            let joined = Session::join(registry.clone(), &self.options);
            *kept =
                joined.as_ref().is_err_and(|it| it.kind() == ErrorKind::Busy).then_some(registry);
            self.session.store(Some(Arc::new(joined?)));
        }
        Ok(())
    }
}

/// The error to end a call with, unless waiting may help.
fn last_word(cause: Error, deadline: Moment) -> Option<Error> {
    use ErrorKind::*;
    match cause.kind() {
        OutOfMemory | OverQuota | LockedMemory | Incompatible | PermissionDenied | Unsupported
        | Interrupted | TooLarge => Some(cause),
        _ if !deadline.has_passed() => None,
        Busy | Stale | Fenced | NotFound => Some(Error::new(TimedOut, cause.message())),
        _ => Some(cause),
    }
}

/// How many of the first changes can be made together.
fn together<'a>(changes: &[Change<'a>]) -> usize {
    let (mut keys, mut bytes) = (HashSet::new(), 0);
    let fits = |change: &&Change<'a>| {
        bytes += change.value.len();
        // One that waited for a key while it had reserved another could wait for ever.
        bytes <= MOST_AT_ONCE.1 && keys.insert(change.key) && change.progress.kind != Kind::Create
    };
    match changes {
        [_] => 1,
        _ => changes.iter().take(MOST_AT_ONCE.0).take_while(fits).count().max(1),
    }
}
