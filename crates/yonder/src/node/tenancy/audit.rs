//! The audit log: one JSON object a line, written by a thread of its own.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use yonder_fabric::{Context, Result};

use crate::{ClientId, NodeOptions};

/// With this many lines waiting, traffic is held back; with four times as many, lines are only counted.
const LAG_LINES: usize = 1 << 14;

/// One event. JSON's escapes keep users' text inside its field.
#[derive(Default, Serialize)]
pub struct Line {
    pub event: &'static str,
    pub tenant: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Arc<str>>,
    /// The tenant, node or client that is acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub len: Option<u64>,
    /// How many lines before this one were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppressed: Option<u64>,
}

#[derive(Serialize)]
struct Stamped<'a> {
    time: f64,
    node: &'a str,
    #[serde(flatten)]
    line: &'a Line,
}

pub struct Audit {
    node: String,
    path: Option<PathBuf>,
    pub accesses: bool,
    pub lags: Arc<AtomicBool>,
    /// Held while writing, which keeps the order.
    file: Mutex<Option<File>>,
    queue: Arc<(Mutex<Queue>, Condvar)>,
}

/// The lines that wait, and the count of those that found no room.
type Queue = (Vec<(SystemTime, Line)>, u64);

impl Audit {
    pub fn start(options: &NodeOptions) -> Result<Arc<Self>> {
        let default = (options.shared || options.audit.accesses)
            .then(|| options.dir.join(format!("{}.audit", options.name)));
        let path = options.audit.file.clone().or(default);
        let (file, (lags, queue)) =
            (path.as_deref().map(open).transpose()?.into(), Default::default());
        let audit = Arc::new(Self {
            node: options.name.clone(),
            path,
            accesses: options.audit.accesses,
            lags,
            file,
            queue,
        });
        if audit.path.is_some() {
            let for_thread = Arc::downgrade(&audit);
            let thread = std::thread::Builder::new().name("yonder-audit".into());
            thread
                .spawn(move || while write_next(&for_thread).is_some() {})
                .context("cannot start a thread")?;
        }
        Ok(audit)
    }

    pub fn is_on(&self) -> bool {
        self.path.is_some()
    }

    pub fn log(&self, line: Line) {
        if !self.is_on() {
            return;
        }
        let (lines, lost) = &mut *self.queue.0.lock();
        match lines.len() {
            len if len >= 4 * LAG_LINES => *lost += 1,
            _ => lines.push((SystemTime::now(), line)),
        }
        self.lags.store(self.accesses && lines.len() >= LAG_LINES, Relaxed);
        self.queue.1.notify_one();
    }

    /// Follows a file that has been rotated.
    pub fn reopen(&self) -> Result<()> {
        let file = self.path.as_deref().map(open).transpose()?;
        self.flush();
        *self.file.lock() = file;
        Ok(())
    }

    pub fn flush(&self) {
        let Some(file) = &mut *self.file.lock() else { return };
        let (mut lines, lost) = std::mem::take(&mut *self.queue.0.lock());
        self.lags.store(false, Relaxed);
        lines.extend((lost > 0).then(|| {
            (SystemTime::now(), Line { event: "lost", suppressed: Some(lost), ..Line::default() })
        }));
        let mut text = String::new();
        for (time, line) in &lines {
            let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros()
                as f64
                / 1e6;
            let json = serde_json::to_string(&Stamped { time, node: &self.node, line })
                .expect("lines always encode");
            for letter in json.chars() {
                // JSON allows these as they are, but some readers end a line at them.
                match letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}') {
                    true => text += &format!("\\u{:04x}", letter as u32),
                    false => text.push(letter),
                }
            }
            text.push('\n');
        }
        // Refusing to go on would turn a full disk into an outage.
        if let Err(cause) = file.write_all(text.as_bytes()) {
            tracing::error!(%cause, "cannot write the audit log");
            self.queue.0.lock().1 += lines.len() as u64 - u64::from(lost > 0) + lost;
        }
    }
}

fn open(path: &Path) -> Result<File> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .context(format_args!("cannot open the audit log {path:?}"))
}

/// `None` once the node has gone.
fn write_next(audit: &Weak<Audit>) -> Option<()> {
    let queue = audit.upgrade()?.queue.clone();
    queue.1.wait_while_for(&mut queue.0.lock(), |queue| queue.0.is_empty(), Duration::from_secs(5));
    audit.upgrade()?.flush();
    // Lines that come close together share a write.
    std::thread::sleep(Duration::from_millis(1));
    Some(())
}
