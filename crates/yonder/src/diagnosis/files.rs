//! The cluster's key and its local folder.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use rustix::fs::Access;
use rustix::process::geteuid;

use super::{Finding, Host, Severity};
use crate::key;

impl Host<'_> {
    pub(super) fn files(&self) -> Vec<Finding> {
        vec![self.key(), self.folder()]
    }

    fn key(&self) -> Finding {
        let path = self.options.key_file.clone().unwrap_or_else(|| self.options.dir.join("key"));
        let found = |severity, text| Finding::new("key", severity, format!("{path:?} {text}"));
        let makes_one = self.running.is_none() && self.options.join.is_empty();
        let mode = match fs::metadata(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && makes_one => {
                return found(Severity::Ok, "will be made when the first node starts");
            }
            file => file.map_or(0, |file| file.mode()),
        };
        let hide = format!("`chmod 600 {path:?}`");
        if mode & 0o006 != 0 {
            return found(Severity::Fault, "is open to every user, who can then act as a node")
                .fix(format!("{hide}, and change the key if others use this host"));
        }
        match key::load(&path) {
            // A running node has read it already, and needs it at its next start.
            Err(cause) => Finding::new(
                "key",
                if self.running.is_some() { Severity::Warning } else { Severity::Fault },
                cause.to_string(),
            )
            .fix("copy the cluster's key there, for the node's user alone to read"),
            Ok(_) if mode & 0o060 != 0 => {
                found(Severity::Note, "is open to its group, who can then act as a node").fix(hide)
            }
            Ok(_) => found(Severity::Ok, "is valid and private"),
        }
    }

    fn folder(&self) -> Finding {
        let dir = &self.options.dir;
        let found =
            |severity, text: &str| Finding::new("folder", severity, format!("{dir:?} {text}"));
        let another = "choose another with --dir, or run the node as the folder's owner";
        let folder = match fs::metadata(dir) {
            Ok(folder) if folder.is_dir() => folder,
            Ok(_) => return found(Severity::Fault, "is not a folder").fix(another),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return found(Severity::Fault, &format!("cannot be used: {cause}")).fix(another);
            }
            Err(_) if self.running.is_some() && !self.options.guest => {
                return found(Severity::Fault, "has been removed, so no client can attach")
                    .fix("drain the node and restart it");
            }
            Err(_) => return found(Severity::Ok, "will be made when a node starts"),
        };
        if folder.mode() & 0o002 != 0 {
            found(Severity::Fault, "lets every user plant a key or a socket")
                .fix(format!("`chmod o-w {dir:?}`"))
        } else if self.options.guest {
            found(Severity::Ok, "is only read by a guest")
        } else if let Err(cause) = rustix::fs::access(dir, Access::WRITE_OK) {
            found(Severity::Fault, &format!("cannot be written: {cause}")).fix(another)
        } else if ![0, geteuid().as_raw()].contains(&folder.uid()) {
            found(Severity::Warning, "belongs to another user, who can replace the key")
                .fix(another)
        } else {
            found(Severity::Ok, &format!("has the mode {:o}", folder.mode() & 0o777))
        }
    }
}
