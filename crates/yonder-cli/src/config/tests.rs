use std::path::Path;
use std::time::Duration;

use clap::Parser;
use yonder::{Priority, Qos};

use super::entry::Source;
use super::reload::changes_that_wait;
use super::*;

pub const SAMPLE: &str = r#"qos = "reserved"

[tenants.web]
users = ["root", 1001]
socket_dir = "sockets/{node}/web"
memory = "1.5G"
regions = "none"
priority = "high"

[tenants.batch]
ops_per_second = 10_000
bytes_per_second = "100MiB"
weight = 3

[default_limits]
memory = 4096
regions = 10
services = 0
clients = 0x10

[audit]
file = "/var/log/{node}.audit"
accesses = true

[defences]
huge_pages = false
random_placement = true
tenant_domains = true
noise_us = 25
surge_factor = 4
sweep_pages = 100
"#;

fn load(text: &str) -> Result<Loaded> {
    let mut options = NodeOptions::daemon("n7");
    let source = Source { path: Path::new("/etc/yonder/a.toml"), text };
    Ok(Loaded { contents: file::parse(source, &mut options)?, options })
}

pub fn parse(text: &str) -> Result<NodeOptions> {
    Ok(load(text)?.options)
}

/// What a file that holds `text` adds to `yonder LINE --config FILE`, with `DIR` for its folder.
fn added(line: &str, text: &str) -> Result<String> {
    let dir = tempfile::tempdir()?;
    let (file, dir) = (dir.path().join("a.toml"), dir.path().to_str().unwrap());
    std::fs::write(&file, text)?;
    let line = format!("yonder {line} --config {}", file.display());
    let whole = complete(line.split(' ').map(OsString::from).collect())?;
    crate::Cli::try_parse_from(&whole)?;
    let whole = whole.join(" ".as_ref()).into_string().unwrap();
    Ok(whole[line.len()..].trim().replace(dir, "DIR"))
}

#[test]
fn the_node_table_stands_for_flags_that_were_not_given() {
    let text = "[node]\nname = 'a'\ndir = '{node}'\njoin = ['b:1', 'c:2']\nshared = true\n\
                transport = 'tcp'\ngid_index = 3\n";
    assert_eq!(
        added("node", text).unwrap(),
        "--name=a --dir=DIR/a --join=b:1 --join=c:2 --shared --transport=tcp --gid-index=3"
    );
    let line = "--dir d node --name z --join y:9 --transport auto --shared";
    assert_eq!(added(line, text).unwrap(), "--gid-index=3");
    assert_eq!(added("node --name z", "node.dir = '{node}'").unwrap(), "--dir=DIR/z");
    assert_eq!(added("up", "node = {memory = 0, shared = false}").unwrap(), "--memory=0");
    assert!(added("up", text).unwrap_err().to_string().contains("line 2: node.name: this is for"));
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    assert_eq!(added("node", "").unwrap(), format!("--name={host}"));
}

