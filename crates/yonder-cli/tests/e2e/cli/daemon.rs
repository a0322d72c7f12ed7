//! `yonder node` as a service: its unit, its file, its log and its end; and completions.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use yonder::NodeState;

use crate::harness::*;

const UNIT: &str = include_str!("../../../../../packaging/yonder.service");
const CONFIG: &str = include_str!("../../../../../packaging/yonder.toml");

fn await_log(process: &Process, words: &str) {
    until(words, || process.log(), |log| log.contains(words));
}

/// The events of a log in JSON that have this message.
fn events(log: &str, message: &str) -> Vec<Value> {
    let all = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    all.filter(|event| event["message"] == message).collect()
}

#[test]
fn the_units_commands_start_reload_and_stop_a_node_with_the_packaged_file() {
    let scratch = Scratch::new();
    let config = CONFIG.replace("/var/lib/yonder", "cluster").replace("1:7400", "1:0");
    scratch.write("yonder.toml", config.as_bytes());
    let command = |key: &str| {
        let line = UNIT.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        line.strip_prefix("=/usr/bin/yonder").unwrap().replace("/etc/yonder/", "")
    };
    let manager = UnixDatagram::bind(scratch.path("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut state = [0; 1024];
        manager.recv(&mut state).map(|len| String::from_utf8_lossy(&state[..len]).into_owned())
    };
    let mut start = scratch.command(&command("ExecStart"));
    let node = Process::spawn(start.env("NOTIFY_SOCKET", "notify").env_remove("YONDER_DIR"));
    assert_mentions(&hear().unwrap(), "STATUS=joining");
    assert!(hear().unwrap().starts_with("READY=1\n"));
    // Ready means that clients can attach.
    assert_eq!(scratch.run("status --json").json()["nodes"][0]["pid"], node.id());

    assert_mentions(&scratch.run(&command("ExecReload")).text(), "valid");
    scratch.write("yonder.toml", config.replace("shared =", "shard =").as_bytes());
    scratch.run(&command("ExecReload")).fails(1, "yonder.toml, line 11: node.shard");
    scratch.write("yonder.toml", &config.as_bytes()[..100]);
    scratch.run(&command("ExecReload")).fails(1, "sets nothing");

    node.signal(Signal::TERM);
    assert_eq!(hear().unwrap(), "STOPPING=1");
    node.finish().ok();
}

#[test]
fn systemd_accepts_the_unit() {
    let scratch = Scratch::new();
    let unit = UNIT.replace("/usr/bin/yonder", binary().to_str().unwrap());
    scratch.write("yonder.service", unit.as_bytes());
    let mut verify = scratch.program("systemd-analyze".as_ref());
    let Ok(verdict) = verify.args(["verify", "./yonder.service"]).output() else {
        return skip("checking the unit needs systemd-analyze");
    };
    // It only warns of a key or value that it doesn't know.
    let complaints = String::from_utf8_lossy(&verdict.stderr);
    assert!(verdict.status.success() && !complaints.contains("yonder.service"), "{complaints}");
}

#[test]
fn sigterm_leaves_the_cluster_at_once_and_removes_the_sockets() {
    let mut cluster = Cluster::start(1, "");
    cluster.write("a.toml", b"node.log_format = 'json'\ntenants.web.socket_dir = 'web'");
    cluster.add("n2", "--config a.toml");
    let (observer, _busy) = (cluster.attach("n1"), cluster.attach("n2").create("r", 64).unwrap());
    let sockets = [cluster.dir().join("n2.sock"), cluster.path("web/n2.sock")];
    assert!(sockets.iter().all(|socket| socket.exists()));

    let end = cluster.stop("n2");
    end.ok();
    // A node that merely dies stays listed as up for a moment, so this does not wait.
    assert_eq!(observer.status().unwrap().nodes[1].state, NodeState::Down);
    await_log(cluster.process("n1"), r#"a node is down peer="n2""#);
    assert_mentions(&cluster.process("n1").log(), r#"a node is up peer="n2""#);
    assert!(!sockets.iter().any(|socket| socket.exists()));
    let [started, stopping] = ["started", "stopping"].map(|it| events(&end.stderr, it).remove(0));
    assert_eq!(
        json!([started["level"], started["node"], started["address"], stopping["signal"]]),
        json!(["INFO", "n2", cluster.address("n2"), "SIGTERM"])
    );
}

#[test]
fn a_reload_from_a_half_written_file_lifts_no_limit() {
    let mut cluster = Cluster::empty();
    let head = "# Ours.\n[node]\nmemory = '1M'\n";
    cluster.write("a.toml", format!("{head}[default_limits]\nregions = 3\n").as_bytes());
    cluster.launch("n1", "--config a.toml");
    cluster.await_ready("n1");
    let (node, client) = (cluster.process("n1"), cluster.attach("n1"));
    for (count, text) in (1..).zip(["", "# Ou", head]) {
        cluster.write("a.toml", text.as_bytes());
        node.signal(Signal::HUP);
        until("a refusal", || node.log(), |log| log.matches("half written").count() == count);
        assert_eq!(client.limits("web").unwrap().regions, Some(3));
    }
    cluster.write("a.toml", b"[tenants]\n");
    node.signal(Signal::HUP);
    await_log(node, "reloaded the configuration");
    assert_mentions(&node.log(), r#"a change takes a restart key="node.memory""#);
    assert_eq!(client.limits("web").unwrap().regions, None);
}

#[test]
fn a_name_cannot_forge_a_line_of_the_log() {
    let name = "a\nFORGED\r\u{85}\u{2028}\u{1b}[2J\"";
    let tenant = r#"tenants."a\nFORGED\r\u0085\u2028\u001b[2J\"""#;
    for format in ["text", "json"] {
        let scratch = Scratch::new();
        scratch.write("a.toml", b"");
        let mut command = scratch.command("node --name n1 --config a.toml");
        let node = Process::spawn(command.env("YONDER_LOG_FORMAT", format));
        node.line_after("n1 ready");
        // The name gets into a message, and then into a field.
        for (key, answer) in [("colour", "keeping the old"), ("socket_dir", "reloaded")] {
            fs::write(scratch.path("a.toml"), format!("{tenant}.{key} = 'x'")).unwrap();
            node.signal(Signal::HUP);
            await_log(&node, answer);
        }
        let log = node.log();
        assert_eq!(log.matches("FORGED").count(), 2, "{log}");
        assert!(log.lines().all(|line| line.starts_with(['2', '{'])), "{log}");
        assert!(!log.contains(['\r', '\u{85}', '\u{2028}', '\u{1b}']), "{log:?}");
        if format == "json" {
            let key = format!("tenants.{name}.socket_dir");
            assert_eq!(events(&log, "a change takes a restart")[0]["key"], key);
            // The last words of a node that fails are an event too.
            let second = Process::spawn(&mut scratch.command("node --name n1 --log-format json"));
            let error: Value = serde_json::from_str(&second.finish().stderr).unwrap();
            assert_mentions(error["message"].as_str().unwrap(), "already running");
        }
    }
}

#[test]
fn bash_completes_commands_options_and_values() {
    let scratch = Scratch::new();
    let script = scratch.run("completions bash").text();
    let ask = r#"COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        read -ra how < <(complete -p yonder | grep -o -- '-F .*')
        "${how[1]}" yonder "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    scratch.write("ask.sh", (script + ask).as_bytes());
    for (line, words) in [
        ("yonder reg", "region"),
        ("yonder region mo", "move"),
        ("yonder node --key-f", "--key-file"),
        ("yonder up --transport v", "verbs"),
    ] {
        let mut bash = Command::new("bash");
        bash.arg(scratch.path("ask.sh")).args(line.split(' '));
        assert_eq!(Process::spawn(&mut bash).finish().text().trim(), words, "{line}");
    }
    assert!(scratch.run("completions zsh").text().starts_with("#compdef yonder"));
    scratch.run("completions cmd").fails(2, "fish");
}
