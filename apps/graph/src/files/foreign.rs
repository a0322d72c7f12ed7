//! Recognises files that are not read, so that they are refused by name and never misread.

use super::error::{Error, Result};

const EXPORT: &str = "save its edges as CSV";

pub(super) fn refuse_container(start: &[u8]) -> Result<()> {
    let (what, remedy) = match start {
        [b'P', b'K', 3, 4, ..] => ("a zip archive or a workbook", "unpack it, or save it as CSV"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Excel workbook", EXPORT),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("a Parquet file", EXPORT),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("bzip2 data", "pipe it through `bzcat`"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("xz data", "pipe it through `xzcat`"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("zstd data", "pipe it through `zstdcat`"),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => ("UTF-32 text", "save it as UTF-8"),
        _ if start.get(257..262) == Some(b"ustar") && start.contains(&0) => {
            ("a tar archive", "unpack it")
        }
        _ => return Ok(()),
    };
    Err(Error::broken(format!("this is {what}")).settled_by(remedy))
}

pub(super) fn refuse_binary(start: &[u8]) -> Result<()> {
    // Hive separates fields with byte 1, and ASCII meant 28 to 31 for that.
    let controls = start.iter().filter(|byte| matches!(byte, 0 | 2..=8 | 14..=26)).count();
    if controls >= 4 && controls * 25 > start.len() {
        return Err(Error::broken("this is binary data, not text"));
    }
    Ok(())
}

/// `head` starts at the first line that is no comment.
pub(super) fn refuse_other_format(head: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(&head[..head.len().min(4096)]).to_lowercase();
    let words: Vec<&str> = text.split_whitespace().take(4).collect();
    let first_line = text.lines().next().unwrap_or_default().trim();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| first_line.starts_with(it));
    let is_dimacs = |line: &str| line.starts_with("p sp ") || line.starts_with("p edge ");
    let (what, remedy) = match words[..] {
        _ if starts(&["<!doctype html", "<html"]) => ("a web page", "download the file itself"),
        _ if starts(&["version https://git-lfs"]) => ("a Git LFS pointer", "run `git lfs pull`"),
        _ if starts(&["<?xml", "<graphml", "<gexf"]) => ("XML", EXPORT),
        _ if starts(&["{\"", "[{", "[["]) => ("JSON", EXPORT),
        ["{" | "[", ..] => ("JSON", EXPORT),
        _ if starts(&["*vertices", "*network"]) => ("a Pajek network", EXPORT),
        _ if starts(&["nodedef>"]) => ("GDF", EXPORT),
        _ if starts(&["creator \""]) => ("GML", EXPORT),
        ["graph", "[", ..] => ("GML", EXPORT),
        _ if starts(&["graph", "digraph", "strict "]) && first_line.contains('{') => {
            if first_line.contains("{'") || first_line.ends_with(" {}") {
                return Ok(());
            }
            ("Graphviz's DOT", EXPORT)
        }
        ["c" | "p", ..] if text.lines().any(is_dimacs) => ("a DIMACS graph", EXPORT),
        _ => return Ok(()),
    };
    let remedy = format!("{remedy}, or pass --format edges if it is an edge list");
    Err(Error::broken(format!("this looks like {what}, which is not read")).settled_by(remedy))
}
