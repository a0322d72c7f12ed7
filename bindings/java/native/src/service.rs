//! Services, and the requests and offers that they receive.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use yonder::{Client, Service, ServiceOptions};

use crate::fields::{Fields, fields, list};
use crate::glue::{Fault, Objects, Result, Settings, number};
use crate::handles::{self, Family, Held, Object};
use crate::memory::{Memory, Span};
use crate::target::{Items, deliver};
use crate::tasks::{spawn, spawn_on};

/// With a limit on its time, a receive leaves pulls to another thread, where no interrupt fails them.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

impl Object for Service {
    const NAME: &str = "service";

    fn with_timeout(&self, timeout: Duration) -> Option<Self> {
        Some(Self::with_timeout(self, timeout.min(CENTURY)))
    }

    fn close(&self) {
        Self::close(self);
    }
}

struct Request(yonder::Request);

impl AsRef<[u8]> for Request {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Object for Arc<Request> {
    const NAME: &str = "request";
}

/// Empty once it has been pulled.
pub type Offer = Mutex<Option<yonder::Offer>>;

impl Object for Offer {
    const NAME: &str = "offer";
}

impl Held<Offer> {
    pub fn take(&self) -> Result<yonder::Offer> {
        handles::close(self.id);
        self.lock().take().ok_or(Fault::Closed(Offer::NAME))
    }
}

/// Only a call gets a handle, since a message leaves nothing to do.
fn issue(family: &Family, request: yonder::Request) -> Result<Fields> {
    let (is_call, lens) = (request.is_call(), list(request.lens(), |len| len));
    let about = fields![request.sender(), request.tenant(), request.return_buffer_len(), lens];
    let request = Arc::new(Request(request));
    let id = if is_call { family.issue(request.clone())? } else { 0 };
    Ok(fields![id, about].ending(request).owning(id))
}

fn options(settings: Settings) -> Result<ServiceOptions> {
    settings.0.into_iter().try_fold(ServiceOptions::new(), |options, [name, value]| {
        Ok(match &*name {
            // Either comes first.
            "name" => ServiceOptions::named(&value),
            "group" => ServiceOptions::group(&value),
            "allow" => options.allow([value]),
            "allowAll" => options.allow_all(),
            "maxLength" => options.max_len(number(&value)?),
            _ => return Err(Settings::unknown(&name)),
        })
    })
}

/// Pulls with no copy if all the windows lie in one buffer of the pool.
fn pull(offer: yonder::Offer, windows: &mut [Memory], family: &Family) -> Result<yonder::Request> {
    let pooled = windows.iter().map(|window| window.pooled(family)).collect::<Option<Vec<_>>>();
    let (buffers, ranges): (Vec<_>, Vec<_>) = pooled.into_iter().flatten().unzip();
    match buffers.first().filter(|first| buffers.iter().all(|other| Arc::ptr_eq(first, other))) {
        // SAFETY: the program leaves its windows alone during the call, and only they are written.
        Some(buffer) => Ok(offer.pull_into_ranges(unsafe { buffer.alias() }, &ranges)?.0),
        None => Ok(offer.pull_into(&mut list(windows, Memory::bytes_mut))?),
    }
}

natives! {
    fn serve(_, client: Held<Client>, settings: Settings) -> Fields {
        let service = client.serve_with(&options(settings)?)?.with_timeout(CENTURY);
        let about = fields![service.name(), service.address()];
        Ok(fields![client.family().issue(service)?, about])
    }

    fn receive(env, service: Held<Service>) -> Fields {
        issue(service.family(), service.awaited(env).receive()?)
    }

    fn tryReceive(_, service: Held<Service>) -> Option<Fields> {
        service.try_receive()?.map(|request| issue(service.family(), request)).transpose()
    }

    fn startReceive(_, service: Held<Service>) -> i64 {
        let (receiving, family, id) = (service.receive_async(), service.family().clone(), service.id);
        spawn_on(vec![service], async move {
            match receiving.await {
                Err(_) if !handles::is_open(id) => Err(Fault::Closed(Service::NAME)),
                request => issue(&family, request?),
            }
        })
    }

    fn receiveOffer(env, service: Held<Service>) -> Fields {
        let offer = service.awaited(env).receive_offer()?;
        let about = fields![offer.sender(), offer.tenant(), list(offer.lens(), |len| len)];
        Ok(fields![service.family().issue(Mutex::new(Some(offer)))?, about])
    }

    fn interrupt(_, service: Held<Service>) -> () {
        service.interrupt();
        Ok(())
    }

    fn peek(_, offer: Held<Offer>, index: u64) -> Option<Fields> {
        let offer = offer.lock();
        let item = offer.as_ref().ok_or(Fault::Closed(Offer::NAME))?.peek(index as usize);
        Ok(item.map(|item| fields![item]))
    }

    fn pull(_, offer: Held<Offer>) -> Fields {
        issue(offer.family(), offer.take()?.pull()?)
    }

    fn pullInto(env, offer: Held<Offer>, objects: Objects, spans: Vec<i64>) -> Fields {
        let mut windows = Memory::all(env, (&objects, &spans), Memory::blank)?;
        let request = pull(offer.take()?, &mut windows, offer.family())?;
        let mut lens = request.lens();
        env.each(&objects, |index, object| {
            windows[index].give_back(env, object, Span(spans[index]), lens.next().unwrap_or(0));
            Ok(())
        })?;
        drop(lens);
        issue(offer.family(), request)
    }

    fn reply(env, request: Held<Arc<Request>>, objects: Objects, words: Vec<i64>) -> () {
        Ok(request.0.reply(Items::new(env, &objects, &words)?.message(request.family()))?)
    }

    fn startReply(env, request: Held<Arc<Request>>, objects: Objects, words: Vec<i64>) -> i64 {
        let items = Items::new(env, &objects, &words)?;
        spawn(request.family(), deliver(request.0.reply_async(items.message(request.family()))))
    }

    fn refuse(_, request: Held<Arc<Request>>, reason: String) -> () {
        Ok(request.0.refuse(&reason)?)
    }
}
