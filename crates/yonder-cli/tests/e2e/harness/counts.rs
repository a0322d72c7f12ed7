//! Counting the allocations and system calls of a piece of work.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};

/// The allocations that `work` makes on this thread.
pub fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// Runs `work` twice on a thread of its own, and returns the numbers of its system calls the second time.
pub fn system_calls(mut work: impl FnMut() + Send) -> Vec<libc::c_long> {
    // Passing the descriptor in any other way would take a system call, which nobody answers yet.
    let listener = AtomicI64::new(0);
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            work();
            listener.store(report_system_calls(), SeqCst);
            work();
            // Marks the end, since a thread makes more as it exits.
            let _ = rustix::process::getppid();
        });
        while listener.load(SeqCst) == 0 && !worker.is_finished() {
            thread::yield_now();
        }
        let fd = listener.load(SeqCst);
        assert!(fd > 0, "the work failed, or seccomp is not available");
        // SAFETY: the kernel has just made the descriptor, and nothing else owns it.
        let listener = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        let calls: Vec<_> = std::iter::from_fn(|| allow_next(&listener)).collect();
        calls.into_iter().take_while(|&call| call != libc::SYS_getppid).collect()
    })
}

/// Has each system call of this thread wait for an answer on the descriptor that it returns.
fn report_system_calls() -> i64 {
    rustix::thread::set_no_new_privs(true).unwrap();
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let mut only = libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_USER_NOTIF };
    let program = libc::sock_fprog { len: 1, filter: &mut only };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: the program is valid for the call, and delays system calls without changing them.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) }
}

/// Lets the next system call go on, and returns its number; or nothing once the thread has ended.
fn allow_next(listener: &OwnedFd) -> Option<libc::c_long> {
    let mut waiting = [PollFd::new(listener, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut waiting, None)).unwrap();
    waiting[0].revents().contains(PollFlags::IN).then(|| {
        // SAFETY: zeros are valid for the notice, and each request gets the structure that it takes.
        unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice);
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let answer = libc::seccomp_notif_resp { id: notice.id, val: 0, error: 0, flags };
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer);
            notice.data.nr.into()
        }
    })
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// Counts by thread, so that other tests and a node's own threads don't disturb the count.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and counting does not allocate. The default
// `realloc` calls `alloc`, so it is counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    // The default would touch every page, even of memory that is never used.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as for `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `memory` came from `System`, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}
