//! Workload files.

use yonder_fuzz::Fuzz;

use super::properties::Properties;
use super::records::Records;
use super::stream::Stream;
use super::workload::{Mix, Overrides, Workload};

const SEEDS: [&str; 2] = [
    "# Mostly reads\nrecordcount=50\noperationcount=20\nworkload=site.ycsb.workloads.CoreWorkload\n\
     readproportion=0.9\nscanproportion=0\ninsertproportion=0.1\nrequestdistribution=latest\n",
    "recordcount : 7\n! Small\nfieldcount 2\nfieldlength=1\\\n  6\nmaxexecutiontime=3\n\
     readmodifywriteproportion=2\nrequestdistribution=zipfian\nreadallfields=true",
];

fn parse(text: &str) -> Result<Workload, String> {
    Workload::of(String::new(), &mut Properties::parse(text), &Overrides::default())
        .map_err(|error| error.to_string())
}

/// An error's line exists, a file reads the same with a mark and CRLF, and a workload can be planned.
#[test]
fn workloads() {
    Fuzz::from(SEEDS).most_bytes(16 << 20).run(|input| {
        let text = String::from_utf8_lossy(input);
        let parsed = parse(&text);
        if !text.contains('\r') {
            assert_eq!(parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), parsed);
        }
        if let Some(rest) = parsed.as_ref().err().and_then(|error| error.strip_prefix("line ")) {
            let line: usize = rest.split(':').next().unwrap().parse().unwrap();
            assert!((1..=text.split(['\n', '\r']).count()).contains(&line), "{rest}");
        }
        let Ok(workload) = parsed else { return false };
        let Mix { read, update, insert, read_modify_write } = workload.shares;
        assert!((read + update + insert + read_modify_write - 1.0).abs() < 1e-9);
        let small = Workload { records: workload.records.min(50), operations: 20, ..workload };
        let plan = Stream::draw(&small).plan(&Records::new(small.records), 0, 20, 16);
        assert_eq!(plan.operations(2), 20);
        true
    });
}
