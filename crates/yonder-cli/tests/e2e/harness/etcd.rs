//! A real etcd cluster on loopback.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use super::cluster::own_host;
use super::{Outcome, Process, Scratch, until};

pub struct Etcd {
    /// None for a member that has been killed.
    members: Vec<Option<Process>>,
    flags: String,
    is_secure: bool,
    host: Ipv4Addr,
    scratch: Scratch,
}

impl Etcd {
    pub fn start(members: usize, flags: &str) -> Self {
        let mut etcd = Self::new(members, flags, false);
        etcd.run();
        etcd
    }

    /// With TLS, client certificates, and a user `yonder` who may use only `/yonder/`.
    pub fn secure(members: usize, flags: &str) -> Self {
        let tls = "--cert-file server.pem --key-file server.key --trusted-ca-file ca.pem";
        let flags = format!("{tls} --client-cert-auth --bcrypt-cost 4 {flags}");
        let mut etcd = Self::new(members, &flags, true);
        etcd.make_certificates();
        etcd.scratch.write("password", b"sesame\r\n");
        etcd.run();
        for line in [
            "user add root:root",
            "user grant-role root root",
            "role add yonder",
            "role grant-permission --prefix yonder readwrite /yonder/",
            "user add yonder:sesame",
            "user grant-role yonder yonder",
            "auth enable",
        ] {
            etcd.control(line).ok();
        }
        etcd
    }

    fn new(members: usize, flags: &str, is_secure: bool) -> Self {
        let members = (0..members).map(|_| None).collect();
        Self { members, flags: flags.into(), is_secure, host: own_host(), scratch: Scratch::new() }
    }

    fn run(&mut self) {
        (0..self.members.len()).for_each(|member| self.launch(member));
        until("etcd starting", || self.control("get anything").code, |code| *code == Some(0));
    }

    /// Starts a member, with the data that it had.
    pub fn launch(&mut self, member: usize) {
        let peer = |member| format!("http://{}:{}", self.host, 2390 + member);
        let peers: Vec<_> =
            (0..self.members.len()).map(|it| format!("m{it}={}", peer(it))).collect();
        let (own, url) = (peer(member), self.url(member));
        let line = format!(
            "--name m{member} --initial-cluster {} --listen-peer-urls {own} \
             --initial-advertise-peer-urls {own} --listen-client-urls {url} \
             --advertise-client-urls {url} --logger zap --log-level error {}",
            peers.join(","),
            self.flags
        );
        let mut command = self.scratch.program(Path::new("etcd"));
        self.members[member] = Some(Process::spawn(command.args(line.split_whitespace())));
    }

    pub fn kill(&mut self, member: usize) {
        self.members[member] = None;
    }

    pub fn process(&self, member: usize) -> &Process {
        self.members[member].as_ref().expect("the member is not running")
    }

    pub fn leader(&self) -> usize {
        let look = || {
            let statuses = self.control("endpoint status -w json").stdout;
            let statuses: Vec<serde_json::Value> = serde_json::from_slice(&statuses).ok()?;
            let leads = |it: &&serde_json::Value| {
                it["Status"]["leader"] == it["Status"]["header"]["member_id"]
            };
            let url = &statuses.iter().find(leads)?["Endpoint"];
            (0..self.members.len()).find(|&member| *url == self.url(member))
        };
        until("etcd having a leader", look, Option::is_some).unwrap()
    }

    /// Sets the user's password to what it is, which ends its tokens.
    pub fn reset_password(&self) -> Result<(), String> {
        let mut command = self.etcdctl();
        command.args(["user", "passwd", "--interactive=false", "yonder"]);
        command.stdin(File::open(self.scratch.path("password")).unwrap());
        let outcome = Process::spawn(&mut command).finish();
        if outcome.code == Some(0) { Ok(()) } else { Err(outcome.stderr) }
    }

    pub fn url(&self, member: usize) -> String {
        format!("http{}://{}:{}", if self.is_secure { "s" } else { "" }, self.host, 2380 + member)
    }

    /// The options that lead a node here.
    pub fn flags(&self) -> String {
        let urls: Vec<_> = (0..self.members.len()).map(|member| self.url(member)).collect();
        let (dir, mut flags) = (self.scratch.path(""), format!("--etcd {}", urls.join(",")));
        if self.is_secure {
            flags += &" --etcd-ca ~ca.pem --etcd-cert ~client.pem --etcd-key ~client.key \
                       --etcd-user yonder --etcd-password-file ~password"
                .replace('~', dir.to_str().unwrap());
        }
        flags
    }

    /// Runs `etcdctl` as etcd's root, at the members that are running.
    pub fn control(&self, line: &str) -> Outcome {
        Process::spawn(self.etcdctl().args(line.split_whitespace())).finish()
    }

    fn etcdctl(&self) -> Command {
        let running = (0..self.members.len()).filter(|&member| self.members[member].is_some());
        let urls: Vec<_> = running.map(|member| self.url(member)).collect();
        let mut command = self.scratch.program(Path::new("etcdctl"));
        command.args([
            "--endpoints",
            &urls.join(","),
            "--dial-timeout=20s",
            "--command-timeout=20s",
        ]);
        if self.is_secure {
            command.args(
                "--cacert ca.pem --cert client.pem --key client.key --user root:root".split(' '),
            );
        }
        command
    }

    /// `other.pem` is an authority that has signed nothing.
    fn make_certificates(&self) {
        let make = |name: &str, rest: &str| {
            let line = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 \
                 -keyout {name}.key -out {name}.pem {rest}"
            );
            let mut command = self.scratch.program(Path::new("openssl"));
            Process::spawn(command.args(line.split_whitespace())).finish().ok();
        };
        ["ca", "other"].iter().for_each(|name| make(name, &format!("-subj /CN={name}")));
        // With authentication on, the gateway refuses a certificate that has a common name.
        let signed = "-subj /O=test -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        make("server", &format!("{signed} -addext subjectAltName=IP:{}", self.host));
        make("client", signed);
    }
}
