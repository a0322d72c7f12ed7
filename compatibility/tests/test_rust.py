"""These also show whether a new rustdoc's pages are still understood."""

import subprocess
from pathlib import Path

from compatibility import rust
from compatibility.tests.planting import Change, misjudged

SOURCE = """
pub const LIMIT: usize = 8;
pub type Id = u64;
pub mod inner { pub fn deep() {} }
mod hidden { pub struct Moved; }
pub use self::hidden::Moved;
pub fn open(name: &str) -> Handle { todo!() }
#[derive(Clone)] pub struct Handle { secret: u8 }
impl Handle {
    pub fn read<T: Copy>(&self, at: u64) -> T { todo!() }
    pub const fn size(&self) -> u64 { 0 }
}
impl Iterator for Handle { type Item = u8; fn next(&mut self) -> Option<Self::Item> { None } }
impl std::ops::Deref for Handle { type Target = [u8]; fn deref(&self) -> &[u8] { &[] } }
pub struct Point { pub x: u32 }
#[non_exhaustive] pub struct Options { pub depth: u32 }
pub enum Side { Left, Right { by: u8 } }
#[non_exhaustive] pub enum Kind { Busy }
pub trait Job { fn run(&self); fn name(&self) {} }
"""

CHANGES = [
    Change("break", "pub fn open", "fn open"),
    Change("break", "pub fn open", "#[doc(hidden)] pub fn open"),
    Change("break", "pub fn open", "pub unsafe fn open"),
    Change("break", "pub fn deep", "pub fn deeper"),
    Change("break", "pub use self::hidden::Moved;", ""),
    Change("break", "LIMIT: usize", "LIMIT: u32"),
    Change("break", "Id = u64", "Id = u32"),
    Change("break", "at: u64", "at: u32"),
    Change("break", "T: Copy", "T: Copy + Send"),
    Change("break", "pub const fn", "pub fn"),
    Change("break", "Item = u8", "Item = u16"),
    Change("break", "#[derive(Clone)]", ""),
    Change("break", "secret: u8", "secret: *const u8"),
    Change("break", "pub x: u32", "pub x: u32, pub y: u32"),
    Change("break", "pub x: u32", "pub x: u32, y: u32"),
    Change("break", "pub struct Point", "#[non_exhaustive] pub struct Point"),
    Change("break", "pub depth: u32", "pub depth: u64"),
    Change("break", "Left,", "Left, Up,"),
    Change("break", "Left,", "Left(u8),"),
    Change("break", "by: u8", "by: u8, to: u8"),
    Change("break", "{ Busy }", "{ Idle }"),
    Change("break", "fn run(&self);", "fn run(&self); fn stop(&self);"),
    Change("break", "fn name(&self) {}", "fn name(&self);"),
    Change("break", "fn run(&self);", "fn run(&self); fn each<T>(&self) {}"),
    Change("break", "trait Job", "trait Job: Send"),
    Change("addition", "pub fn deep() {}", "pub fn deep() {} pub fn more() {}"),
    Change("addition", "pub depth: u32", "pub depth: u32, pub width: u32"),
    Change("addition", "{ Busy }", "{ Busy, Idle }"),
    Change("addition", "fn run(&self);", "fn run(&self); fn stop(&self) {}"),
    Change("addition", "#[derive(Clone)]", "#[derive(Clone, Debug)]"),
    Change("same", "name: &str", "title: &str"),
    Change("same", "secret: u8", "secret: u64, more: String"),
    Change("same", "pub fn open", "/// Words.\n#[deprecated] pub fn open"),
]


def test_planted_changes(tmp_path: Path) -> None:
    def read_all(sources: list[str]) -> list[list[str]]:
        crate = tmp_path / "planted.rs"
        crate.write_text("".join(f"pub mod v{at} {{{it}}}" for at, it in enumerate(sources)))
        subprocess.run(["rustdoc", "--edition=2024", "-o", tmp_path, crate], check=True)
        each = [list(rust.module(tmp_path / f"planted/v{at}", "it")) for at in range(len(sources))]
        # What `Deref` brings from std differs between compilers.
        assert not any("split_at" in line for line in each[0])
        return each

    assert misjudged(SOURCE, CHANGES, read_all) == []
