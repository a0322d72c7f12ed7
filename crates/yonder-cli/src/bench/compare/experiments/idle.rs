//! What nodes and clients cost while they do nothing.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::getpid;
use yonder::{Client, Region, RegionOptions};

use super::plan::{Plan, timed};
use crate::bench::findings::{Cost, Findings, Target, Unit};
use crate::bench::rig::TIMEOUT;
use crate::bench::usage::{cpu_time, memory, resident};
use crate::cluster::{Cluster, Folder};
use crate::{interrupt, options, units};

/// Idle nodes wake seldom, so they are watched for this many times as long as a run takes.
const WATCH_FACTOR: u32 = 6;
const KIB: f64 = 1024.0;

pub fn node(plan: &Plan) -> Result<Findings> {
    let start = || timed(|| Cluster::start(Folder::temporary()?, 1, &plan.node));
    let (cluster, first) = start()?;
    let shares = cpu_shares(plan, &cluster)?;
    let bytes = cluster.pids().map(resident).sum::<Result<f64>>()?;
    let later = (1..plan.pairs).map(|_| Ok(start()?.1));
    let starts = later.chain([Ok(first)]).collect::<Result<Vec<_>>>()?;
    let starts = starts.iter().map(Duration::as_secs_f64);
    let costs = vec![
        Cost::new("an idle node: CPU".into(), Unit::Cores, shares).target(Target::Under(0.002)),
        Cost::new("an idle node: resident memory".into(), Unit::Bytes, [bytes])
            .target(Target::Under(20.0 * KIB * KIB)),
        Cost::new("a new node: time until ready".into(), Unit::Seconds, starts)
            .target(Target::Under(0.1)),
    ];
    Ok(Findings::of_costs(costs, "CPU is a share of one core."))
}

pub fn nodes(plan: &Plan) -> Result<Findings> {
    let count = plan.scale.count(64) as u16;
    let cluster = Cluster::start(Folder::temporary()?, count, &plan.node)?;
    let names: Vec<_> = (1..=count).map(Cluster::node_name).collect();
    let attach = |name: &String| options::attach(cluster.dir().to_owned(), Some(name.clone()));
    let first = attach(&names[0])?.with_timeout(TIMEOUT);
    let create = |name: &String| first.create_with(8, &RegionOptions::named(name).on([name]));
    let counters = names.iter().map(create).collect::<Result<Vec<_>, _>>()?;
    for from in &names {
        let client = attach(from)?.with_timeout(TIMEOUT);
        names.iter().filter(|to| *to != from).try_for_each(|to| add_one(&client, to).map(drop))?;
    }
    let talked = counters.iter().map(|it| it.fetch_add(0, 0)).sum::<Result<u64, _>>()?;
    let (pairs, shares) = (f64::from(count) * f64::from(count - 1), cpu_shares(plan, &cluster)?);
    let costs = vec![
        Cost::new(format!("{count} nodes: pairs that talk"), Unit::Count, [talked as f64])
            .target(Target::AtLeast(pairs)),
        Cost::new(format!("{count} nodes: idle CPU in all"), Unit::Cores, shares)
            .target(Target::Under(0.1)),
    ];
    let method = "Each of the many nodes adds to a word on every other over TCP before they idle.";
    Ok(Findings::of_costs(costs, method))
}

pub fn clients(plan: &Plan) -> Result<Findings> {
    let (rig, count) = (plan.attached()?, plan.scale.count(1000));
    let counter = rig.client.create_with(8, &RegionOptions::named("count").on([&rig.target]))?;
    counter.fetch_add(0, 0)?;
    let (daemon, near) = (rig.daemon(1)?, rig.client.node_name());
    let footprint = || anyhow::Ok(memory(daemon)? + memory(getpid())?);
    let (connections, before) = (rig.usage(near)?.connections as f64, footprint()?);
    let use_far_node = |_| add_one(&rig.another_client()?, "count");
    // A handle keeps its client.
    let _handles = (0..count).map(use_far_node).collect::<Result<Vec<_>>>()?;
    thread::sleep(plan.seconds);
    let (each, usage) = ((footprint()? - before) / count as f64, rig.usage(near)?);
    ensure!(counter.fetch_add(0, 0)? == count, "an add was lost");
    ensure!(usage.clients > count, "only {} clients are attached", usage.clients);
    let work = |what| format!("{} clients: {what}", units::count(count as i64));
    let costs = vec![
        Cost::new(work("connections to the peer"), Unit::Count, [usage.connections as f64])
            .beside("one client", connections)
            .target(Target::AtMost(connections)),
        Cost::new(work("resident memory of each"), Unit::Bytes, [each])
            .target(Target::Under(256.0 * KIB)),
    ];
    let method = "The attached clients share one process, and each has used another node over TCP. \
        Their memory is that process's and their daemon's, without the kernel's.";
    Ok(Findings::of_costs(costs, method))
}

fn add_one(client: &Client, name: &str) -> Result<Region> {
    interrupt::check()?;
    let region = client.open(name)?;
    region.fetch_add(0, 1)?;
    Ok(region)
}

/// The share of one core that all the daemons use, in each of several periods.
fn cpu_shares(plan: &Plan, cluster: &Cluster) -> Result<Vec<f64>> {
    // They finish what they were last asked.
    thread::sleep(plan.seconds);
    let watch = |_| {
        let (before, start) = (cpu_time(cluster.pids())?, Instant::now());
        for _ in 0..WATCH_FACTOR {
            thread::sleep(plan.seconds);
            interrupt::check()?;
        }
        Ok((cpu_time(cluster.pids())? - before).div_duration_f64(start.elapsed()))
    };
    (0..plan.rounds()).map(watch).collect()
}
