//! The daemons and tenants of one scheme, and the runs that they make.

use std::time::Duration;

use anyhow::Result;
use yonder::Qos;

use super::load::{Figures, Kind, Load, Worker};
use crate::cluster::Cluster;
use crate::options::NodeArgs;

/// Of the heavier flood. The lighter has the default, which is 1.
pub const WEIGHT: u32 = 3;
pub const BYTES_PER_S: u64 = 100_000_000;
pub const OPS_PER_S: u64 = 5000;

/// One run of each kind.
pub struct Round {
    pub reads_alone: Figures,
    pub flood_alone: Figures,
    pub reads_in_flood: Figures,
    pub flood_beside_reads: Figures,
    pub light: Figures,
    pub heavy: Figures,
    pub byte_limited: Figures,
    pub op_limited: Figures,
}

pub struct Stage {
    high: Worker,
    low: Worker,
    heavy: Worker,
    byte_limited: Worker,
    op_limited: Worker,
    /// Last, so that it stops after the workers.
    _cluster: Cluster,
}

impl Stage {
    pub fn start(qos: Qos, node: &NodeArgs, seconds: Duration) -> Result<Self> {
        let mut config = format!("qos = '{qos}'\n");
        for (tenant, limit) in [
            ("high", "priority = 'high'".to_owned()),
            ("low", "priority = 'low'".to_owned()),
            ("heavy", format!("weight = {WEIGHT}")),
            ("bytes", format!("bytes_per_second = {BYTES_PER_S}")),
            ("ops", format!("ops_per_second = {OPS_PER_S}")),
        ] {
            config += &format!("[tenants.{tenant}]\nsocket_dir = '{tenant}'\n{limit}\n");
        }
        let cluster = Cluster::configured(2, node, &config)?;
        let worker = |tenant, kind| {
            let load = Load { kind, on: Cluster::node_name(1), seconds };
            load.start(&cluster.dir().join(tenant), &Cluster::node_name(2))
        };
        Ok(Self {
            high: worker("high", Kind::Probe)?,
            low: worker("low", Kind::Flood)?,
            heavy: worker("heavy", Kind::Flood)?,
            byte_limited: worker("bytes", Kind::Flood)?,
            op_limited: worker("ops", Kind::Chatter)?,
            _cluster: cluster,
        })
    }

    pub fn round(&mut self) -> Result<Round> {
        let [reads_alone] = Worker::run([&mut self.high])?;
        let [flood_alone] = Worker::run([&mut self.low])?;
        let [flood_beside_reads, reads_in_flood] = Worker::run([&mut self.low, &mut self.high])?;
        let [light, heavy] = Worker::run([&mut self.low, &mut self.heavy])?;
        let [byte_limited] = Worker::run([&mut self.byte_limited])?;
        let [op_limited] = Worker::run([&mut self.op_limited])?;
        Ok(Round {
            reads_alone,
            flood_alone,
            reads_in_flood,
            flood_beside_reads,
            light,
            heavy,
            byte_limited,
            op_limited,
        })
    }
}
