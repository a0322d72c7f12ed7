//! Jobs of one's own, through the library.

use std::fs::{self, File};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use yonder::{Error, ErrorKind, Result};
use yonder_mapreduce::{
    Crew, CrewOptions, Emitter, Input, MapReduce, Options, Results, Split, WordCount, Worker,
};

use super::*;

/// Lists where each word starts, unless it occurs only once. So a split that is mapped twice shows.
#[derive(Serialize, Deserialize)]
struct Places {
    mishap: Mishap,
    /// Made by the worker that dies, so that no other does.
    grave: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Mishap {
    None,
    DeathInMap,
    DeathInReduce,
    /// The worker also adds to the input.
    DeathAndChange,
    Error,
    Panic,
}

impl Places {
    fn die_if(&self, is_due: bool) {
        if is_due && File::create_new(&self.grave).is_ok() {
            if self.mishap == Mishap::DeathAndChange {
                File::options().append(true).open("text").unwrap().write_all(b"more").unwrap();
            }
            kill(std::process::id());
        }
    }
}

impl MapReduce for Places {
    const KIND: &'static str = "places";
    type Value = Vec<u64>;
    type Output = Vec<u64>;

    fn map(&self, split: &Split<'_>, out: &mut Emitter<'_, Self>) -> Result<()> {
        assert!(split.bytes.ends_with(b"\n") && split.name.ends_with("text"));
        let is_late = split.offset > LEN as u64 / 2;
        self.die_if(is_late && matches!(self.mishap, Mishap::DeathInMap | Mishap::DeathAndChange));
        if is_late && self.mishap == Mishap::Error {
            return Err(Error::new(ErrorKind::InvalidInput, "a bad line"));
        }
        words(split.bytes).for_each(|(at, word)| out.emit(word, vec![split.offset + at]));
        Ok(())
    }

    fn combine(&self, into: &mut Vec<u64>, other: Vec<u64>) {
        into.extend(other);
    }

    fn reduce(&self, word: &[u8], mut places: Vec<u64>) -> Result<Option<Vec<u64>>> {
        assert!(self.mishap != Mishap::Panic, "a bad key");
        self.die_if(self.mishap == Mishap::DeathInReduce && word == b"w1");
        places.sort_unstable();
        Ok((places.len() > 1).then_some(places))
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| ((word.as_ptr().addr() - text.as_ptr().addr()) as u64, word))
}

const LEN: usize = 100 * KIB;

struct Site {
    crew: Crew,
    workers: Vec<Actor>,
    text: Vec<u8>,
    rig: Rig,
}

impl Site {
    fn start(setup: Setup) -> Self {
        let (rig, text) = (setup.start(), [&prose(LEN)[..], b"\n"].concat());
        rig.cluster.write("text", &text);
        let workers = ["n2", "n3", "n2"].map(|node| {
            rig.spawn_apart(node, |parent| {
                // The harness takes the usual report of a panic for a failure.
                std::panic::set_hook(Box::new(|_| ()));
                let mut worker = Worker::new();
                yonder_mapreduce::register::<Places>(&mut worker);
                worker.serve(&parent.connect(), "indexers").unwrap();
            })
        });
        let crew = Crew::gather(&rig.client, CrewOptions::local(0).group("indexers", 3)).unwrap();
        Self { crew, workers: workers.into(), text, rig }
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::file(self.rig.cluster.path("text")).unwrap()]
    }

    fn run(&mut self, mishap: Mishap, max_deaths: Option<usize>) -> Result<Results<Places>> {
        let grave = self.rig.cluster.path("grave");
        let _ = fs::remove_file(&grave);
        // Each worker publishes several tables.
        let mut options = Options::default();
        (options.split_size, options.table_size) = (4 * KIB, 64 * KIB);
        options.max_deaths = max_deaths;
        let inputs = self.inputs();
        yonder_mapreduce::run(&mut self.crew, Places { mishap, grave }, inputs, &options)
    }

    #[track_caller]
    fn check(&self, mut results: Results<Places>) {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        words(&self.text).for_each(|(at, word)| wanted.entry(word).or_default().push(at));
        for (word, places) in wanted.iter().filter(|(_, places)| places.len() > 1) {
            assert_eq!(results.next_row().unwrap(), Some((*word, places)));
        }
        assert_eq!(results.next_row().unwrap(), None);
    }
}

cases!(on [shm, tcp, verbs]: deaths_in_maps_and_reduces_change_no_result);

fn deaths_in_maps_and_reduces_change_no_result(setup: Setup) {
    let mut site = Site::start(setup);
    for mishap in [Mishap::DeathInReduce, Mishap::DeathInMap] {
        let results = site.run(mishap, None).unwrap();
        assert!(site.rig.cluster.path("grave").exists(), "{mishap:?} did not happen");
        site.check(results);
    }
    // Results need no worker.
    let results = site.run(Mishap::None, None).unwrap();
    site.workers.clear();
    site.check(results);
    until("the regions going", || names(&site.rig.client), Vec::is_empty);
}

#[test]
fn mistakes_end_the_job_and_the_crew_goes_on() {
    let mut site = Site::start(Setup::new(Link::Shm, Kind::Attached));
    let inputs = site.inputs();
    let unknown = yonder_mapreduce::run(&mut site.crew, WordCount, inputs, &Options::default());
    refused(unknown, ErrorKind::Unsupported, "wordcount");
    for (mishap, max_deaths, kind, causes) in [
        (Mishap::Error, None, ErrorKind::InvalidInput, ["text\" at byte", "a bad line"]),
        (Mishap::Panic, None, ErrorKind::Refused, ["panicked", "a bad key"]),
        (Mishap::DeathInMap, Some(0), ErrorKind::MemberLost, ["given up", "has died"]),
        (Mishap::DeathAndChange, None, ErrorKind::Io, ["text\"", "it has changed"]),
    ] {
        let error = fails(site.run(mishap, max_deaths), kind).to_string();
        causes.iter().for_each(|cause| assert_mentions(&error, cause));
        until("the regions going", || names(&site.rig.client), Vec::is_empty);
    }
    site.rig.cluster.write("text", &site.text);
    let results = site.run(Mishap::None, None).unwrap();
    site.check(results);
}

#[test]
fn the_inverted_index_runs_alone_and_in_a_group() {
    let programs = crate::cli::examples::build_examples();
    let program = programs.iter().find(|it| it.ends_with("inverted_index")).unwrap();
    let cluster = Cluster::start(1, "");
    cluster.write("a", b"Call me Ishmael.\n");
    cluster.write("b", b"I call, you answer me");
    let start = |line: &str| Process::spawn(cluster.program(program).args(line.split(' ')));
    let wanted = "answer\tb\ncall\ta b\nishmael\ta\nme\ta b\nyou\tb\n";
    assert_eq!(start("a b").finish().text(), wanted);
    let _worker = start("--serve indexers");
    assert_eq!(start("--group indexers a b").finish().text(), wanted);
}
