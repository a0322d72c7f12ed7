//! The file that holds a cluster's key: one line, `yonder-key-1:` and 64 hexadecimal digits.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use yonder_fabric::net::Tls;
use yonder_fabric::{Context, Result, error};

const PREFIX: &str = "yonder-key-1:";

/// Writes a new cluster key that only its owner can read. An existing file is never replaced.
pub fn create_key(path: &Path) -> Result<()> {
    // Linking a finished file into place keeps a node that starts meanwhile from reading half a key.
    let draft = path.with_file_name(format!(".key-{}", hex::encode(yonder_fabric::random::<8>())));
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        writeln!(file, "{PREFIX}{}", hex::encode(yonder_fabric::random::<32>()))?;
        file.sync_all()?;
        fs::hard_link(&draft, path)
    };
    let result = write();
    let _ = fs::remove_file(&draft);
    result.context(format_args!("cannot make the key {path:?}"))
}

/// Reads a key, and returns the TLS settings that prove it.
pub fn load(path: &Path) -> Result<Tls> {
    let mut bytes = vec![];
    let mut read = || {
        let file = File::open(path)?;
        if file.metadata()?.permissions().mode() & 0o007 != 0 {
            tracing::warn!(?path, "every user can read the cluster key");
        }
        file.take(4096).read_to_end(&mut bytes)
    };
    read().context(format_args!(
        "cannot read the cluster key {path:?} (copy it from the first node, or pass --key-file)"
    ))?;
    let key = parse(&bytes).ok_or_else(|| {
        error!(InvalidInput, "{path:?} is not a cluster key, which is `{PREFIX}` and 64 hexadecimal digits; make one with `yonder key new`")
    })?;
    Tls::new(&[key]).context("cannot use the cluster key")
}

/// Keys get pasted through editors and consoles, which add marks, white space and UTF-16's zeros.
pub fn parse(bytes: &[u8]) -> Option<[u8; 32]> {
    let marks: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
    let bytes = marks.iter().find_map(|mark| bytes.strip_prefix(*mark)).unwrap_or(bytes);
    let text: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != 0).collect();
    hex::decode(text.trim_ascii().strip_prefix(PREFIX.as_bytes())?).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_survives_editors_but_not_damage() {
        let line = format!("{PREFIX}{}", "aB".repeat(32));
        let utf16: Vec<u8> =
            format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in [line.as_bytes(), format!("\u{feff}\n {line} \r\n\r\n").as_bytes(), &utf16] {
            assert_eq!(parse(text), Some([0xab; 32]));
        }
        for text in
            ["", &line[..line.len() - 2], &line.replace("-1:", "-2:"), &format!("{line}\n{line}")]
        {
            assert_eq!(parse(text.as_bytes()), None);
        }
    }
}
