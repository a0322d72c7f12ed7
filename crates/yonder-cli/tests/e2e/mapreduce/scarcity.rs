//! Jobs on nodes that have little memory, or none.

use std::io::Cursor;
use std::time::Duration;

use yonder::ErrorKind;
use yonder_mapreduce::{Crew, CrewOptions, Input, Options, WordCount, Worker};
use yonder_workers::{Context, Handler};

use super::*;

/// Answers with the timeout of its job's client.
struct Probe;

impl Handler for Probe {
    type Task = String;
    type Answer = Duration;

    fn run(&mut self, _: String, context: &Context) -> yonder::Result<Duration> {
        Ok(context.client().timeout())
    }
}

/// A crew whose master is on `n1`, with a worker on each of `nodes`.
fn crew(cluster: &Cluster, nodes: &[&str], options: CrewOptions) -> (Crew, Vec<Actor>) {
    let spawn = |node: &&str| {
        Actor::spawn(cluster, &Door::attached(&cluster.dir(), node), |parent| {
            let mut worker = Worker::new();
            yonder_mapreduce::register::<WordCount>(worker.register("probe", |(), _| Ok(Probe)));
            // One whose node is killed fails.
            let _ = worker.serve(&parent.connect(), "counters");
        })
    };
    let workers = nodes.iter().map(spawn).collect();
    (Crew::gather(&cluster.attach("n1"), options.group("counters", nodes.len())).unwrap(), workers)
}

#[track_caller]
fn check_count(crew: &mut Crew, text: &[u8], copies: usize) {
    let mut options = Options::default();
    (options.split_size, options.table_size) = (32 * KIB, 128 * KIB);
    let inputs = vec![Input::reader("text", Cursor::new(text.repeat(copies)))];
    let mut results = yonder_mapreduce::run(crew, WordCount, inputs, &options).unwrap();
    for (word, count) in model(text) {
        assert_eq!(results.next_row().unwrap(), Some((word, &(copies as u64 * count))));
    }
    assert_eq!(results.next_row().unwrap(), None);
}

#[test]
fn full_tables_do_not_pile_up() {
    let cluster = Cluster::start(1, "--memory 1M");
    let (mut crew, _workers) = crew(&cluster, &["n1"], CrewOptions::local(0));
    // Each copy fills two tables, which together take 2.5 MB as records.
    let text: String = (0..8000).map(|number| format!("word{number} ")).collect();
    check_count(&mut crew, text.as_bytes(), 32);
}

#[test]
fn a_master_with_no_memory_outlives_a_workers_node() {
    for (stage, done) in [("map", 200 << 10), ("reduce", 2)] {
        let mut cluster = Cluster::start(1, "--transport tcp --memory 0");
        ["n2", "n3"].iter().for_each(|name| cluster.add(name, "--transport tcp"));
        let mut victim = Some(cluster.process("n2").id());
        let options = CrewOptions::local(0).on_progress(move |now| {
            if let Some(pid) = victim.take_if(|_| now.stage == stage && now.done >= done) {
                kill(pid);
                until("the node's end", || is_running(pid), |is_running| !is_running);
            }
        });
        let (mut crew, _workers) = crew(&cluster, &["n2", "n3"], options);
        check_count(&mut crew, &prose(400 * KIB), 1);
        assert!(cluster.process("n2").has_exited());
    }
}

#[test]
fn neither_a_large_task_nor_a_short_pause_costs_a_worker() {
    let (cluster, silence) = (Cluster::start(2, "--memory 1M"), Duration::from_secs(77));
    let (mut crew, _workers) = crew(&cluster, &["n2"], CrewOptions::local(0).silence(silence));
    let mut job = crew.open::<String, Duration>("probe", &()).unwrap();
    fails(job.call(0, &"x".repeat(4 * MIB)), ErrorKind::OutOfMemory);
    assert_eq!(job.call(0, &String::new()).unwrap(), PATIENCE + silence);
}
