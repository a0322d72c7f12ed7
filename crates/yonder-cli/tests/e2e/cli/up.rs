//! `yonder up`, and the quickstart that runs inside it.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::*;

fn shell_in_cluster(scratch: &Scratch, flags: &str, script: &str) -> Outcome {
    Process::spawn(scratch.command(&format!("up {flags} -- sh -c")).arg(script)).finish()
}

fn pids(status: &Value) -> Vec<u32> {
    let nodes = status["nodes"].as_array().unwrap();
    nodes.iter().map(|node| node["pid"].as_u64().unwrap() as u32).collect()
}

/// Starts `up` with three nodes, and returns their process ids once all have joined.
fn start(scratch: &Scratch, rest: &str) -> (Process, Vec<u32>) {
    let up = Process::spawn(&mut scratch.command(&format!("up {rest}")));
    let nodes = eventually("three nodes joining", || {
        let status = scratch.run("status --json");
        let nodes = if status.code == Some(0) { pids(&status.json()) } else { vec![] };
        if nodes.len() == 3 { Ok(nodes) } else { Err(status.stderr) }
    });
    (up, nodes)
}

#[test]
fn the_command_runs_in_a_cluster_that_then_stops() {
    let scratch = Scratch::new();
    let script =
        r#"command -v yonder >program; printf %s "$YONDER_DIR" >dir; yonder status --json"#;
    let nodes = pids(&shell_in_cluster(&scratch, "--nodes 4 --dir chosen", script).json());
    assert_eq!(nodes.len(), 4);
    assert!(!nodes.into_iter().any(is_running));

    let path_in = |file| {
        let path = String::from_utf8(scratch.read(file)).unwrap();
        fs::canonicalize(scratch.path(path.trim())).unwrap()
    };
    assert_eq!(path_in("program"), fs::canonicalize(binary()).unwrap());
    assert_eq!(path_in("dir"), fs::canonicalize(scratch.path("chosen")).unwrap());
    // The folder can be used again, and remembers no member of the last cluster.
    let again = shell_in_cluster(&scratch, "--nodes 2 --dir chosen", "yonder status --json");
    assert_eq!(pids(&again.json()).len(), 2);
}

#[test]
fn the_commands_status_is_passed_on() {
    let scratch = Scratch::new();
    for (script, code) in [("exit 0", 0), ("exit 37", 37), ("kill -TERM $$", 128 + 15)] {
        assert_eq!(shell_in_cluster(&scratch, "--nodes 1", script).code, Some(code), "{script}");
    }
    scratch.run("up --nodes 1 -- no-such-program").fails(1, "no-such-program");
}

#[test]
fn no_node_outlives_up() {
    for rest in ["", "-- sleep 600"] {
        for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
            let scratch = Scratch::new();
            let (up, nodes) = start(&scratch, rest);
            up.signal(signal);
            let _ = up.finish();
            let running = || nodes.iter().filter(|&&pid| is_running(pid)).count();
            until(&format!("the nodes ending after {signal:?}"), running, |&count| count == 0);
        }
    }
}

#[test]
fn one_nodes_death_does_not_stop_the_others() {
    let scratch = Scratch::new();
    let (up, nodes) = start(&scratch, "");
    up.line_after("3 nodes ready");
    scratch.run("up").fails(1, "already");
    kill_process(Pid::from_raw(nodes[1] as i32).unwrap(), Signal::KILL).unwrap();
    let state = || scratch.run("status --json").json()["nodes"][1]["state"].clone();
    until("n2 being down", state, |state| state == "down");
    scratch.run("region create survivor 64k --on n1,n3").ok();

    up.signal(Signal::INT);
    let outcome = up.finish();
    outcome.ok();
    assert_mentions(&outcome.stderr, "n2");
}

fn quickstart(link: Link, summary: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/quickstart.sh");
    let scratch = Scratch::new();
    let book = book();
    scratch.write("a book.txt", &book);
    let run = |file: Option<&str>| {
        let mut up = scratch.command(&format!("up --nodes 3 {} --", link.flags()));
        Process::spawn(up.arg(script).args(file)).finish()
    };

    let report = run(Some("a book.txt")).text();
    for words in [summary, &book.len().to_string(), "B/s", "identical"] {
        assert_mentions(&report, words);
    }
    assert_mentions(&run(None).text(), "identical");
    run(Some("absent.txt")).fails(1, "absent.txt");
}

#[test]
fn quickstart_over_shm() {
    quickstart(Link::Shm, "over shm at");
}

#[test]
fn quickstart_over_tcp() {
    quickstart(Link::Tcp, "over tcp at");
}

#[test]
fn quickstart_over_encrypted_tcp() {
    quickstart(Link::Encrypted, "over tcp (encrypted) at");
}

#[test]
#[ignore = "needs a verbs device"]
fn quickstart_over_verbs() {
    quickstart(Link::Verbs, "over verbs at");
}
