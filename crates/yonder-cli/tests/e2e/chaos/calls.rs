//! The load of calls, short and long. Every worker serves a name, and calls them all.

use std::time::Duration;

use yonder::{ErrorKind, Message, Target};

use super::bytes;
use super::journal::{Event, Outcome, Work};
use super::worker::Life;
use super::world::WORKERS;
use crate::harness::{assert_same, echo};

fn name(worker: usize) -> String {
    format!("worker-{worker}")
}

/// Notes each call's ticket, and answers with the call's items and the worker's number.
pub fn serve(life: &Life) {
    let period = Duration::from_millis(250);
    while life.tick(period).is_some() {
        let start = || life.client.serve(&name(life.worker));
        let Ok(service) = life.attempt(Work::Serve, 0, start) else { continue };
        let service = service.with_timeout(period);
        while !life.is_over() {
            let request = match service.receive() {
                Ok(request) => request,
                Err(error) if error.kind() == ErrorKind::TimedOut => continue,
                Err(_) => break,
            };
            let ticket = u64::from_le_bytes(request.items().next().unwrap().try_into().unwrap());
            life.journal.note(&Event::Served { ticket });
            let number = [life.worker as u8];
            let _ = life.attempt(Work::Reply, 0, || request.reply(echo(&request).item(&number)));
        }
        life.journal.close(service);
    }
}

/// Targets are kept, so they must follow their services through restarts.
pub fn call(life: &Life) {
    let mut targets: [Option<Target>; WORKERS.len()] = Default::default();
    while life.tick(Duration::from_millis(150)).is_some() {
        let worker = fastrand::usize(..WORKERS.len());
        let connect = || life.attempt(Work::Connect, 0, || life.client.connect(&name(worker))).ok();
        targets[worker] = targets[worker].take().or_else(connect);
        let Some(target) = &targets[worker] else { continue };
        let ticket = fastrand::u64(..);
        let (head, body) = (ticket.to_le_bytes(), bytes::random());
        let call = || target.call(Message::new().item(&head).item(body));
        let result = life.attempt(Work::Call, worker, call);
        life.journal
            .note(&Event::Called { ticket, outcome: Outcome::of(result.as_ref().map(|_| 0)) });
        if let Ok(reply) = result {
            let expected = [&head, body, &[worker as u8]].concat();
            assert_same(&reply.items().collect::<Vec<_>>().concat(), &expected);
        }
    }
    targets.into_iter().for_each(|target| life.journal.close(target));
}
