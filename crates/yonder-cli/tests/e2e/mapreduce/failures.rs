//! Deaths and interrupts, while the command waits for the rest of its input.

use std::fs;

use rustix::process::Signal;
use yonder_mapreduce::Worker;

use super::*;

/// Two workers of a group, on `n2` and `n3`.
struct Site {
    workers: [Process; 2],
    text: Vec<u8>,
    cluster: Cluster,
}

impl Site {
    fn start(link: Link) -> Self {
        let cluster = Cluster::start(3, &format!("{} --memory 4M", link.flags()));
        let workers = ["n2", "n3"].map(|node| worker(&cluster, node));
        Self { workers, text: prose(MIB), cluster }
    }

    /// Returns once each worker has been given splits, as the text is many times the pipe's size.
    fn begin(&self, flags: &str) -> (Process, PipeWriter) {
        let (master, mut pipe) = count_pipe(&self.cluster, flags);
        pipe.write_all(&self.text).unwrap();
        assert_ne!(names(&self.cluster.attach("n1")), [""; 0]);
        (master, pipe)
    }

    fn end(&self, (master, mut pipe): (Process, PipeWriter)) -> Outcome {
        // A job that fails stops reading.
        let _ = pipe.write_all(&self.text);
        drop(pipe);
        master.finish()
    }

    #[track_caller]
    fn ends_well(&self, job: (Process, PipeWriter)) {
        let outcome = self.end(job);
        assert_same(outcome.ok(), &printed(&self.text, 2));
        assert_mentions(&outcome.stderr, "its tasks run again");
        await_no_regions(&self.cluster);
    }
}

fn children(parent: &Process) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.id())).unwrap().flatten();
    let lists: String =
        threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn a_dead_workers_tasks_run_again() {
    for link in [Link::Shm, Link::Tcp] {
        let site = Site::start(link);
        let job = site.begin("--group workers");
        site.workers[0].signal(Signal::KILL);
        site.ends_well(job);

        // The last one leaves, and the job waits for another.
        let job = site.begin("--group workers");
        site.workers[1].signal(Signal::TERM);
        site.workers[1].finish().ok();
        let _newcomer = worker(&site.cluster, "n2");
        site.ends_well(job);
    }
}

#[test]
fn local_workers_are_replaced() {
    let site = Site::start(Link::Shm);
    let job = site.begin("--workers 2");
    let workers = children(&job.0);
    assert_eq!(workers.len(), 2);
    workers.into_iter().for_each(kill);
    site.ends_well(job);
}

#[test]
fn a_paused_workers_tasks_run_again() {
    let site = Site::start(Link::Tcp);
    let job = site.begin("--group workers --silence 3");
    site.workers[0].pause();
    site.ends_well(job);
}

#[test]
fn the_tasks_of_a_dead_nodes_worker_run_again() {
    // The one local worker is on `n2`, and its replacement must go elsewhere.
    for flags in ["--group workers", "--workers 1"] {
        let mut site = Site::start(Link::Tcp);
        let job = site.begin(flags);
        site.cluster.kill("n2");
        site.ends_well(job);
    }
}

#[test]
fn a_newcomer_that_refuses_the_job_is_passed_over() {
    let site = Site::start(Link::Shm);
    let job = site.begin("--group workers --workers 1");
    let door = Door::attached(&site.cluster.dir(), "n1");
    let mut stranger = Actor::spawn(&site.cluster, &door, |parent| {
        Worker::new().serve_with(&parent.connect(), "workers", || parent.say("ready")).unwrap();
    });
    stranger.expect("ready");
    kill(children(&job.0)[0]);
    site.ends_well(job);
}

#[test]
fn a_job_that_cannot_go_on_says_why() {
    let site = Site::start(Link::Shm);
    for (worker, flags, cause) in [
        (0, "--spool 1k", "its input was not kept: the spool is limited to 1024 bytes"),
        (1, "--patience 0.2", "has 0 of 1 workers"),
    ] {
        let job = site.begin(&format!("--group workers {flags}"));
        site.workers[worker].signal(Signal::KILL);
        site.end(job).fails(1, cause);
        await_no_regions(&site.cluster);
    }
}

#[test]
fn an_interrupted_or_killed_master_leaves_nothing_behind() {
    let site = Site::start(Link::Tcp);
    for signal in [Signal::INT, Signal::KILL] {
        let (master, _pipe) = site.begin("--group workers --workers 1");
        let local = children(&master)[0];
        master.signal(signal);
        let outcome = master.finish();
        assert_eq!((outcome.code, &outcome.stdout[..], &outcome.stderr[..]), (None, &[][..], ""));
        if signal == Signal::INT {
            assert_eq!(names(&site.cluster.attach("n1")), [""; 0]);
        }
        await_no_regions(&site.cluster);
        until("the local worker ending", || is_running(local), |is_running| !is_running);
    }
    assert_same(site.end(site.begin("--group workers")).ok(), &printed(&site.text, 2));
}

#[test]
fn an_interrupt_ends_a_cluster_of_its_own() {
    let (scratch, (reader, mut pipe)) = (Scratch::new(), io::pipe().unwrap());
    let temporary = scratch.path("tmp");
    fs::create_dir(&temporary).unwrap();
    let mut command = scratch.command("wordcount - --workers 2");
    let master = Process::spawn(command.env("TMPDIR", &temporary).stdin(reader));
    drop(command);
    pipe.write_all(&prose(MIB)).unwrap();
    let (family, files) = (children(&master), || fs::read_dir(&temporary).unwrap().count());
    assert_eq!((family.len(), files()), (3, 1));
    master.signal(Signal::INT);
    assert_eq!((master.finish().code, files()), (None, 0));
    until("its children ending", || family.iter().any(|pid| is_running(*pid)), |any| !any);
}
