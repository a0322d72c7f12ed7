//! The file that holds a cluster's keys: a line for each, of `yonder-key-1:` and 64 hexadecimal digits.
//!
//! A node proves the first and accepts all. The word `old` after a key says that it has been replaced
//! as the first, so that no step of a rotation can be repeated or left out by mistake.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use yonder_fabric::net::Tls;
use yonder_fabric::{Context, Result, error};

const PREFIX: &str = "yonder-key-1:";
const MOST_KEYS: usize = 8;
const MOST_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub secret: [u8; 32],
    is_old: bool,
}

impl Key {
    fn random() -> Self {
        Self { secret: yonder_fabric::random(), is_old: false }
    }
}

/// One of the three steps that replace a cluster's key. Every node must have read the file that one
/// step gives before any reads that of the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyStep {
    /// Adds a new key, which nodes accept and do not yet prove.
    Add,
    /// Makes that the key which nodes prove. They still accept the old one.
    Promote,
    /// Removes the old key.
    Retire,
}

/// Writes a new cluster key that only its owner can read. An existing file is never replaced.
pub fn create_key(path: &Path) -> Result<()> {
    store(path, &[Key::random()], None).context(format_args!("cannot make the key {path:?}"))
}

/// Takes a step in a key file, which keeps its owner and mode. A step out of turn is refused, and a
/// crash leaves the file as it was before or after.
pub fn rotate_key(path: &Path, step: KeyStep) -> Result<()> {
    let attempt = format!("cannot change the key file {path:?}");
    // A link stays a link.
    let path = &path.canonicalize().context(&attempt)?;
    let turn = File::open(folder_of(path)).context(&attempt)?;
    // Where a folder cannot be locked, as on NFS, two changes at once still leave a whole file.
    let _ = turn.lock();
    let (mut keys, like) = read(path)?;
    take_step(&mut keys, step).context(&attempt)?;
    store(path, &keys, Some(&like)).context(&attempt)
}

/// Short names for the keys in a file, as [`About::keys`](crate::About::keys) has them. They are no secret.
pub fn key_fingerprints(path: &Path) -> Result<Vec<String>> {
    load(path).map(|tls| fingerprints(&tls))
}

pub fn fingerprints(tls: &Tls) -> Vec<String> {
    tls.fingerprints().iter().map(|public| hex::encode(&public[..4])).collect()
}

/// Reads the keys, and returns the TLS settings for them.
pub fn load(path: &Path) -> Result<Tls> {
    let (keys, metadata) = read(path)?;
    if metadata.mode() & 0o007 != 0 {
        tracing::warn!(?path, "every user can read the cluster key");
    }
    settings(&keys)
}

/// Gives `tls` the keys that the file holds now, if it can be read.
pub fn follow(path: &Path, tls: &Tls) {
    match read(path).and_then(|(keys, _)| settings(&keys)) {
        Ok(now) => tls.replace(&now),
        Err(cause) => tracing::debug!("keeping the old keys: {cause}"),
    }
}

fn settings(keys: &[Key]) -> Result<Tls> {
    let secrets: Vec<_> = keys.iter().map(|key| key.secret).collect();
    Tls::new(&secrets).context("cannot use the cluster key")
}

fn take_step(keys: &mut Vec<Key>, step: KeyStep) -> Result<()> {
    let due = match keys[1..] {
        [] => KeyStep::Add,
        [.., last] if !last.is_old => KeyStep::Promote,
        _ => KeyStep::Retire,
    };
    match due {
        _ if step != due => {
            let due = format!("{due:?}").to_lowercase();
            return Err(error!(InvalidInput, "its next step is `yonder key {due}`"));
        }
        KeyStep::Add => keys.push(Key::random()),
        KeyStep::Promote => {
            keys.rotate_right(1);
            keys[1..].iter_mut().for_each(|key| key.is_old = true);
        }
        KeyStep::Retire => keys.truncate(1),
    }
    Ok(())
}

