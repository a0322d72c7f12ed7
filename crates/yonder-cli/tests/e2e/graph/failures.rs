//! Deaths and interrupts, in the middle of a job that would never end.

use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// Two workers of a group, on `n2` and `n3`.
struct Team {
    workers: [Process; 2],
    file: String,
    cluster: Cluster,
}

impl Team {
    fn start(link: Link) -> Self {
        let cluster = Cluster::start(3, &link.flags());
        let workers = ["n2", "n3"].map(|node| start_worker(&cluster, node));
        Self { workers, file: Graph::random(1, 3000, true).save(&cluster), cluster }
    }

    /// Returns once the graph is loaded.
    fn run_for_ever(&self, flags: &str) -> Process {
        let (file, iterations) = (&self.file, u64::MAX);
        let line = format!("graph pagerank {file} --iterations {iterations} --stats {flags}");
        let master = Process::spawn(&mut self.cluster.command(&line));
        let look = || (master.has_exited(), stage(&master.log(), "load"));
        let (has_exited, _) = until("loading", look, |(is_over, it)| *is_over || it.is_some());
        assert!(!has_exited);
        assert_ne!(names(&self.cluster.attach("n1")), [""; 0]);
        master
    }
}

#[test]
fn a_workers_death_ends_the_job() {
    for (engine, link) in ENGINES.into_iter().flat_map(|it| [(it, Link::Shm), (it, Link::Tcp)]) {
        let team = Team::start(link);
        let master = team.run_for_ever(&format!("--group workers --engine {engine}"));
        team.workers[1].signal(Signal::KILL);
        let cause = format!("(process {} on node \"n3\") has died", team.workers[1].id());
        master.finish().fails(1, &cause);
        await_nothing_left(&team.cluster);
        team.cluster.run(&format!("graph wcc {} --group workers", team.file)).ok();
        assert!(!team.workers[0].has_exited());
    }
}

#[test]
fn the_engines_keep_their_slots_in_different_places() {
    let team = Team::start(Link::Shm);
    let client = team.cluster.attach("n1");
    for (engine, spaces) in [("regions", 0), ("dsm", 2)] {
        let master = team.run_for_ever(&format!("--group workers --engine {engine}"));
        assert_eq!(yonder_dsm::Space::list(&client).unwrap().len(), spaces);
        let boards = names(&client).into_iter().filter(|name| name.contains(".board"));
        assert_eq!(boards.count(), 2 - spaces);
        drop(master);
        await_nothing_left(&team.cluster);
    }
    until("the spaces going", || yonder_dsm::Space::list(&client).unwrap().len(), |it| *it == 0);
}

#[test]
fn a_local_workers_death_ends_the_job_and_the_others() {
    let team = Team::start(Link::Shm);
    for engine in ENGINES {
        let master = team.run_for_ever(&format!("--workers 3 --engine {engine}"));
        let threads = fs::read_dir(format!("/proc/{}/task", master.id())).unwrap().flatten();
        let lists: String =
            threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
        let workers: Vec<u32> = lists.split_whitespace().map(|it| it.parse().unwrap()).collect();
        assert_eq!(workers.len(), 3);
        kill_process(Pid::from_raw(workers[1] as i32).unwrap(), Signal::KILL).unwrap();
        master.finish().fails(1, &format!("(process {} on node", workers[1]));
        assert!(!workers.into_iter().any(is_running));
        await_nothing_left(&team.cluster);
    }
}

#[test]
fn a_paused_worker_is_given_up() {
    for engine in ENGINES {
        let team = Team::start(Link::Tcp);
        let master = team.run_for_ever(&format!("--group workers --silence 3 --engine {engine}"));
        team.workers[0].pause();
        master.finish().fails(1, "has died");
        team.workers[0].signal(Signal::CONT);
        await_nothing_left(&team.cluster);
    }
}

#[test]
fn a_pause_past_the_usual_timeout_is_outlasted() {
    let team = Team::start(Link::Tcp);
    let client = team.cluster.attach("n1");
    let _masters = ENGINES.map(|it| team.run_for_ever(&format!("--group workers --engine {it}")));
    let board = names(&client).into_iter().find(|name| name.ends_with(".board0")).unwrap();
    let board = client.open(&board).unwrap();
    let name = yonder_dsm::Space::list(&client).unwrap().remove(0).name;
    let options = yonder_dsm::OpenOptions::new().explicit_pull().any_address();
    let space = yonder_dsm::Space::open_with(&client, &name, &options).unwrap();
    // A slot starts with the number of its step.
    let steps = || {
        let [mut first, mut second] = [[0; 8]; 2];
        board.read(0, &mut first).and(space.read(0, &mut second)).unwrap();
        [first, second].map(u64::from_le_bytes)
    };
    until("the jobs running", steps, |steps| !steps.contains(&0));
    team.workers.iter().for_each(Process::pause);
    thread::sleep(Duration::from_millis(10_500));
    team.workers.iter().for_each(|worker| worker.signal(Signal::CONT));
    let [first, second] = steps();
    until("the jobs going on", steps, |now| now[0] > first + 20 && now[1] > second + 20);
}

#[test]
fn a_nodes_death_ends_the_job() {
    for engine in ENGINES {
        let mut team = Team::start(Link::Tcp);
        let master = team.run_for_ever(&format!("--group workers --engine {engine}"));
        team.cluster.kill("n2");
        master.finish().fails(1, "n2");
        await_nothing_left(&team.cluster);
    }
}

#[test]
fn a_masters_end_leaves_nothing_behind() {
    let team = Team::start(Link::Shm);
    for engine in ENGINES {
        for (signal, who) in [
            (Signal::INT, "--group workers"),
            (Signal::KILL, "--group workers"),
            (Signal::INT, "--workers 2"),
            (Signal::KILL, "--workers 2"),
        ] {
            let master = team.run_for_ever(&format!("{who} --engine {engine}"));
            master.signal(signal);
            let outcome = master.finish();
            assert_eq!((outcome.code, &outcome.stdout[..]), (None, &[][..]));
            await_nothing_left(&team.cluster);
        }
    }
}
