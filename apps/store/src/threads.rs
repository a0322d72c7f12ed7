//! Starting threads.

use yonder::{Result, error};

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(format!("store-{name}"));
    thread.spawn(work).map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
}

/// Runs work that mostly waits for all `items` at once, on a bounded number of threads.
pub fn at_once<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    const MOST_THREADS: usize = 16;
    let run = |group: &[I]| group.iter().map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let mut groups = items.chunks(items.len().div_ceil(MOST_THREADS).max(1));
        let own = groups.next().unwrap_or_default();
        let start = |group| std::thread::Builder::new().spawn_scoped(scope, move || run(group));
        let threads: Vec<_> = groups.map(|group| (group, start(group))).collect();
        let mut all = run(own);
        for (group, thread) in threads {
            all.extend(thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| run(group)));
        }
        all
    })
}