fn read(path: &Path) -> Result<(Vec<Key>, Metadata)> {
    let mut bytes = vec![];
    let mut read = || {
        let file = File::open(path)?;
        (&file).take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes).and(file.metadata())
    };
    let metadata = read().context(format_args!(
        "cannot read the cluster key {path:?} (copy it there from the first node)"
    ))?;
    let keys = parse(&bytes).context(format_args!("{path:?} is not a cluster key"))?;
    Ok((keys, metadata))
}

/// Keys get pasted through editors and consoles, which add marks, white space and UTF-16's zeros.
/// No error quotes the text, which may be most of a key.
pub fn parse(bytes: &[u8]) -> Result<Vec<Key>> {
    if bytes.len() > MOST_BYTES {
        return Err(error!(InvalidInput, "it has over {MOST_BYTES} bytes"));
    }
    let marks: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
    let bytes = marks.iter().find_map(|mark| bytes.strip_prefix(*mark)).unwrap_or(bytes);
    let text = String::from_utf8_lossy(bytes).replace('\0', "").replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or(line).trim());
    let parse = |(line, number)| {
        parse_line(line).ok_or_else(|| {
            error!(InvalidInput, "line {number} is not `{PREFIX}` and 64 hexadecimal digits")
        })
    };
    let keys: Vec<_> =
        lines.zip(1..).filter(|(line, _)| !line.is_empty()).map(parse).collect::<Result<_>>()?;
    match keys.len() {
        0 => Err(error!(InvalidInput, "it is empty; make one with `yonder key new`")),
        1..=MOST_KEYS => Ok(keys),
        count => Err(error!(InvalidInput, "it has {count} keys, and the limit is {MOST_KEYS}")),
    }
}

fn parse_line(line: &str) -> Option<Key> {
    let (digits, is_old) = match line.strip_prefix(PREFIX)?.split_whitespace().collect::<Vec<_>>()[..]
    {
        [digits] => (digits, false),
        [digits, "old"] => (digits, true),
        _ => return None,
    };
    Some(Key { secret: hex::decode(digits).ok()?.try_into().ok()?, is_old })
}

/// Puts a finished file in place, so that neither a reader nor a crash meets half of one. It
/// replaces the file that `like` describes, and otherwise none.
fn store(path: &Path, keys: &[Key], like: Option<&Metadata>) -> io::Result<()> {
    let draft = path.with_file_name(format!(".key-{}", hex::encode(yonder_fabric::random::<8>())));
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        for Key { secret, is_old } in keys {
            let mark = if *is_old { " old" } else { "" };
            writeln!(file, "{PREFIX}{}{mark}", hex::encode(secret))?;
        }
        if let Some(like) = like {
            fchown(&file, Some(like.uid()), Some(like.gid()))?;
            file.set_permissions(like.permissions())?;
        }
        file.sync_all()?;
        if like.is_some() { fs::rename(&draft, path) } else { fs::hard_link(&draft, path) }
    };
    let result = write();
    let _ = fs::remove_file(&draft);
    // The file is in place, also where its folder cannot be read or synced.
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
    result
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_survive_editors_but_not_damage() {
        let [new, old] = ["aB", "01"].map(|byte| format!("{PREFIX}{}", byte.repeat(32)));
        let keys =
            [(0xab, false), (1, true)].map(|(byte, is_old)| Key { secret: [byte; 32], is_old });
        let edited = format!("\u{feff}# ours\r\n {new} # since May\r\n\r\n{old}\told \r\n");
        let utf16: Vec<u8> = edited.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in [format!("{new}\r{old} old").as_bytes(), edited.as_bytes(), &utf16] {
            assert_eq!(parse(text).unwrap(), keys);
        }
        for (text, cause) in [
            ("\n", "empty"),
            (&new[..new.len() - 2], "line 1"),
            (&new.replace("-1:", "-2:"), "line 1"),
            (&format!("{new}{old}"), "line 1"),
            (&format!("{new}\r\n\r\n{old} odd"), "line 3"),
            (&format!("{new}\n").repeat(9), "9 keys"),
            (&format!("{new}{}{old}", "\n".repeat(MOST_BYTES)), "bytes"),
        ] {
            let refusal = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(refusal.contains(cause) && !refusal.contains("aBaB"), "{refusal}");
        }
    }
}
