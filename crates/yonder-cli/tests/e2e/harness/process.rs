//! Child processes that cannot outlive their test.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Once;
use std::{io, thread};

use rustix::process::{self as sys, Pid, Resource, Signal, WaitId, WaitIdOptions, WaitIdStatus};

use super::{assert_mentions, until};

/// A child with its output in files, which a failing test prints.
///
/// Dropping it kills it and its descendants. The kernel also kills it when the *thread* that
/// started it ends, so start processes from the test's own thread.
pub struct Process {
    child: Child,
    label: String,
    stdout: File,
    stderr: File,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        allow_many_files();
        let label = format!("{command:?}");
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        // SAFETY: the hook makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare_child) };
        let child = command.process_group(0).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {label}: {error}"));
        Self { child, label, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        sys::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once every thread has stopped, which is later than the signal's delivery.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        until("a process stopping", || self.is_paused(), |&is_paused| is_paused);
    }

    pub fn is_paused(&self) -> bool {
        self.state(WaitIdOptions::STOPPED).is_some()
    }

    pub fn has_exited(&self) -> bool {
        self.state(WaitIdOptions::EXITED).is_some()
    }

    /// Waits for a whole line of output that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn line_after(&self, prefix: &str) -> String {
        let look = || {
            let exited = self.has_exited();
            let output = text(&self.stdout);
            let mut lines = output.split_inclusive('\n');
            let rest = lines.find_map(|line| line.strip_suffix('\n')?.strip_prefix(prefix));
            assert!(rest.is_some() || !exited, "{} ended without {prefix:?}", self.label);
            rest.map(str::to_owned)
        };
        until(&format!("the line {prefix:?}"), look, Option::is_some).unwrap()
    }

    /// The whole lines of its standard error so far.
    pub fn log(&self) -> String {
        whole_lines(&self.stderr)
    }

    /// The same of its standard output.
    pub fn output(&self) -> String {
        whole_lines(&self.stdout)
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn finish(&self) -> Outcome {
        let what = format!("the end of {}", self.label);
        let end = until(&what, || self.state(WaitIdOptions::EXITED), Option::is_some).unwrap();
        Outcome {
            label: self.label.clone(),
            code: end.exit_status(),
            stdout: bytes(&self.stdout),
            stderr: text(&self.stderr),
        }
    }

    /// Leaves the child unreaped, so that its id stays ours until `drop`.
    fn state(&self, wanted: WaitIdOptions) -> Option<WaitIdStatus> {
        let options = wanted | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        sys::waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = sys::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
        let log = text(&self.stderr);
        if thread::panicking() {
            eprintln!("---- standard error of {}\n{log}", self.label);
        } else {
            // A thread's panic need not change anything else that a test can see.
            assert!(!log.contains("panicked at"), "{} panicked:\n{log}", self.label);
        }
    }
}

fn prepare_child() -> io::Result<()> {
    // A shell starts its background jobs with this signal ignored, and children inherit that.
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    Ok(sys::set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// How a process ended.
#[must_use]
pub struct Outcome {
    label: String,
    /// None after a signal.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn ok(&self) -> &[u8] {
        assert_eq!(self.code, Some(0), "{}\n{}", self.label, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.ok()).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(self.ok()).expect("the output is not JSON")
    }

    /// Asserts a failure that names its `cause` and prints no result.
    #[track_caller]
    pub fn fails(&self, code: i32, cause: &str) {
        assert_eq!(self.code, Some(code), "{}\n{}", self.label, self.stderr);
        assert_mentions(&self.stderr, cause);
        assert!(!self.stderr.contains("backtrace"), "{}", self.stderr);
        assert_eq!(String::from_utf8_lossy(&self.stdout), "", "a failure printed a result");
    }
}

/// Whether any process, not only a child, exists and is more than a zombie.
pub fn is_running(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status"));
    status.is_ok_and(|status| !status.contains("State:\tZ"))
}

/// Reads without moving the file's position, which the child shares.
fn bytes(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

fn text(file: &File) -> String {
    String::from_utf8_lossy(&bytes(file)).into_owned()
}

fn whole_lines(file: &File) -> String {
    text(file).split_inclusive('\n').filter(|line| line.ends_with('\n')).collect()
}

/// Tests that run side by side hold more descriptors than the usual soft limit allows.
fn allow_many_files() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let mut limit = sys::getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        sys::setrlimit(Resource::Nofile, limit).unwrap();
    });
}
