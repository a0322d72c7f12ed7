//! Clients, and the identities of clients and services.

use std::time::Duration;

use jni_sys::jobject;
use yonder::ErrorKind::InvalidInput;
use yonder::{Address, AttachOptions, Client, ClientId, Node, NodeOptions};

use crate::fields::{Fields, fields, text};
use crate::glue::{Result, Settings, fault, number};
use crate::handles::{Family, Held, timed_objects};
use crate::jvm::Env;
use crate::tasks::spawn;

timed_objects!(Client = "client");

typed!(ClientId: jobject = "[B", Address: jobject = "[B");
arguments! {
    // SAFETY: it has the type of its signature.
    ClientId = |env, raw| identity(unsafe { Vec::from_java(env, raw) }?).map(Self::from_bytes);
    // SAFETY: the same.
    Address = |env, raw| identity(unsafe { Vec::from_java(env, raw) }?).map(Self::from_bytes);
}

fn identity(bytes: Vec<u8>) -> Result<[u8; 16]> {
    bytes.try_into().map_err(|_| fault(InvalidInput, "an identity has 16 bytes"))
}

fn issue(client: Client) -> Result<Fields> {
    let about = fields![client.id(), client.tenant(), client.node_name()];
    Ok(fields![Family::default().issue(client)?, about])
}

natives! {
    fn attach(_, settings: Settings) -> Fields {
        let mut options = AttachOptions::default();
        for [name, value] in settings.0 {
            match &*name {
                "dir" => options.dir = Some(value.into()),
                "via" => options.via = Some(value),
                "wait" => options.wait = Duration::from_nanos(number(&value)?),
                _ => return Err(Settings::unknown(&name)),
            }
        }
        issue(Client::attach(&options)?)
    }

    fn embed(_, settings: Settings) -> Fields {
        let mut options = NodeOptions::guest();
        for [name, value] in settings.0 {
            match &*name {
                "dir" => options.dir = value.into(),
                "name" => options.name = value,
                "listen" => options.listen = value,
                "advertise" => options.advertise = Some(value),
                "join" => options.join.push(value),
                "keyFile" => options.key_file = Some(value.into()),
                "transport" => options.transport = value.parse()?,
                "encryption" => options.encryption = value.parse()?,
                "memory" => options.memory = Some(number(&value)?),
                "data" => options.data = Some(value.into()),
                _ => return Err(Settings::unknown(&name)),
            }
        }
        issue(Node::start(options)?.client())
    }

    fn reconnect(_, client: Held<Client>) -> Fields {
        issue(client.reconnect()?)
    }

    fn closeClient(env, id: i64) -> () {
        env.is_patient.set(true);
        if let Ok(client) = Held::<Client>::by_id(id) {
            client.family().close();
        }
        Ok(())
    }

    fn settle(_, client: Held<Client>) -> () {
        Ok(client.settle()?)
    }

    fn drain(_, client: Held<Client>, node: String) -> () {
        Ok(client.drain(&node)?)
    }

    fn fence(_, client: Held<Client>, other: ClientId) -> () {
        Ok(client.fence(other)?)
    }

    fn watch(_, client: Held<Client>, other: ClientId) -> i64 {
        let death = client.watch(other)?;
        spawn(client.family(), async { Ok(death.await.map(|()| fields![])?) })
    }

    /// An address is written as an id is.
    fn formatIdentity(_, identity: ClientId) -> Fields {
        Ok(fields![text(identity)])
    }

    fn parseClientId(_, word: String) -> Fields {
        Ok(fields![word.parse::<ClientId>()?])
    }

    fn parseAddress(_, word: String) -> Fields {
        Ok(fields![word.parse::<Address>()?])
    }
}
