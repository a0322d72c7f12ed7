//! What the machine under the tests has to offer.

use std::io::Write;
use std::{env, fs, io};

use rustix::process::{self as sys, DumpableBehavior, Signal};

/// The user and group that tests become in order to lose root's privileges.
pub const NOBODY: u32 = 65534;

/// Turns an actor that runs as root into the user and group `id`, for good.
pub fn become_user(id: u32) {
    // SAFETY: these take plain numbers, and libc applies them to every thread.
    assert!(unsafe { libc::setgid(id) == 0 && libc::setuid(id) == 0 }, "this test needs root");
    // A change of user resets both.
    sys::set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    sys::set_dumpable_behavior(DumpableBehavior::Dumpable).unwrap();
}

/// Whether this is the emulated guest of scripts/with-rdma: slow, and ours to reconfigure.
pub fn in_guest() -> bool {
    env::var_os("YONDER_TEST_GUEST").is_some()
}

/// A count or size for a real machine, or a smaller one for the guest.
pub fn scaled<T>(host: T, guest: T) -> T {
    if in_guest() { guest } else { host }
}

/// The first verbs device, by name.
pub fn verbs_device() -> Option<String> {
    let devices = fs::read_dir("/sys/class/infiniband").ok()?;
    devices.flatten().filter_map(|device| device.file_name().into_string().ok()).min()
}

/// Tells the user something even if the test passes, which `eprintln!` would not.
pub fn notice(text: &str) {
    let _ = io::stderr().write_all(format!("NOTE: {text}\n").as_bytes());
}

/// Announces that the calling test is about to return early. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(env::var_os("CI").is_none(), "a test cannot run here: {reason}");
    notice(&format!("SKIPPED a test: {reason}"));
}

/// As a container's default profile does, for this thread and those that it starts.
pub fn forbid_userfaultfd() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_userfaultfd as u32, 3, 0),
        // Such a container has no /dev/userfaultfd either, so its one request is refused too.
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_ioctl as u32, 0, 3),
        step(BPF_LD | BPF_W | BPF_ABS, 24, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 0xaa00, 0, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    rustix::thread::set_no_new_privs(true).unwrap();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program is valid for the call.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) };
    assert_eq!(result, 0);
}
