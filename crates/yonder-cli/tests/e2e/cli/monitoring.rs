//! `yonder top` and `--metrics`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use yonder::{AttachOptions, Client, NodeState, Region, RegionOptions};

use crate::harness::*;

const ODD: &str = "a\"} 1\nforged{x=\"\\n é\r\u{1b}[2J";
const CONFIG: &str = r#"tenants."a\"} 1\nforged{x=\"\\n é\r\u001b[2J".socket_dir = 'odd'"#;

/// Nodes `n1` and `n2` on TCP, and a region on `n1` of the tenant [`ODD`], which is attached to `n2`.
fn start() -> (Cluster, Client, Region) {
    let mut cluster = Cluster::start(1, "--transport tcp");
    cluster.write("a.toml", CONFIG.as_bytes());
    cluster.add("n2", "--config a.toml --log-format json --metrics 127.0.0.1:0");
    let mut door = AttachOptions::default();
    door.dir = Some(cluster.path("odd"));
    let client = Client::attach(&door).unwrap();
    let region = client.create_with(4096, &RegionOptions::new().on(["n1"])).unwrap();
    (cluster, client, region)
}

/// Where a node that logs JSON serves its metrics.
fn metrics_address(node: &Process) -> String {
    eventually("the address of the metrics", || {
        let log = node.log();
        let line = log.lines().find(|line| line.contains("serving metrics")).ok_or(log.clone())?;
        let event: Value = serde_json::from_str(line).unwrap();
        Ok::<_, String>(event["address"].as_str().unwrap().to_owned())
    })
}

fn exchange(address: &str, request: &[u8]) -> std::io::Result<String> {
    let (mut socket, mut response) = (TcpStream::connect(address)?, String::new());
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(request)?;
    socket.read_to_string(&mut response).map(|_| response)
}

