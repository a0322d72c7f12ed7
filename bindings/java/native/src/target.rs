//! Targets, and the messages that they and replies carry.

use std::sync::Arc;

use yonder::{Address, Client, Delivery, Message, Reply, Target};

use crate::fields::{Fields, fields, list, text};
use crate::glue::{Handles, Objects, Result};
use crate::handles::{Family, Held, timed_objects};
use crate::jvm::{Env, Local, Object};
use crate::memory::{Memory, Span};
use crate::tasks::spawn_on;

timed_objects!(Target = "target");

/// The items of a `yonder.Message`.
pub struct Items {
    memories: Vec<Memory>,
    form: i64,
}

impl Items {
    /// The last of `words` is the form, and the others are spans.
    pub fn new(env: &Env, objects: &Objects, words: &[i64]) -> Result<Self> {
        let memories = Memory::all(env, (objects, words), Memory::filled)?;
        Ok(Self { form: words[memories.len()], memories })
    }

    pub fn message(&self, family: &Family) -> Message<'_> {
        let empty = match self.form {
            0 => Message::new(),
            1 => Message::short(),
            _ => Message::long(),
        };
        self.memories.iter().fold(empty, |message, memory| match memory.pooled(family) {
            Some((buffer, range)) => message.buffer_range(&buffer, range),
            None => message.item(memory.bytes()),
        })
    }
}

pub async fn deliver(delivery: Delivery) -> Result<Fields> {
    Ok(delivery.await.map(|()| fields![])?)
}

/// A message whose loans end if its future is cancelled, since a receiver could keep them for ever.
struct Sending(Delivery);

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.take_back();
    }
}

fn lens(reply: &Reply) -> Fields {
    fields![list(reply.items(), <[u8]>::len)]
}

fn whole(reply: Reply) -> Fields {
    lens(&reply).ending(Arc::new(reply))
}

fn issue(family: &Family, target: Target) -> Result<Fields> {
    let about = fields![target.name(), target.address()];
    Ok(fields![family.issue(target)?, about])
}

natives! {
    fn connect(_, client: Held<Client>, name: String) -> Fields {
        issue(client.family(), client.connect(&name)?)
    }

    fn connectTo(_, client: Held<Client>, address: Address) -> Fields {
        issue(client.family(), client.connect_to(address)?)
    }

    fn members(_, target: Held<Target>) -> Fields {
        let members = target.members()?.into_iter().map(|member| issue(target.family(), member));
        Ok(fields![members.collect::<Result<Vec<_>>>()?])
    }

    fn link(_, target: Held<Target>) -> Fields {
        Ok(fields![target.link().map(text)])
    }

    fn isEncrypted(_, target: Held<Target>) -> bool {
        Ok(target.is_encrypted())
    }

    fn call(env, target: Held<Target>, objects: Objects, words: Vec<i64>) -> Fields {
        Ok(whole(target.call(Items::new(env, &objects, &words)?.message(target.family()))?))
    }

    fn startCall(env, target: Held<Target>, objects: Objects, words: Vec<i64>) -> i64 {
        let call = target.call_async(Items::new(env, &objects, &words)?.message(target.family()));
        spawn_on(vec![target], async { Ok(whole(call.await?)) })
    }

    fn startCallInto(env, target: Held<Target>, objects: Objects, words: Vec<i64>, into: Local<Object>, span: Span) -> i64 {
        let into = Memory::blank(env, &into, span)?.whole(target.family())?;
        let call = target.call_into(Items::new(env, &objects, &words)?.message(target.family()), into);
        spawn_on(vec![target], async { Ok(lens(&call.await?)) })
    }

    fn send(env, target: Held<Target>, objects: Objects, words: Vec<i64>) -> () {
        Ok(target.send(Items::new(env, &objects, &words)?.message(target.family()))?)
    }

    fn startSend(env, target: Held<Target>, objects: Objects, words: Vec<i64>) -> i64 {
        let items = Items::new(env, &objects, &words)?;
        let mut sending = Sending(target.send_async(items.message(target.family())));
        spawn_on(vec![target], async move {
            let whole = &mut sending;
            Ok((&mut whole.0).await.map(|()| fields![])?)
        })
    }

    fn flush(_, target: Held<Target>) -> () {
        Ok(target.flush()?)
    }

    fn callAll(env, target: Held<Target>, objects: Objects, words: Vec<i64>) -> Fields {
        let all = target.call_all(Items::new(env, &objects, &words)?.message(target.family()))?;
        Ok(fields![list(all, |(address, reply)| fields![address, reply.map(whole)])])
    }

    fn sendAll(env, target: Held<Target>, objects: Objects, words: Vec<i64>) -> Fields {
        let all = target.send_all(Items::new(env, &objects, &words)?.message(target.family()))?;
        Ok(fields![list(all, |(address, sent)| fields![address, sent.map(|()| fields![])])])
    }

    fn multicast(env, targets: Handles, objects: Objects, words: Vec<i64>) -> Fields {
        let targets = env.each(&targets, |_, target| Held::<Target>::of(env, target))?;
        // Only its own client can lend a buffer.
        let sole = targets.first().map(Held::family);
        let sole = sole.filter(|&first| targets.iter().all(|target| target.family() == first));
        let items = Items::new(env, &objects, &words)?;
        let message = items.message(sole.unwrap_or(&Family::default()));
        let replies = yonder::multicast(targets.iter().map(|target| &**target), message);
        Ok(fields![list(replies, |reply| reply.map(whole))])
    }
}
