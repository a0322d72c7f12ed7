//! Records, leases and watches.

use std::time::Duration;

use parking_lot::Mutex;
use yonder::ErrorKind::Busy;
use yonder::{Client, Lease, Record, RecordOptions, Watch};

use crate::fields::{Fields, fields, list};
use crate::glue::{Result, Settings, fault, number};
use crate::handles::{Held, Object};

impl Object for Lease {
    const NAME: &str = "lease";
}

impl Object for Mutex<Watch> {
    const NAME: &str = "watch";
}

fn record(record: Record) -> Fields {
    fields![record.name, &record.value[..], record.version]
}

fn options(settings: Settings) -> Result<RecordOptions> {
    settings.0.into_iter().try_fold(RecordOptions::new(), |options, [name, value]| {
        Ok(match &*name {
            "ifAbsent" => options.if_absent(),
            "ifVersion" => options.if_version(number::<i64>(&value)? as u64),
            "lease" => options.lease(&*Held::by_id(number(&value)?)?),
            _ => return Err(Settings::unknown(&name)),
        })
    })
}

natives! {
    fn getRecord(_, client: Held<Client>, name: String) -> Option<Fields> {
        Ok(client.records().get(&name)?.map(record))
    }

    fn putRecord(_, client: Held<Client>, name: String, value: Vec<u8>, terms: Settings) -> u64 {
        Ok(client.records().put_with(&name, &value, &options(terms)?)?)
    }

    fn deleteRecord(_, client: Held<Client>, name: String, terms: Settings) -> bool {
        Ok(client.records().delete_with(&name, &options(terms)?)?)
    }

    fn listRecords(_, client: Held<Client>, prefix: String) -> Fields {
        Ok(fields![list(client.records().list(&prefix)?, record)])
    }

    fn watchRecords(_, client: Held<Client>, prefix: String) -> i64 {
        client.family().issue(Mutex::new(client.records().watch(&prefix)?))
    }

    fn awaitChange(env, watch: Held<Mutex<Watch>>, timeout: Duration) -> Option<Fields> {
        let watch = watch.awaited(env).try_lock();
        let mut watch = watch.ok_or_else(|| fault(Busy, "another thread waits on this watch"))?;
        match watch.wait(timeout)? {
            Some(change) => Ok(Some(fields![change.name, change.record.map(record)])),
            // An interruption looks like the timeout, but makes a sleep fail.
            None => Ok(yonder::sleep(Duration::ZERO).map(|()| None)?),
        }
    }

    fn lease(_, client: Held<Client>, duration: Duration) -> i64 {
        client.family().issue(client.records().lease(duration)?)
    }

    fn leaseRemaining(_, lease: Held<Lease>) -> u64 {
        Ok(lease.remaining().as_nanos() as u64)
    }

    fn leaseHasEnded(_, lease: Held<Lease>) -> bool {
        Ok(lease.has_ended())
    }

    fn revokeLease(_, lease: Held<Lease>) -> () {
        Ok(lease.revoke()?)
    }
}