/// The status and the body.
fn get(address: &str, path: &str) -> (u16, String) {
    let request = format!("GET {path} HTTP/1.0\r\n\r\n");
    let response = eventually("an answer", || exchange(address, request.as_bytes()));
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[track_caller]
fn value(page: &str, series: &str) -> f64 {
    let found = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.unwrap_or_else(|| panic!("no {series} in:\n{page}")).parse().unwrap()
}

fn is_installed(program: &str) -> bool {
    let found = std::process::Command::new(program).arg("--version").output().is_ok();
    if !found {
        skip(&format!("{program} is missing; it is in Debian's package prometheus"));
    }
    found
}

#[test]
fn metrics_are_exact_outlast_a_connection_and_pass_promtool() {
    let (mut cluster, client, region) = start();
    let address = metrics_address(cluster.process("n2"));
    (0..62).for_each(|_| region.write(0, &[7; 100]).unwrap());
    (0..31).for_each(|_| region.read(0, &mut [0; 10]).unwrap());
    let door = Door::attached(&cluster.dir(), "n1");
    let echo = Echo::serve("echo", |script| Actor::spawn(&cluster, &door, script));
    cluster.attach("n2").connect("echo").unwrap().call(&[1; 5000]).unwrap();
    drop(echo);

    let page = get(&address, "/metrics").1;
    let link = |page: &str, name: &str, carries: &str| {
        value(page, &format!(r#"yonder_link_{name}{{peer="n1",link="tcp",carries="{carries}"}}"#))
    };
    let names =
        ["operations_total", "read_bytes_total", "written_bytes_total", "latency_seconds_count"];
    assert_eq!(names.map(|name| link(&page, name, "memory")), [93.0, 310.0, 6200.0, 3.0]);
    assert!(names[1..3].iter().all(|name| (5000.0..6000.0).contains(&link(&page, name, "calls"))));
    let label = "{tenant=\"a\\\"} 1\\nforged{x=\\\"\\\\n é\r\u{1b}[2J\"}";
    let tenant = names.map(|name| value(&page, &format!("yonder_tenant_{name}{label}")));
    assert_eq!(tenant, [93.0, 310.0, 6200.0, 3.0]);
    assert!(!page.contains("\nforged"));

    // The 94th operation is timed too, and its holder is stopped for longer than this limit.
    cluster.pause("n1");
    let write = region.write_async(0, client.buffer(8).unwrap());
    let posted = || link(&get(&address, "/metrics").1, "operations_total", "memory");
    until("the write's posting", posted, |count| *count == 94.0);
    std::thread::sleep(Duration::from_millis(200));
    cluster.resume("n1");
    write.wait().unwrap();
    let sum = |page: &str| link(page, "latency_seconds_sum", "memory");
    assert!(sum(&get(&address, "/metrics").1) - sum(&page) >= 0.2);

    cluster.kill("n1");
    cluster.restart("n1");
    let options = RegionOptions::new().on(["n1"]);
    eventually("n1's return", || client.create_with(8, &options)).write(0, b"x").unwrap();
    let page = get(&address, "/metrics").1;
    assert_eq!(link(&page, "operations_total", "memory"), 95.0);

    if is_installed("promtool") {
        cluster.write("page", page.as_bytes());
        let mut check = cluster.program("promtool".as_ref());
        check.args(["check", "metrics"]).stdin(File::open(cluster.path("page")).unwrap());
        Process::spawn(&mut check).finish().ok();
    }
}

#[test]
fn prometheus_scrapes_a_node_and_keeps_its_types_and_names() {
    if !is_installed("prometheus") {
        return;
    }
    let (cluster, _client, region) = start();
    region.write(0, b"x").unwrap();
    let targets = [metrics_address(cluster.process("n2"))];
    let job = json!({"job_name": "yonder", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    cluster.write("prometheus.yml", json!({"scrape_configs": [job]}).to_string().as_bytes());
    let own = TcpListener::bind((cluster.host(), 0)).unwrap().local_addr().unwrap().to_string();
    let mut command = cluster.program("prometheus".as_ref());
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let _prometheus = Process::spawn(command.args(["--web.listen-address", &own]));

    let ask = |path: &str| {
        let answer = serde_json::from_str::<Value>(&get(&own, &format!("/api/v1/{path}")).1);
        answer.unwrap_or_default()["data"].take()
    };
    let query = || ask("query?query=yonder_tenant_latency_seconds_count")["result"][0].clone();
    let series = until("a scrape", query, Value::is_object);
    assert_eq!(json!([series["metric"]["tenant"], series["value"][1]]), json!([ODD, "1"]));
    let metadata = ask("metadata");
    for (name, kind) in [
        ("yonder_link_operations_total", "counter"),
        ("yonder_link_latency_seconds", "histogram"),
        ("yonder_memory_used_bytes", "gauge"),
    ] {
        assert_eq!(metadata[name][0]["type"], kind, "{name}");
    }
}

#[test]
fn health_follows_the_directory_and_a_clean_stop_is_not_held_up() {
    let mut cluster = Cluster::start(1, "");
    cluster.pause("n1");
    let flags = format!("--join {} --log-format json --metrics 127.0.0.1:0", cluster.address("n1"));
    cluster.launch("n2", &flags);
    let address = metrics_address(cluster.process("n2"));
    let await_health = |status| until("health", || get(&address, "/health"), |it| it.0 == status);
    assert_mentions(&await_health(503).1, "not a member");
    assert_eq!(value(&get(&address, "/metrics").1, "yonder_directory_up"), 0.0);
    cluster.resume("n1");
    await_health(200);
    cluster.kill("n1");
    assert_mentions(&await_health(503).1, "directory");
    assert_eq!(get(&address, "/live").0, 200);
    cluster.restart("n1");
    await_health(200);

    cluster.run(&format!("node --name n3 --metrics {address}")).fails(1, "cannot serve metrics");
    let _idle = TcpStream::connect(&address).unwrap();
    cluster.stop("n2").ok();
    assert!(!cluster.dir().join("n2.sock").exists());
}

#[test]
fn slow_and_senseless_clients_cost_the_node_little() {
    let cluster = Cluster::start(1, "--log-format json --metrics 127.0.0.1:0");
    let (node, address) = (cluster.process("n1"), metrics_address(cluster.process("n1")));
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", node.id())).unwrap().count();
    let before = descriptors();
    let dawdle = |_| {
        let mut socket = TcpStream::connect(&address).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.1\r\nX: ").map(|()| socket).unwrap()
    };
    let _slow: Vec<_> = (0..100).map(dawdle).collect();
    assert_eq!(get(&address, "/health?verbose"), (200, "ok\n".to_owned()));
    assert!(descriptors() <= before + 34, "{before} became {}", descriptors());

    let endless = [b"GET / HTTP/1.1\r\nX: ", &[b'x'; 20 * KIB][..]].concat();
    for (request, status) in [
        (&b"\x16\x03\x01\x02\x00\x01"[..], "400"),
        (b"GET /\xff\0 HTTP/9\r\n\r\n", "400"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", "405"),
        (b"GET /../key HTTP/1.1\r\n\r\n", "404"),
        (&endless, "431"),
    ] {
        assert_eq!(&exchange(&address, request).unwrap()[9..12], status);
    }
    assert!(exchange(&address, b"HEAD /metrics HTTP/1.1\r\n\r\n").unwrap().ends_with("\r\n\r\n"));
    // It hangs up long before it has taken all this.
    let mut flood = TcpStream::connect(&address).unwrap();
    assert!((0..256).any(|_| flood.write_all(&[b'G'; MIB]).is_err()));
    assert_eq!(get(&address, "/health").0, 200);
}

/// The sum of a rate over all of `frames`, for the rows of `table` that start at the node `n2`.
fn total(frames: &[Value], table: &str, rate: &str) -> f64 {
    let of_n2 = |frame: &Value, table: &str, key: &str| {
        let rows = frame[table].as_array().unwrap().iter().filter(|row| row["node"] == "n2");
        rows.map(|row| row[key].as_f64().unwrap()).sum::<f64>()
    };
    let amounts = frames.iter().map(|it| of_n2(it, table, rate) * of_n2(it, "nodes", "seconds"));
    amounts.sum::<f64>().round()
}

#[test]
fn tops_rates_add_up_to_what_was_done_and_it_outlives_its_node() {
    let (mut cluster, _client, region) = start();
    cluster.add("a", "");
    region.write(0, b"before it watches").unwrap();
    let top = Process::spawn(&mut cluster.command("top --json --interval 0.05"));
    let frames =
        || Vec::from_iter(top.output().lines().map(|it| serde_json::from_str(it).unwrap()));
    until("a frame", frames, |frames: &Vec<Value>| !frames.is_empty());
    (0..310).for_each(|_| region.write(0, &[0; 1000]).unwrap());
    let is_all = |frames: &Vec<Value>| total(frames, "tenants", "ops_per_s") >= 310.0;
    let count = until("all operations", frames, is_all).len();
    let seen = until("another frame", frames, |frames| frames.len() > count + 1);
    for table in ["nodes", "links", "tenants"] {
        let sums = ["ops_per_s", "written_bytes_per_s"].map(|rate| total(&seen, table, rate));
        assert_eq!(sums, [310.0, 310_000.0], "{table}");
        let rows = seen.iter().flat_map(|frame| frame[table].as_array().unwrap());
        let timed: Vec<_> = rows.filter(|row| row["samples"] != 0).collect();
        assert_eq!(timed.iter().map(|row| row["samples"].as_u64().unwrap()).sum::<u64>(), 10);
        assert!(timed.iter().all(|row| Some(1.0) < row["p50_us"].as_f64()), "{timed:?}");
    }

    cluster.kill("a");
    cluster.await_state(&cluster.attach("n1"), "a", NodeState::Down);
    let last = || frames().pop().map(|it| json!([it["via"], it["daemons_down"]]));
    until("a view from elsewhere", last, |last| *last == Some(json!(["n1", ["a"]])));
}

#[test]
fn top_redraws_only_on_a_terminal_and_keeps_names_as_text() {
    let (cluster, _client, _region) = start();
    let plain = cluster.run("top -n 2 -d 0.01").text();
    assert_eq!(plain.matches("via n1, 2 up").count(), 2, "{plain}");
    assert!(plain.contains(r"\nforged") && !plain.contains(['\x1b', '\r']), "{plain}");

    let mut script = cluster.program("script".as_ref());
    let line = format!("stty rows 5 cols 21; {} top -n 2 -d 0.01", binary().display());
    let screen = Process::spawn(script.args(["-qec", &line, "/dev/null"])).finish().text();
    assert_eq!(screen.matches("\x1b[Hvia n1, 2 up; traffi\x1b[K").count(), 2, "{screen:?}");
    assert_eq!(screen.matches('\n').count(), 8, "{screen:?}");
    cluster.run("top --interval 0").fails(2, "seconds");
}
