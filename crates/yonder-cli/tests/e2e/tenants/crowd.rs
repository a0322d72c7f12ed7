//! Work that goes on in the background while a test acts.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, ScopedJoinHandle};

use yonder::RegionOptions;

use super::Site;
use crate::harness::*;

/// One round of work, given the round's number.
pub type Chore<'a> = Box<dyn FnMut(u64) + Send + 'a>;

pub struct Crowd<'a> {
    threads: Vec<(ScopedJoinHandle<'a, ()>, &'a AtomicU64)>,
    stop: &'a AtomicBool,
}

impl Crowd<'_> {
    /// Waits until every chore has run a whole round that began after this call.
    #[track_caller]
    pub fn advance(&self) {
        let marks: Vec<_> = self.threads.iter().map(|(_, rounds)| rounds.load(SeqCst)).collect();
        for ((thread, rounds), mark) in self.threads.iter().zip(marks) {
            let look = || {
                assert!(!thread.is_finished(), "a chore failed");
                rounds.load(SeqCst)
            };
            until("another round of a chore", look, |&now| now >= mark + 2);
        }
    }
}

impl Drop for Crowd<'_> {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

/// Repeats each chore on a thread of its own, from before `work` starts until after it has ended.
#[track_caller]
pub fn beside<'a>(chores: impl IntoIterator<Item = Chore<'a>>, work: impl FnOnce(&Crowd)) {
    let (chores, counts): (Vec<_>, Vec<_>) =
        chores.into_iter().map(|chore| (chore, AtomicU64::new(0))).unzip();
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        let threads = chores.into_iter().zip(&counts).map(|(mut chore, rounds)| {
            let repeat = move || {
                while !stop.load(SeqCst) {
                    chore(rounds.load(SeqCst));
                    rounds.fetch_add(1, SeqCst);
                    // Rounds on mapped memory never block, and would starve the daemons.
                    thread::yield_now();
                }
            };
            (scope.spawn(repeat), rounds)
        });
        let crowd = Crowd { threads: threads.collect(), stop };
        crowd.advance();
        work(&crowd);
        crowd.advance();
    });
}

/// Carol, who uses memory and a service on `n2` from `n1`, and fails at any error or wrong byte.
pub fn bystander(site: &Site) -> Chore<'static> {
    const LEN: usize = 5000;
    let [client, server] = ["n1", "n2"].map(|via| site.client("carol", via));
    let region = client.create_with(8 + LEN as u64, &RegionOptions::new().on(["n2"])).unwrap();
    let echo = server.callback(|request| request.reply(request.bytes()).unwrap()).unwrap();
    let target = client.connect_to(echo.address()).unwrap();
    let mut expected = vec![0; 8 + LEN];
    Box::new(move |round| {
        let _serving = &echo;
        assert_same(&contents(&region), &expected);
        let bytes = noise(round, LEN);
        region.write(8, &bytes).unwrap();
        assert_eq!(region.fetch_add(0, 1).unwrap(), round);
        assert_same(&target.call(&bytes).unwrap(), &bytes);
        expected = [&(round + 1).to_le_bytes(), &bytes[..]].concat();
    })
}
