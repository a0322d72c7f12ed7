//! A queue and its staging as verbs and channels use them, with no system call, so that Miri can run it.

use std::collections::VecDeque;
use std::sync::Arc;

use yonder_fuzz::{Fuzz, script, steps};

use super::{Fault, Job, Op, Queue, Staging, Work};
use crate::fixtures::{FRESH, Fenced, operation};
use crate::memory::{Key, raw};

const PIECE: usize = 96;

/// The steps post work, send a piece, end the oldest piece in one of three ways, and give work up.
/// Memory that has been given up is freed at once.
#[test]
fn staged_work() {
    let step = |(choice, kind, len): (u8, u8, u8)| (choice, vec![kind, len]);
    let (send, done) = ((1, 0, 0), (2, 0, 0));
    let seeds = [
        script([(0, 0, 200), send, send, done, send, done, done, (0, 2, 0), send, done].map(step)),
        script([(0, 1, 8), (0, 0, 100), send, send, (5, 1, 0), (4, 0, 3), done].map(step)),
        script(
            [(0, 2, 0), (0, 0, 8), (0, 1, 99), send, send, (5, 0, 0), done, done, send, (3, 0, 0)]
                .map(step),
        ),
    ];
    Fuzz::from(seeds).run(|input| {
        let (area, remote, mut queue) = (Fenced::new(256), Fenced::new(256), Queue::default());
        // SAFETY: the memory has that size, and outlives the staging.
        let mut staging = unsafe {
            remote.base().write_bytes(1, 256);
            Staging::new(area.base(), 256)
        };
        let (mut calls, mut sent) = (vec![], VecDeque::new());
        for (choice, bytes) in steps(input) {
            let [kind, len] = [0, 1].map(|index| bytes.get(index).copied().unwrap_or(0));
            match choice % 6 {
                0 => {
                    let (op, len) = operation(kind.into(), len.into());
                    let (job, memory) = (Arc::<Job>::default(), Fenced::new(len));
                    // SAFETY: the memory has that size.
                    unsafe {
                        memory.base().write_bytes(if op == Op::Write { 2 } else { FRESH }, len)
                    };
                    let work = Work {
                        op,
                        key: Key::default(),
                        offset: 0,
                        local: memory.local(),
                        follows: false,
                    };
                    job.expect(queue.push(&work, PIECE, &job));
                    calls.push((op, job, Some(memory)));
                }
                1 => sent.extend(send_piece(&mut queue, &mut staging, &area, &remote)),
                2..=4 if sent.is_empty() => {}
                2 => staging.complete(&mut queue, sent.pop_front(), Ok(())),
                3 => staging.complete(&mut queue, sent.pop_front(), Err(Fault::Stale)),
                4 => staging.interrupt(&mut queue, sent.pop_front(), len.into()),
                _ => {
                    let Some((_, job, memory)) = calls.get_mut(usize::from(kind)) else { continue };
                    queue.detach(job);
                    *memory = None;
                }
            }
        }
        queue.fail_all();
        for (op, job, memory) in &calls {
            assert!(job.is_done());
            let read = memory.as_ref().filter(|_| *op == Op::Read && job.fault().is_none());
            assert!(
                read.is_none_or(|memory| !memory.to_vec().contains(&FRESH)),
                "a read lacks bytes"
            );
        }
        !calls.is_empty()
    });
}

/// Stages the next piece and plays the far end. Returns its place in staging.
fn send_piece(
    queue: &mut Queue,
    staging: &mut Staging,
    area: &Fenced,
    remote: &Fenced,
) -> Option<usize> {
    let work = queue.next_unsent()?;
    // SAFETY: unsent work has its memory, no work reaches past the remote bytes, and staging is aligned.
    let start = unsafe {
        let start = staging.stage(&work)?;
        let (there, here) = (remote.base().add(work.offset as usize), area.base().add(start));
        let former = raw::execute(work.op, there, here, work.local.len);
        work.op.is_atomic().then(|| here.cast::<u64>().write(former));
        start
    };
    queue.mark_sent();
    Some(start)
}
