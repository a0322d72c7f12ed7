//! Turns the signals that ask a program to stop into errors, so that clean-up runs.

use std::ffi::c_int;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::{io, mem, ptr};

use libc::{SIGHUP, SIGINT, SIGTERM};

static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

#[derive(Debug, thiserror::Error)]
#[error("interrupted by signal {0}")]
pub struct Interrupted(c_int);

impl Interrupted {
    /// Dies of the signal after all, which tells a calling shell to stop too.
    pub fn resume(&self) -> ExitCode {
        let _ = signal_hook::low_level::emulate_default_handler(self.0);
        exit_code(self.0)
    }
}

/// The status that a shell reports for a death by `signal`.
pub fn exit_code(signal: c_int) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}

/// SIGINT, SIGTERM and, unless running under `nohup`, SIGHUP.
pub fn signals() -> impl Iterator<Item = c_int> {
    [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP))
}

/// From now on these signals only make [`check`] fail, so nothing may block for long.
pub fn catch() -> io::Result<()> {
    for signal in signals() {
        signal_hook::flag::register_usize(signal, CAUGHT.clone(), signal as usize)?;
    }
    Ok(())
}

pub fn check() -> Result<(), Interrupted> {
    match CAUGHT.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Interrupted(signal as c_int)),
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and given no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
