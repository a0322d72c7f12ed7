//! The memory and processor time of calls of mixed sizes, which send a key and get a value.

use anyhow::Result;
use rustix::process::getpid;

use super::plan::Plan;
use crate::bench::facebook::{self, Get, MEAN_GAP_US};
use crate::bench::findings::{Axis, Cost, Curve, Findings, Unit};
use crate::bench::rig::Rig;
use crate::bench::service::{self, Values};
use crate::bench::usage;
use crate::{interrupt, units};

const MIX: &str = "Mixed calls send a key and get a value, with the sizes of Facebook's ETC pool \
    (Atikoglu et al., 2012, with the parameters of the mutilate load generator)";

fn start(plan: &Plan) -> Result<(Rig, Values)> {
    let mut rig = plan.embedded()?;
    rig.add_server(&plan.node)?;
    let values = rig.server()?.values(&rig.client)?;
    values.get(32, 32)?;
    Ok((rig, values))
}

pub fn memory(plan: &Plan) -> Result<Findings> {
    let (rig, values) = start(plan)?;
    let server = rig.server()?.pid()?;
    let footprint = || anyhow::Ok(usage::memory(server)? + usage::memory(getpid())?);
    let [in_turn, at_once] = [100_000, 10_000].map(|full| plan.scale.count(full) as usize);
    let work = |what| format!("{} mixed calls: {what}", plan.link);

    let before = footprint()?;
    for get in facebook::gets().take(in_turn) {
        values.get(get.key_len, get.value_len)?;
        interrupt::check()?;
    }
    let settled = footprint()?;
    let growth = work(format!("memory gained over {} in turn", units::count(in_turn as i64)));

    let gets = || facebook::gets().take(at_once);
    let calls: Vec<_> = gets().map(|get| values.start(get.key_len, get.value_len)).collect();
    let replies = calls.into_iter().map(|call| call.wait()).collect::<Result<Vec<_>, _>>()?;
    let held = footprint()? - settled;
    replies.iter().zip(gets()).try_for_each(|(reply, get)| values.check(reply, get.value_len))?;
    let payload = gets().map(|get| get.key_len + get.value_len).sum::<usize>() as f64;
    let each = work(format!("memory for each of {} at once", units::count(at_once as i64)));
    let pair = [held, payload].map(|bytes| bytes / at_once as f64);

    let costs = vec![
        Cost::new(growth, Unit::Bytes, [settled - before]),
        Cost::of_pairs(each, Unit::Bytes, "its key and value", &[pair]),
    ];
    let method = format!(
        "{MIX}. Memory is the growth of both processes, with every reply of the calls made at once \
         still held (LITE's figure 12)."
    );
    Ok(Findings::of_costs(costs, &method))
}

pub fn cpu(plan: &Plan) -> Result<Findings> {
    let (rig, values) = start(plan)?;
    let points = plan.sweep(|factor| {
        let count = plan.seconds.as_secs_f64() * 1e6 / (MEAN_GAP_US * factor as f64);
        let gets: Vec<_> = facebook::gets().take(count.ceil() as usize).collect();
        let schedule = gets.iter().map(|get| (get.gap * factor as u32, get));
        let call = |get: &Get| values.get(get.key_len, get.value_len);
        let shares = service::paced(rig.server()?, schedule, call)?;
        Ok([shares.caller, shares.server, 1.0].map(|share| share / shares.calls_per_s))
    })?;
    Ok(Findings::of_curve(Curve {
        family: "pace".into(),
        caption: format!(
            "{MIX}. Its gaps between calls, {MEAN_GAP_US:.0} µs on average, are stretched by a \
             factor (LITE's figure 13). CPU time is for one call."
        ),
        name: plan.link.to_string(),
        x: Axis::new("factor", Unit::Count),
        y: ["caller's CPU", "server's CPU", "mean gap reached"]
            .map(|name| Axis::new(name, Unit::Seconds))
            .into(),
        points,
    }))
}
