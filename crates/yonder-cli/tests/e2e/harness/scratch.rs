//! A test's own folder, and the `yonder` program run inside it.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use super::{Outcome, Process};

/// The program under test.
pub fn binary() -> PathBuf {
    env::var_os("YONDER_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_yonder").into()).into()
}

/// A command that runs when this is dropped, or when the test process dies, however it dies.
pub struct Cleanup(Child);

impl Cleanup {
    pub fn new(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        // The shell waits for its input to close. Its own process group keeps Ctrl-C from it.
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"read -r _; exec "$@""#, "cleanup"]).args(command);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self(shell.spawn().unwrap())
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // `wait` closes the input first.
        let _ = self.0.wait();
    }
}

/// A file system that is soon full. Only root can have one.
pub struct SmallDisk(#[expect(dead_code, reason = "it acts when dropped")] Cleanup);

impl SmallDisk {
    pub fn mount(at: &Path, size: &str) -> Self {
        fs::create_dir_all(at).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]).arg(at);
        assert!(mount.status().unwrap().success(), "this test needs root");
        Self(Cleanup::new([OsStr::new("umount"), OsStr::new("--lazy"), at.as_os_str()]))
    }
}

/// A temporary folder. Commands run in it, with the cluster's local folder inside it.
pub struct Scratch {
    path: PathBuf,
    _cleanup: Cleanup,
}

impl Scratch {
    pub fn new() -> Self {
        let path = tempfile::Builder::new().prefix("yonder-").tempdir().unwrap().keep();
        let cleanup = Cleanup::new([OsStr::new("rm"), OsStr::new("-rf"), path.as_os_str()]);
        Self { path, _cleanup: cleanup }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The cluster's local folder.
    pub fn dir(&self) -> PathBuf {
        self.path("cluster")
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// `program`, set to run here.
    pub fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env("YONDER_DIR", self.dir()).stdin(Stdio::null());
        command
    }

    /// `yonder` with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(&binary());
        command.args(line.split_whitespace());
        command
    }

    /// Runs [`Self::command`] to its end.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        Process::spawn(&mut self.command(line)).finish()
    }
}
