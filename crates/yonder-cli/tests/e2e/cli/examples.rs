//! The library's examples, each of which checks its own result.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use crate::harness::*;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Cargo builds no examples for a chosen test, and one left by an earlier build may be stale.
pub fn build_examples() -> Vec<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(WORKSPACE).args(["build", "--workspace", "--examples"]);
    cargo.arg("--message-format=json-render-diagnostics");
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts that watch these would run again, and all that depends on them be rebuilt.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let built = cargo.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let lines = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    lines.filter_map(|line| Some(line.unwrap()["executable"].as_str()?.into())).collect()
}

#[test]
fn every_example_runs_to_its_end() {
    let programs = build_examples();
    let examples = |name| fs::read_dir(format!("{WORKSPACE}/crates/{name}/examples")).unwrap();
    for source in ["yonder", "yonder-segment", "yonder-dsm"].into_iter().flat_map(examples) {
        let source = source.unwrap().path();
        if source.ends_with("echo.rs") {
            continue; // It takes arguments, and bindings/c/test runs it against other languages.
        }
        let program = programs.iter().find(|program| program.file_name() == source.file_stem());
        let program = program.unwrap_or_else(|| panic!("{source:?} was not built"));
        for link in [Link::Shm, Link::Tcp] {
            let scratch = Scratch::new();
            let mut up = scratch.command(&format!("up {} --", link.flags()));
            let said = Process::spawn(up.arg(program)).finish().text();
            assert_ne!(said, "", "{program:?} printed nothing over {link:?}");
        }
    }
}
