//! `--config` and `--shared`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

fn config(regions: &str) -> Vec<u8> {
    format!("[tenants.web]\nsocket_dir = 'web'\nregions = {regions}\n").into_bytes()
}

/// The limit on `web`'s regions at each node.
fn quotas(scratch: &Scratch) -> Vec<Value> {
    let listing = scratch.run("tenant ls --json").json();
    let ours = listing["tenants"].as_array().unwrap().iter().filter(|it| it["tenant"] == "web");
    ours.map(|it| it["limits"]["regions"].clone()).collect()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_bad_file_starts_nothing() {
    let scratch = Scratch::new();
    scratch.write("bad.toml", &config("'many'"));
    for command in ["node --name n1", "up -- true"] {
        let run = |file| scratch.run(&command.replacen(' ', &format!(" --config {file} "), 1));
        run("bad.toml").fails(1, "bad.toml, line 3: tenants.web.regions");
        run("absent.toml").fails(1, "absent.toml");
    }
    assert!(!scratch.dir().exists());
}

#[test]
fn paths_start_at_the_files_folder_and_can_name_the_node() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("etc")).unwrap();
    let text = "audit.file = '{node}.jsonl'\ntenants.web.socket_dir = 'web-{node}'\n";
    scratch.write("etc/a.toml", text.as_bytes());
    let line = "up --nodes 2 --config etc/a.toml -- yonder region create r 64 --dir etc/web-n2";
    scratch.run(line).ok();
    let log = String::from_utf8(scratch.read("etc/n2.jsonl")).unwrap();
    let mut events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert!(events.any(|it| it["event"] == "create" && it["tenant"] == "web"), "{log}");
}

#[test]
fn a_hangup_reloads_every_node_and_a_bad_file_changes_nothing() {
    for rest in ["", "-- sh wait.sh"] {
        let scratch = Scratch::new();
        scratch.write("wait.sh", b"echo 2 nodes ready; exec sleep 600");
        scratch.write("a.toml", &config("1"));
        let up =
            Process::spawn(&mut scratch.command(&format!("up --nodes 2 --config a.toml {rest}")));
        up.line_after("2 nodes ready");
        scratch.run("region create first 64 --on n1 --dir web").ok();
        scratch.run("region create second 64 --on n1 --dir web").fails(1, "regions");

        scratch.write("a.toml", &[config("5"), b"colour = 'red'\n".to_vec()].concat());
        up.signal(Signal::HUP);
        let complaint = "keeping the old configuration: a.toml, line 4: tenants.web.colour";
        for log in ["cluster/n1.log", "cluster/n2.log"] {
            let read = || String::from_utf8(scratch.read(log)).unwrap();
            until("the node's complaint", read, |log| log.contains(complaint));
        }
        assert_eq!(quotas(&scratch), [1, 1]);

        scratch.write("a.toml", &config("2"));
        up.signal(Signal::HUP);
        until("the new quota", || quotas(&scratch), |now| *now == [2, 2]);
        scratch.run("region create second 64 --on n1 --dir web").ok();
        up.signal(Signal::TERM);
        assert_mentions(&up.finish().stderr, complaint);
    }
}

#[test]
fn a_shared_clusters_temporary_folder_is_open_but_its_files_are_not() {
    let scratch = Scratch::new();
    scratch.write("wait.sh", br#"echo "in $YONDER_DIR"; exec sleep 600"#);
    let private = scratch.path("private");
    fs::create_dir(&private).unwrap();
    fs::set_permissions(&private, fs::Permissions::from_mode(0o700)).unwrap();
    let mut command = scratch.command("up --nodes 2 --shared -- sh wait.sh");
    command.env_remove("YONDER_DIR").env("XDG_RUNTIME_DIR", &private).env("TMPDIR", &private);
    let up = Process::spawn(&mut command);
    let dir = up.line_after("in ");
    let _cleanup = Cleanup::new(["rm", "-rf", &dir]);
    let dir = Path::new(&dir);

    assert!(dir.ancestors().all(|folder| mode(folder) & 0o001 != 0), "{dir:?}");
    assert_eq!(mode(&dir.join("n2.sock")), 0o666);
    for file in ["key", "n1.log", "n2.log", "n1.audit"] {
        assert_eq!(mode(&dir.join(file)), 0o600, "{file}");
    }
    up.signal(Signal::TERM);
    let _ = up.finish();
    assert!(!dir.exists());

    let hidden = scratch.run("up --nodes 1 --shared --dir private/cluster -- true");
    hidden.ok();
    assert_mentions(&hidden.stderr, "other users cannot reach");
}
