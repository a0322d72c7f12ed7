//! Workers that a master starts on its own host.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::{env, io, thread};

use rustix::io::Errno;
use rustix::process::{self as sys, Pid, Signal};
use yonder::{ClientId, Error, ErrorKind, Result};

const GROUP: &str = "YONDER_WORKER_GROUP";
const MASTER: &str = "YONDER_WORKER_MASTER";

/// The group that this process is to [serve](crate::Worker::serve), if a master started it as a
/// worker.
pub fn assigned_group() -> Option<String> {
    env::var(GROUP).ok().filter(|group| !group.is_empty())
}

/// The master that started this process.
pub fn master() -> Option<ClientId> {
    env::var(MASTER).ok()?.parse().ok()
}

/// This program with its own arguments.
pub fn this_program() -> Result<Command> {
    let mut command = Command::new(env::current_exe().map_err(cannot_start)?);
    command.args(env::args_os().skip(1));
    Ok(command)
}

/// A worker's process, which is killed when this is dropped or the master dies.
#[derive(Debug)]
pub struct Local {
    child: Child,
    /// A group of its own, where no other master looks.
    pub group: String,
    /// Keeps the thread that started it, whose end the kernel takes for the parent's.
    _parent: Sender<()>,
}

impl Local {
    pub fn start(mut command: Command, master: ClientId) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let group = format!("worker.{master}.{}", SERIAL.fetch_add(1, Relaxed));
        command.env(GROUP, &group).env(MASTER, master.to_string());
        // The master's input, its results and its terminal's Ctrl-C are the master's alone.
        command.stdin(Stdio::null()).stdout(io::stderr()).process_group(0);
        tie_to_parent(&mut command);
        let (started, child) = mpsc::channel();
        let (parent, released) = mpsc::channel();
        let keep = move || {
            let _ = started.send(match command.spawn() {
                Ok(child) => Ok(child),
                Err(cause) => Err(format!("{:?}: {cause}", command.get_program())),
            });
            let _ = released.recv();
        };
        thread::Builder::new().name("worker's parent".into()).spawn(keep).map_err(cannot_start)?;
        let child = child.recv().map_err(cannot_start)?.map_err(cannot_start)?;
        Ok(Self { child, group, _parent: parent })
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Kills it, with anything that it has started, and says how it ended.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        // Until the child is reaped, its id cannot be another's.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = sys::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
        }
        self.child.wait().ok()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.stop();
    }
}

fn tie_to_parent(command: &mut Command) {
    let parent = sys::getpid();
    let tie = move || {
        sys::set_parent_process_death_signal(Some(Signal::KILL))?;
        let is_orphan = sys::getppid() != Some(parent);
        if is_orphan { Err(Errno::SRCH.into()) } else { Ok(()) }
    };
    // SAFETY: between fork and exec `tie` only makes system calls, with no lock or allocation.
    unsafe { command.pre_exec(tie) };
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot start a worker: {cause}"))
}
