//! What a node says when it cannot use etcd.

use super::*;

#[test]
fn a_wrong_setting_is_named() {
    let (etcd, cluster) = (Etcd::secure(1, ""), Cluster::empty());
    let flags = etcd.flags();
    let without = |first: &str, next: &str| {
        let (start, end) = (flags.find(first).unwrap(), flags.find(next).unwrap_or(flags.len()));
        flags.replace(&flags[start..end], "")
    };
    cluster.write("wrong", b"wrong");
    let user = without("--etcd-user", "$");
    for (flags, cause) in [
        (flags.replace("ca.pem", "other.pem"), "--etcd-ca"),
        (flags.replace("ca.pem", "password"), "no certificate"),
        (flags.replace("client.key", "client.pem"), "no unencrypted private key"),
        (flags.replace("ca.pem", "missing.pem"), "missing.pem"),
        (flags.replace("https", "http"), "https://"),
        (without("--etcd-cert", "--etcd-user"), "--etcd-cert"),
        (user.clone(), "--etcd-user"),
        (format!("{user} --etcd-user yonder --etcd-password-file wrong"), "authentication failed"),
        (format!("{flags} --etcd-prefix /other"), "under the prefix"),
        ("--etcd ftp://host".into(), "not a URL"),
        ("--etcd http://me:secret@host".into(), "takes no password"),
    ] {
        cluster.run(&format!("node --name n1 {flags}")).fails(1, cause);
    }
    cluster.run(&format!("node --name n1 --join a:1 {flags}")).fails(2, "--join");
}

#[test]
fn a_cluster_keeps_to_its_prefix_key_and_format() {
    let etcd = Etcd::start(1, "");
    let flags = etcd.flags();
    let mut cluster = Cluster::start_in_etcd(1, &flags);
    cluster.attach("n1").records().put("whose", b"ours").unwrap();
    let neighbour = Cluster::start_in_etcd(1, &format!("{flags} --etcd-prefix /yonder-2"));
    assert_eq!(value(&neighbour.attach("n1").records(), "whose"), None);

    // Only the first node makes a key, and no other key gets in, even to an empty seat.
    let stranger = Cluster::empty();
    let start = || stranger.run(&format!("node --name n2 {flags}"));
    start().fails(1, "cannot read the cluster key");
    stranger.run("key new cluster/key").ok();
    start().fails(1, "another cluster key");
    cluster.stop("n1").ok();
    start().fails(1, "another cluster key");

    // A node that names a member needs nothing of etcd.
    cluster.restart("n1");
    cluster.add("plain", "");
    assert_eq!(value(&cluster.attach("plain").records(), "whose").unwrap(), b"ours");
    cluster.stop("n1").ok();
    etcd.control(r#"put /yonder/saved/head {"version":2}"#).ok();
    cluster.run(&format!("node --name n1 {flags}")).fails(1, "version 2, and this build reads 1");
}
