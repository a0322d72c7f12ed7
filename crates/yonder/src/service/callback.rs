//! Notifications that reach a program while its own threads do other things.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use yonder_fabric::{Context, Result};

use super::{Request, Service, ServiceOptions};
use crate::{Address, Client};

/// A handler that runs for each request to its [address](Self::address). Dropping this ends it, and
/// waits for the handler to return.
pub struct Callback {
    service: Service,
    thread: Option<JoinHandle<()>>,
}

impl Client {
    /// Runs `handler` on a new thread of this program for each call or message, one at a time. Any
    /// client that is given the address can send those. A panic fails only its own request.
    pub fn callback(&self, mut handler: impl FnMut(Request) + Send + 'static) -> Result<Callback> {
        let service = self.serve_with(&ServiceOptions::new().allow_all())?;
        let for_thread = service.clone();
        let thread = thread::Builder::new().name("yonder-callback".into()).spawn(move || {
            while let Ok(request) = for_thread.receive() {
                let _ = catch_unwind(AssertUnwindSafe(|| handler(request)));
            }
        });
        Ok(Callback { service, thread: Some(thread.context("cannot start a thread")?) })
    }
}

impl Callback {
    /// What to pass to others, who then [connect to](Client::connect_to) it.
    pub fn address(&self) -> Address {
        self.service.address()
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        self.service.close();
        if let Some(thread) =
            self.thread.take().filter(|thread| thread.thread().id() != thread::current().id())
        {
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callback").finish_non_exhaustive()
    }
}
