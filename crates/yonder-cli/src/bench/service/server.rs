//! The server, as a benchmark finds or starts it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;
use yonder::{Client, ErrorKind, Message, NodeState, Target};

use super::{Tally, Values, echo_name, sink_name, values_name};
use crate::bench::rig::TIMEOUT;
use crate::options::{self, NodeArgs};
use crate::process::{Process, this_program, wait_for};

const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct Server {
    pub echo: Target,
    pub sink: Target,
    /// The daemon that it is attached to, or its embedded node.
    pub node: String,
    /// If this benchmark started it.
    process: Option<Process>,
}

impl Server {
    /// Uses the `bench serve` of `daemon`, or else starts one if the daemon is in the folder `dir`.
    pub fn find_or_start(
        client: &Client,
        dir: &Path,
        daemon: &str,
        attached: bool,
        node: &NodeArgs,
    ) -> Result<Self> {
        if let Some(server) = Self::find(client, &echo_name(daemon))? {
            return Ok(server);
        }
        if options::attach(dir.to_owned(), Some(daemon.to_owned())).is_err() {
            let nodes = client.status()?.nodes;
            ensure!(
                nodes.iter().any(|it| it.name == daemon && it.state == NodeState::Up && !it.guest),
                "no daemon named {daemon:?} is up; `yonder status` lists the nodes"
            );
            bail!(
                "nothing serves the benchmark at {daemon}; on its host, run `yonder bench serve \
                 --via {daemon}` with --attached, or with --listen ADDR for an embedded node"
            );
        }
        Self::start(client, dir, daemon, attached, node, None)
    }

    fn find(client: &Client, name: &str) -> Result<Option<Self>> {
        let echo = match client.connect(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            echo => echo?,
        };
        let sink = client.connect(&sink_name(name))?;
        let mut services = client.services()?.into_iter();
        let listed = services.find(|it| it.name == name && it.tenant == client.tenant());
        let member = listed.and_then(|mut it| it.members.pop()).context("the server has ended")?;
        Ok(Some(Self { echo, sink, node: member.node, process: None }))
    }

    /// Starts one for `client`, whose echo also admits the tenant `allow`.
    pub fn start(
        client: &Client,
        dir: &Path,
        daemon: &str,
        attached: bool,
        node: &NodeArgs,
        allow: Option<&str>,
    ) -> Result<Self> {
        // No other benchmark should come to rely on a server that ends with this one.
        let name = format!("bench-{}", client.id());
        let mut command = this_program()?;
        command.args(["bench", "serve", "--name", &name, &format!("--via={daemon}"), "--dir"]);
        command.arg(dir).args(attached.then_some("--attached")).args(node.to_flags());
        command.args(options::flag("allow", allow));
        let mut process = Process::background(command.stdin(Stdio::null()).stdout(Stdio::null()))?;
        let found = wait_for(TIMEOUT, || match process.status()? {
            Some(status) => bail!("the benchmark's server failed to start ({status})"),
            None => Self::find(client, &name),
        })?;
        let mut server = found.context("the benchmark's server did not start in time")?;
        server.process = Some(process);
        Ok(server)
    }

    pub fn name(&self) -> Result<&str> {
        self.echo.name().context("the echo has no name")
    }

    pub fn pid(&self) -> Result<Pid> {
        self.process.as_ref().map(Process::id).context("the benchmark did not start its server")
    }

    pub fn values(&self, client: &Client) -> Result<Values> {
        Ok(Values::new(client.connect(&values_name(self.name()?))?))
    }

    pub(super) fn tally(&self) -> Result<Tally> {
        let reply = self.sink.call(Message::new())?;
        serde_json::from_slice(&reply).context("the server is not this version's `bench serve`")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        Process::stop_all(self.process.take(), STOP_GRACE);
    }
}