#[test]
fn etcd_is_set_up_from_the_file_unless_the_line_says_to_join() {
    let text = "[node]\nname = 'a'\netcd = ['https://e:1']\netcd_cert = 'c'\netcd_key = 'k'\n";
    assert_eq!(
        added("node", text).unwrap(),
        "--name=a --etcd=https://e:1 --etcd-cert=DIR/c --etcd-key=DIR/k"
    );
    assert!(!added("node --join b:1", text).unwrap().contains("--etcd="));
    let login = added("node --etcd-user u --etcd-password-file p", text);
    assert!(login.unwrap().contains("--etcd=https://e:1"));
    for (text, expected) in [
        (text.replace("etcd_key", "#"), "line 4: node.etcd_cert: this needs etcd_key too"),
        (format!("{text}join = 'b:1'"), "line 6: node.join: cannot be set together with etcd"),
        (format!("{text}forget_members = true"), "line 6: node.forget_members: unknown key"),
    ] {
        let error = added("node", &text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_packaged_file_loads_also_with_its_examples_uncommented() {
    let text = include_str!("../../../../packaging/yonder.toml");
    assert!(added("node", text).unwrap().contains("--dir=/var/lib/yonder --shared"));
    for (without, flag) in [("#etcd", "--join=192.0.2.1:7400"), ("#join", "--etcd-ca=")] {
        let all = text.replace(without, "##").replace("\n# ", "\n##").replace("\n#", "\n");
        assert!(added("node", &all).unwrap().contains(flag));
        assert_eq!(parse(&all).unwrap().tenants["web"].limits.clients, Some(64));
    }
}

#[test]
fn every_key_is_read() {
    let NodeOptions { qos, audit, defences: it, tenants, .. } = parse(SAMPLE).unwrap();
    assert_eq!(qos, Qos::Reserved);
    assert_eq!((audit.file, audit.accesses), (Some("/var/log/n7.audit".into()), true));
    assert_eq!([it.huge_pages, it.random_placement, it.tenant_domains], [false, true, true]);
    assert_eq!((it.noise, it.surge_factor, it.sweep_pages), (Duration::from_micros(25), 4, 100));

    let (web, batch) = (&tenants["web"], &tenants["batch"].limits);
    assert_eq!(web.users, ["root", "1001"]);
    assert_eq!(web.socket_dir, Some("/etc/yonder/sockets/n7/web".into()));
    assert_eq!((web.limits.memory, web.limits.priority), (Some(3 << 29), Priority::High));
    assert_eq!((batch.ops_per_second, batch.bytes_per_second), (Some(10_000), Some(100 << 20)));
    assert_eq!(batch.weight, 3);
}

#[test]
fn a_tenant_inherits_what_it_leaves_out() {
    let options = parse(SAMPLE).unwrap();
    let quotas = |it: &yonder::Limits| [it.memory, it.regions, it.services, it.clients];
    let defaults = [4096, 10, 0, 16].map(Some);
    assert_eq!(quotas(&options.default_limits), defaults);
    assert_eq!(quotas(&options.tenants["batch"].limits), defaults);
    assert_eq!(quotas(&options.tenants["web"].limits), [Some(3 << 29), None, Some(0), Some(16)]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let read = |text: &str| format!("{:?}", parse(text).map_err(|error| error.to_string()));
    for text in [SAMPLE, "\n\n[audit]\nfiel = 1\n", "\nqos = off\n"] {
        assert_eq!(read(&windows(text)), read(text));
    }
}

#[test]
fn errors_name_the_file_line_and_key() {
    for (text, expected) in [
        ("\nqoss = 'off'", "line 2: qoss: unknown key"),
        ("qos = 'fast'", "line 1: qos: \"fast\" is not one of"),
        ("[node]\nlisen = 'a:1'", "line 2: node.lisen: unknown key; expected one of name, listen"),
        ("[node]\nconfig = 'b.toml'", "line 2: node.config: unknown key"),
        ("[node]\nname = 'a b'", "line 2: node.name: expected 1 to 63 letters"),
        ("[node]\nlisten = 7400", "line 2: node.listen: \"7400\" is not an address"),
        ("[node]\njoin = ['a:1',\n'b']", "line 3: node.join: \"b\" is not an address"),
        ("[node]\ntransport = 'ib'", "line 2: node.transport: \"ib\" is not one of auto, shm"),
        ("[node]\nconnections = 5", "line 2: node.connections: 5 is not in 1..=4"),
        ("[node]\nmemory = 'lots'", "line 2: node.memory: expected a size"),
        ("[node]\nshared = 'yes'", "line 2: node.shared: expected true or false"),
        ("[node]\ndevice = ['a']", "line 2: node.device: expected a string or a number"),
        ("[node]\nlog_level = 'loud'", "line 2: node.log_level: expected off"),
        ("audit = true", "line 1: audit: expected a table"),
        ("[audit]\naccesses = 'yes'", "line 2: audit.accesses: expected true or false"),
        ("[audit]\nfile = ''", "line 2: audit.file: the path is empty"),
        ("[defences]\n\nnoise_us = 10001", "line 3: defences.noise_us: expected"),
        ("[defences]\nnoise = 1", "line 2: defences.noise: unknown key"),
        ("[default_limits]\nusers = []", "line 2: default_limits.users: unknown key"),
        ("[tenants.a]\nmemroy = 1", "line 2: tenants.a.memroy: unknown key"),
        ("[tenants.a]\nmemory = -1", "line 2: tenants.a.memory: expected a size"),
        ("[tenants.a]\nmemory = 64MiB", "in `memory = 64MiB`"),
        ("[tenants.a]\nweight = 0", "line 2: tenants.a.weight: expected"),
        ("[tenants.a]\nops_per_second = 0", "line 2: tenants.a.ops_per_second: a rate of 0"),
        ("[tenants.a]\nusers = 'root'", "line 2: tenants.a.users: expected a list"),
        ("[tenants.a]\nweight = 1\nweight = 2", "line 3: duplicate key, in `weight = 2`"),
        ("[tenants.'a/b']", "line 1: tenants.a/b: a tenant's name"),
        ("[tenants]\nb.users = [7]\na.users = [\n'7']", "line 4: tenants.a.users: the user \"7\""),
        ("[tenants]\na.socket_dir = 's'\nb.socket_dir = './s/'", "belongs to tenant \"a\""),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.starts_with("/etc/yonder/a.toml, line "), "{error}");
        assert!(error.contains(expected), "{text:?} gave: {error}");
    }
}

#[test]
fn changes_that_a_reload_cannot_make_are_named() {
    let old = load(SAMPLE).unwrap();
    let after = |from, to| {
        Vec::from_iter(changes_that_wait(&old, &load(&SAMPLE.replace(from, to)).unwrap()))
    };
    assert_eq!(after("[audit]", "[node]\nmemory = 1\n[audit]"), ["node.memory"]);
    assert_eq!(after("weight = 3", "weight = 4"), [""; 0]);
    assert_eq!(after("reserved", "off"), ["qos"]);
    assert_eq!(after("accesses = true", ""), ["audit"]);
    assert_eq!(after("noise_us = 25", ""), ["defences"]);
    assert_eq!(after(".web]", ".www]"), ["tenants.web.socket_dir", "tenants.www.socket_dir"]);
}
