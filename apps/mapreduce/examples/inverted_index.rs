//! Lists each word with the files that have it.
//!
//! `inverted_index FILE...` starts a worker for each core. To use other hosts, run
//! `inverted_index --serve GROUP` on each, and then `inverted_index --group GROUP FILE...`.

use std::collections::BTreeSet;
use std::env;
use std::error::Error;
use std::io::{self, BufWriter, Write};

use serde::{Deserialize, Serialize};
use yonder_mapreduce::{Crew, CrewOptions, Emitter, Input, MapReduce, Options, Split, Worker};

#[derive(Serialize, Deserialize)]
struct Index {
    shortest_word: usize,
}

impl MapReduce for Index {
    const KIND: &'static str = "inverted-index";
    type Value = BTreeSet<usize>;
    type Output = Vec<usize>;

    fn map(&self, split: &Split<'_>, out: &mut Emitter<'_, Self>) -> yonder::Result<()> {
        let text = String::from_utf8_lossy(split.bytes).to_lowercase();
        for word in text.split(|c: char| !c.is_alphanumeric()) {
            if word.chars().count() >= self.shortest_word {
                out.emit(word.as_bytes(), BTreeSet::from([split.input]));
            }
        }
        Ok(())
    }

    fn combine(&self, into: &mut BTreeSet<usize>, other: BTreeSet<usize>) {
        into.extend(other);
    }

    fn reduce(&self, _: &[u8], files: BTreeSet<usize>) -> yonder::Result<Option<Vec<usize>>> {
        Ok(Some(files.into_iter().collect()))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let client = yonder::attach()?;
    let mut worker = Worker::new();
    yonder_mapreduce::register::<Index>(&mut worker);
    if let Some(group) = yonder_mapreduce::assigned_group() {
        return Ok(worker.serve(&client, &group)?);
    }
    let arguments: Vec<_> = env::args().skip(1).collect();
    let (workers, files) = match &arguments[..] {
        [flag, group] if flag == "--serve" => return Ok(worker.serve(&client, group)?),
        [flag, group, files @ ..] if flag == "--group" => {
            (CrewOptions::local(0).group(group, 1), files)
        }
        files => (CrewOptions::default(), files),
    };

    let inputs = files.iter().map(Input::file).collect::<Result<_, _>>()?;
    let mut crew = Crew::gather(&client, workers)?;
    let job = Index { shortest_word: 2 };
    let mut results = yonder_mapreduce::run(&mut crew, job, inputs, &Options::default())?;

    let mut out = BufWriter::new(io::stdout());
    while let Some((word, places)) = results.next_row()? {
        let names: Vec<_> = places.iter().map(|place| files[*place].as_str()).collect();
        writeln!(out, "{}\t{}", String::from_utf8_lossy(word), names.join(" "))?;
    }
    Ok(out.flush()?)
}
