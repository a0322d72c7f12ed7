//! The directory: one suite for the built-in one and for etcd, and then what is particular to each.

/// Turns functions that take a [`Stage`] into tests named `CASE::builtin` and `CASE::etcd`.
macro_rules! both {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            use $crate::directory::Stage;

            #[test]
            fn builtin() {
                super::$case(Stage::builtin());
            }

            #[test]
            fn etcd() {
                super::$case(Stage::in_etcd($crate::harness::Etcd::start(1, "")));
            }
        }
    )+};
}

mod etcd;
mod etcd_setup;
mod journal;
mod leases;
mod names;
mod records;

use yonder::{Client, Records};

use crate::cluster::members;
use crate::harness::*;

const ALL_UP: &str = "n1 up, n2 up, n3 up";

/// Three daemons, of which `n1` serves the directory at first.
pub struct Stage {
    cluster: Cluster,
    etcd: Option<Etcd>,
}

impl Stage {
    fn builtin() -> Self {
        Self { cluster: Cluster::start(3, "--transport tcp"), etcd: None }
    }

    fn in_etcd(etcd: Etcd) -> Self {
        let cluster = Cluster::start_in_etcd(3, &format!("--transport tcp {}", etcd.flags()));
        Self { cluster, etcd: Some(etcd) }
    }

    fn etcd(&mut self) -> &mut Etcd {
        self.etcd.as_mut().unwrap()
    }

    /// The daemon that serves the directory.
    fn server(&self, observer: &Client) -> String {
        let status = until("a server", || observer.status().unwrap(), |status| status.directory_up);
        status.nodes.into_iter().find(|node| node.address == status.directory).unwrap().name
    }

    /// Kills `n1`, and has the directory come back: there, or with etcd elsewhere.
    fn lose_the_server(&mut self, observer: &Client) {
        self.cluster.kill("n1");
        self.cluster.await_state(observer, "n1", yonder::NodeState::Down);
        if self.etcd.is_none() {
            self.cluster.restart("n1");
        }
    }

    /// Kills every daemon, and starts them again.
    fn restart_all(&mut self) {
        let names = ["n1", "n2", "n3"];
        names.iter().for_each(|name| self.cluster.kill(name));
        names.iter().for_each(|name| self.cluster.restart(name));
    }

    fn await_members(&self, observer: &Client, wanted: &str) {
        let look = || (observer.status().unwrap().directory_up, members(observer));
        until("the members", look, |(is_up, now)| *is_up && now == wanted);
    }
}

/// The value of a record, once the directory answers.
#[track_caller]
fn value(records: &Records, name: &str) -> Option<Vec<u8>> {
    eventually("reading a record", || records.get(name)).map(|record| record.value)
}
