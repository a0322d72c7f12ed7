//! The objects that Java holds, by numbers that never recur. A call has its own reference to its
//! object, so any thread may close one at any time.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use jni_sys::jobject;
use parking_lot::RwLock;

use crate::glue::{Argument, Fault, Result, Typed};
use crate::jvm::{Env, Handle, Local};

const SHARDS: usize = 64;

#[repr(align(128))]
struct Shard(RwLock<BTreeMap<i64, Arc<dyn Listed>>>);

static TABLE: [Shard; SHARDS] = [const { Shard(RwLock::new(BTreeMap::new())) }; SHARDS];
static LAST_ID: AtomicI64 = AtomicI64::new(0);

fn shard(id: i64) -> &'static RwLock<BTreeMap<i64, Arc<dyn Listed>>> {
    &TABLE[id as usize % SHARDS].0
}

/// What a handle can stand for.
pub trait Object: Send + Sync + Sized + 'static {
    const NAME: &str;

    fn with_timeout(&self, _: Duration) -> Option<Self> {
        None
    }

    /// Ends what would otherwise last until the calls under way have let go of it.
    fn close(&self) {}
}

/// Makes objects of types that have a `with_timeout`.
macro_rules! timed_objects {
    ($($type:ty = $name:literal),*) => {$(
        impl $crate::handles::Object for $type {
            const NAME: &str = $name;

            fn with_timeout(&self, timeout: std::time::Duration) -> Option<Self> {
                Some(Self::with_timeout(self, timeout))
            }
        }
    )*};
}
pub(crate) use timed_objects;

/// A client and all that was made through it. It says whether the client has been closed.
#[derive(Clone, Default)]
pub struct Family(Arc<AtomicBool>);

impl PartialEq for Family {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Family {
    pub fn issue<T: Object>(&self, object: T) -> Result<i64> {
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        shard(id).write().insert(id, Arc::new(Entry { object, family: self.clone() }));
        // A sweep that began before this point may have missed it.
        if self.0.load(SeqCst) {
            close(id);
            return Err(Fault::Closed("client"));
        }
        Ok(id)
    }

    /// Closes its handles, the newest first.
    pub fn close(&self) {
        self.0.store(true, SeqCst);
        let mut ids = vec![];
        for Shard(entries) in &TABLE {
            ids.extend(entries.read().iter().filter(|it| it.1.family() == self).map(|it| *it.0));
        }
        ids.sort_unstable();
        ids.into_iter().rev().for_each(close);
    }
}

struct Entry<T> {
    object: T,
    family: Family,
}

trait Listed: Any + Send + Sync {
    fn family(&self) -> &Family;
    fn close(&self);
}

impl<T: Object> Listed for Entry<T> {
    fn family(&self) -> &Family {
        &self.family
    }

    fn close(&self) {
        self.object.close();
    }
}

pub fn is_open(id: i64) -> bool {
    shard(id).read().contains_key(&id)
}

fn remove(id: i64) -> Option<Arc<dyn Listed>> {
    shard(id).write().remove(&id)
}

pub fn close(id: i64) {
    remove(id).inspect(|entry| entry.close());
}

/// An object in use, with the timeout of the Java handle that it came by.
pub struct Held<T> {
    pub id: i64,
    timed: Option<T>,
    entry: Arc<Entry<T>>,
}

impl<T: Object> Held<T> {
    #[inline]
    pub fn by_id(id: i64) -> Result<Self> {
        let entry = shard(id).read().get(&id).cloned();
        let entry = entry.and_then(|entry| (entry as Arc<dyn Any + Send + Sync>).downcast().ok());
        Ok(Self { id, timed: None, entry: entry.ok_or(Fault::Closed(T::NAME))? })
    }

    #[inline]
    pub fn of(env: &Env, handle: &Local<Handle>) -> Result<Self> {
        let (id, timeout) = env.handle(handle)?;
        let mut held = Self::by_id(id)?;
        if timeout >= 0 {
            // SAFETY: it is a number.
            let timeout = unsafe { Duration::from_java(env, timeout) }?;
            held.timed = held.entry.object.with_timeout(timeout);
        }
        Ok(held)
    }

    pub fn family(&self) -> &Family {
        &self.entry.family
    }

    pub fn check_open(&self) -> Result<()> {
        if is_open(self.id) { Ok(()) } else { Err(Fault::Closed(T::NAME)) }
    }

    pub fn kept(self) -> Kept<T> {
        Kept(Some(self))
    }

    /// Has the closing of the handle end this call's waits.
    pub fn awaited(&self, env: &Env) -> &T {
        env.awaited.set(self.id);
        self
    }
}

/// A future's hold on its object. Letting go of the last one may wait for a node, so that is not
/// left to the thread that completes every future.
pub struct Kept<T: Object>(Option<Held<T>>);

impl<T: Object> Drop for Kept<T> {
    fn drop(&mut self) {
        let Some(Held { timed, entry, .. }) = self.0.take() else { return };
        drop(timed);
        if let Some(last) = Arc::into_inner(entry) {
            // If there is no thread to be had, it is dropped here.
            let _ = std::thread::Builder::new().spawn(move || drop(last));
        }
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.timed.as_ref().unwrap_or(&self.entry.object)
    }
}

impl<T> Typed for Held<T> {
    type Raw = jobject;

    fn signature() -> String {
        "Lyonder/Handle;".into()
    }
}

impl<T: Object> Argument for Held<T> {
    #[inline]
    unsafe fn from_java(env: &Env, raw: jobject) -> Result<Self> {
        // SAFETY: it has the type of its signature.
        Self::of(env, &unsafe { Local::new(raw) })
    }
}

natives! {
    fn close(env, id: i64) -> () {
        env.is_patient.set(true);
        close(id);
        Ok(())
    }

    /// For a handle that has been collected. Futures that still use its object go on.
    fn forget(_, id: i64) -> () {
        remove(id);
        Ok(())
    }
}
