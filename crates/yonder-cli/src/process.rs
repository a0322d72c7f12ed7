//! Child processes that cannot outlive this one.

use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal,
};

use crate::interrupt;

/// A command that runs this program again.
pub fn this_program() -> Result<Command> {
    Ok(Command::new(env::current_exe().context("cannot find the yonder program's own file")?))
}

/// Waits for `poll` to give a value. Gives `None` after `patience`, and fails if interrupted.
pub fn wait_for<T>(
    patience: Duration,
    mut poll: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        interrupt::check()?;
        let value = poll()?;
        if value.is_some() || start.elapsed() > patience {
            return Ok(value);
        }
        nap(start);
    }
}

/// Sleeps briefly in a young wait, and longer in an old one so as not to disturb benchmarks.
fn nap(start: Instant) {
    thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
}

/// A child that is killed when dropped.
///
/// Start it from the main thread: the kernel signals it when the *thread* that started it ends.
pub struct Process(Child);

impl Process {
    /// Starts a child that the terminal's signals don't reach, so that we decide when it stops.
    pub fn background(command: &mut Command) -> Result<Self> {
        Self::spawn(command.process_group(0), Signal::KILL)
    }

    /// Starts a child that shares our terminal, and gets to clean up if we are killed.
    pub fn foreground(command: &mut Command) -> Result<Self> {
        Self::spawn(command, Signal::TERM)
    }

    fn spawn(command: &mut Command, when_orphaned: Signal) -> Result<Self> {
        let parent = getpid();
        let tie = move || {
            set_parent_process_death_signal(Some(when_orphaned))?;
            // The parent may have died before that call.
            if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
        };
        // SAFETY: `tie` makes two system calls and neither allocates nor locks.
        let child = unsafe { command.pre_exec(tie) }.spawn();
        Ok(Self(child.with_context(|| format!("cannot run {:?}", command.get_program()))?))
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.0.stdout.take()
    }

    /// How the child ended, if it has.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Until the child is reaped, its id cannot be another process's.
        if self.is_running() {
            let _ = kill_process(self.id(), signal);
        }
    }

    /// Asks `processes` to stop, all at once, and kills those that take longer than `grace`.
    pub fn stop_all(processes: impl IntoIterator<Item = Self>, grace: Duration) {
        let mut processes: Vec<_> = processes.into_iter().collect();
        for process in &mut processes {
            process.signal(Signal::TERM);
            process.signal(Signal::CONT);
        }
        let start = Instant::now();
        while processes.iter_mut().any(Self::is_running) && start.elapsed() < grace {
            nap(start);
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.status(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}
