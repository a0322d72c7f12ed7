//! The small file in which the directory remembers its members across a restart.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use yonder_fabric::{Context, Result, error};

use crate::protocol::{View, random_id};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents<V> {
    version: u32,
    view: V,
}

pub struct DirectoryFile(PathBuf);

impl DirectoryFile {
    pub fn in_folder(dir: &Path) -> Self {
        Self(dir.join("directory.json"))
    }

    /// The last view that was saved, or an empty one with a new epoch.
    pub fn load(&self) -> Result<View> {
        let path = &self.0;
        let bytes = match fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(View { epoch: random_id(), ..View::default() });
            }
            bytes => bytes.context(format_args!("cannot read {path:?}"))?,
        };
        let damaged = |cause| {
            error!(
                InvalidInput,
                "{path:?} is damaged ({cause}); remove it, and running members will rejoin with their regions"
            )
        };
        let contents: Contents<serde_json::Value> =
            serde_json::from_slice(&bytes).map_err(damaged)?;
        if contents.version != VERSION {
            return Err(error!(
                Incompatible,
                "{path:?} has version {}, and this build reads {VERSION}", contents.version
            ));
        }
        serde_json::from_value(contents.view).map_err(damaged)
    }

    pub fn save(&self, view: &View) -> Result<()> {
        let draft = self.0.with_extension("new");
        let write = || {
            let mut file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec(&Contents { version: VERSION, view })?)?;
            file.sync_data()?;
            fs::rename(&draft, &self.0)?;
            self.0.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
        };
        write().context(format_args!("cannot write {:?}", self.0))
    }
}
