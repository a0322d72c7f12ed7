//! The built-in directory's file.

use std::fs;

use yonder::MAX_RECORD_LEN;

use super::*;

#[test]
fn a_file_that_cannot_be_written_stops_only_records() {
    let mut cluster = Cluster::start(2, "");
    let client = cluster.attach("n2");
    let records = client.records();
    let obstacle = cluster.dir().join("directory.new");
    fs::create_dir(&obstacle).unwrap();
    let write = |round| records.put("big", &vec![round; MAX_RECORD_LEN]).err();
    let error = (0..99).find_map(write).expect("the file was never rewritten");
    assert!(error.may_have_happened(), "{error}");
    assert_mentions(&error.to_string(), "directory.journal");
    assert!(!records.put("other", b"").unwrap_err().may_have_happened());
    client.create("names go on", 8).unwrap();

    fs::remove_dir(obstacle).unwrap();
    eventually("saving again", || records.put("big", b"small"));
    cluster.kill("n1");
    cluster.restart("n1");
    assert_eq!(value(&records, "big").unwrap(), b"small");
    assert_eq!(value(&records, "other"), None);
}

#[test]
fn a_torn_file_opens_and_a_damaged_one_is_left_alone() {
    let mut cluster = Cluster::start(1, "");
    cluster.attach("n1").records().put("kept", b"yes").unwrap();
    cluster.kill("n1");
    let whole = cluster.read("cluster/directory.journal");
    let mut damaged = whole.clone();
    damaged[40] ^= 1;
    cluster.write("cluster/directory.journal", &damaged);
    cluster.run("node --name n1").fails(1, "damaged in line 2");
    assert_same(&cluster.read("cluster/directory.journal"), &damaged);

    cluster.write("cluster/directory.journal", &[&whole[..], b"0badc0de [[\"rec\0\0"].concat());
    for _ in 0..2 {
        cluster.restart("n1");
        assert_eq!(value(&cluster.attach("n1").records(), "kept").unwrap(), b"yes");
        cluster.kill("n1");
    }
}

#[test]
fn up_keeps_the_records_of_its_folder_and_not_the_members() {
    let mut cluster = Cluster::start(2, "");
    cluster.attach("n1").records().put("kept", b"yes").unwrap();
    ["n1", "n2"].iter().for_each(|name| cluster.kill(name));
    let _up = Process::spawn(&mut cluster.command("up --nodes 1"));
    eventually("n1", || Some(()).filter(|()| cluster.run("status").code == Some(0)).ok_or(()));
    let client = cluster.attach("n1");
    assert_eq!(
        (&*members(&client), value(&client.records(), "kept").unwrap()),
        ("n1 up", b"yes".into())
    );
}
