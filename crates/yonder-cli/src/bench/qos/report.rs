//! The figures of the schemes, as Markdown or JSON.

use std::time::Duration;

use serde::Serialize;
use yonder::{Qos, Transport};

use super::SCHEMES;
use super::stage::{BYTES_PER_S, OPS_PER_S, Round, WEIGHT};
use crate::bench::summary::{Spread, hardware, verdict};
use crate::output::Table;
use crate::units;

const MIN_P99_GAIN: f64 = 5.0;
const MIN_BANDWIDTH_KEPT: f64 = 0.9;
const MAX_ERROR: f64 = 0.05;

#[derive(Serialize)]
pub struct Report {
    hardware: String,
    link: String,
    rounds: usize,
    seconds: f64,
    schemes: [Scheme; SCHEMES.len()],
}

/// Plain numbers are medians.
#[derive(Serialize)]
struct Scheme {
    qos: String,
    alone_p50_us: f64,
    alone_p99_us: f64,
    flooded_p50_us: f64,
    flooded_p99_us: f64,
    /// How many times lower that is than with no QoS.
    p99_gain: Judged,
    flood_beside_reads_bytes_per_s: f64,
    flood_alone_bytes_per_s: f64,
    /// That, as a share of what it is with no QoS.
    bandwidth_kept: Judged,
    light_bytes_per_s: f64,
    heavy_bytes_per_s: f64,
    /// Each error is a share of the setting.
    weight_error: Judged,
    limited_bytes_per_s: f64,
    byte_limit_error: Judged,
    limited_ops_per_s: f64,
    op_limit_error: Judged,
}

#[derive(Serialize)]
struct Judged {
    #[serde(flatten)]
    spread: Spread,
    /// `None` where the target is not for this scheme.
    met: Option<bool>,
}

impl Scheme {
    /// `unmanaged` are the same rounds with no QoS.
    fn new(qos: Qos, rounds: &[Round], unmanaged: &[Round]) -> Self {
        let managed = qos != Qos::Off;
        let median = |pick: fn(&Round) -> f64| Spread::of(rounds.iter().map(pick)).median;
        let at_least = |target, ratio: fn(&Round, &Round) -> f64| {
            let spread = Spread::of(rounds.iter().zip(unmanaged).map(|(it, off)| ratio(it, off)));
            Judged { met: managed.then_some(spread.median >= target), spread }
        };
        let error = |binds: bool, setting: f64, pick: fn(&Round) -> f64| {
            let spread = Spread::of(rounds.iter().map(|it| pick(it) / setting - 1.0));
            Judged { met: binds.then_some(spread.median.abs() <= MAX_ERROR), spread }
        };
        Self {
            qos: qos.to_string(),
            alone_p50_us: median(|it| it.reads_alone.p50_us),
            alone_p99_us: median(|it| it.reads_alone.p99_us),
            flooded_p50_us: median(|it| it.reads_in_flood.p50_us),
            flooded_p99_us: median(|it| it.reads_in_flood.p99_us),
            p99_gain: at_least(MIN_P99_GAIN, |it, off| {
                off.reads_in_flood.p99_us / it.reads_in_flood.p99_us
            }),
            flood_beside_reads_bytes_per_s: median(|it| it.flood_beside_reads.bytes_per_s),
            flood_alone_bytes_per_s: median(|it| it.flood_alone.bytes_per_s),
            bandwidth_kept: at_least(MIN_BANDWIDTH_KEPT, |it, off| {
                it.flood_alone.bytes_per_s / off.flood_alone.bytes_per_s
            }),
            light_bytes_per_s: median(|it| it.light.bytes_per_s),
            heavy_bytes_per_s: median(|it| it.heavy.bytes_per_s),
            weight_error: error(managed, WEIGHT.into(), |it| {
                it.heavy.bytes_per_s / it.light.bytes_per_s
            }),
            limited_bytes_per_s: median(|it| it.byte_limited.bytes_per_s),
            byte_limit_error: error(true, BYTES_PER_S as f64, |it| it.byte_limited.bytes_per_s),
            limited_ops_per_s: median(|it| it.op_limited.ops_per_s),
            op_limit_error: error(true, OPS_PER_S as f64, |it| it.op_limited.ops_per_s),
        }
    }
}

impl Judged {
    fn as_ratio(&self) -> String {
        self.met.map_or(String::new(), |met| format!("{}, {}", self.spread.times(), verdict(met)))
    }

    fn as_error(&self) -> String {
        let Spread { median, min, max } = self.spread;
        let [median, min, max] = [median, min, max].map(|share| format!("{:+.1}", 100.0 * share));
        let verdict = self.met.map_or(String::new(), |met| format!(", {}", verdict(met)));
        format!("{median}% ({min} to {max}){verdict}")
    }
}

impl Report {
    pub fn new(link: Transport, seconds: Duration, rounds: &[Vec<Round>; SCHEMES.len()]) -> Self {
        Self {
            hardware: hardware(),
            link: link.to_string(),
            rounds: rounds[0].len(),
            seconds: seconds.as_secs_f64(),
            schemes: std::array::from_fn(|i| Scheme::new(SCHEMES[i], &rounds[i], &rounds[0])),
        }
    }

    pub fn markdown(&self) -> String {
        let [off, reserved, software] = self.schemes.each_ref().map(|it| it.qos.as_str());
        let table = Table::new(["", off, reserved, software, "target"], self.rows()).markdown();
        let Self { hardware, link, rounds, seconds, .. } = self;
        format!(
            "{table}\n\nReads are of 8 B, one at a time, with high priority. A flood is writes of \
             1 MiB, 8 in flight, with low priority.\nMedians of {rounds} rounds of {seconds} s runs \
             over {link}, with the least and greatest in brackets.\n\nHardware: {hardware}."
        )
    }

    fn rows(&self) -> [[String; 5]; 15] {
        use units::{bandwidth, rate};
        let row = |name: &str, target: &str, cell: fn(&Scheme) -> String| {
            let [off, reserved, software] = self.schemes.each_ref().map(cell);
            [name.to_owned(), off, reserved, software, target.to_owned()]
        };
        let (gain, kept) = (format!("{MIN_P99_GAIN}x"), format!("{MIN_BANDWIDTH_KEPT}x"));
        let within = format!("within {:.0}%", 100.0 * MAX_ERROR);
        let heavy = format!("two floods, weight {WEIGHT}");
        let bytes = format!("flood limited to {}", bandwidth(BYTES_PER_S as f64));
        let ops = format!("8 B writes limited to {}", rate(OPS_PER_S as f64));
        [
            row("reads alone, p50", "", |it| micros(it.alone_p50_us)),
            row("reads alone, p99", "", |it| micros(it.alone_p99_us)),
            row("reads in a flood, p50", "", |it| micros(it.flooded_p50_us)),
            row("reads in a flood, p99", "", |it| micros(it.flooded_p99_us)),
            row("that p99, lower than off by", &gain, |it| it.p99_gain.as_ratio()),
            row("flood beside the reads", "", |it| bandwidth(it.flood_beside_reads_bytes_per_s)),
            row("flood alone", "", |it| bandwidth(it.flood_alone_bytes_per_s)),
            row("that, against off", &kept, |it| it.bandwidth_kept.as_ratio()),
            row("two floods, weight 1", "", |it| bandwidth(it.light_bytes_per_s)),
            row(&heavy, "", |it| bandwidth(it.heavy_bytes_per_s)),
            row("error of their ratio", &within, |it| it.weight_error.as_error()),
            row(&bytes, "", |it| bandwidth(it.limited_bytes_per_s)),
            row("its error", &within, |it| it.byte_limit_error.as_error()),
            row(&ops, "", |it| rate(it.limited_ops_per_s)),
            row("their error", &within, |it| it.op_limit_error.as_error()),
        ]
    }
}

fn micros(us: f64) -> String {
    units::time(us / 1e6)
}

#[cfg(test)]
mod tests {
    use super::super::load::Figures;
    use super::*;

    /// `scale` multiplies the heavy flood's due share and both limits.
    fn round(p99_us: f64, flood: f64, scale: f64) -> Round {
        let speed = |it| Figures { ops_per_s: it, bytes_per_s: it, p50_us: 1.0, p99_us };
        Round {
            reads_alone: speed(1.0),
            flood_alone: speed(flood),
            reads_in_flood: speed(1.0),
            flood_beside_reads: speed(1.0),
            light: speed(10.0),
            heavy: speed(10.0 * f64::from(WEIGHT) * scale),
            byte_limited: speed(BYTES_PER_S as f64 * scale),
            op_limited: speed(OPS_PER_S as f64 * scale),
        }
    }

    fn verdicts(qos: Qos, round: Round) -> [Option<bool>; 5] {
        let it = Scheme::new(qos, &[round], &[self::round(1000.0, 100.0, 1.0)]);
        [it.p99_gain, it.bandwidth_kept, it.weight_error, it.byte_limit_error, it.op_limit_error]
            .map(|judged| judged.met)
    }

    #[test]
    fn targets_are_met_and_missed_on_the_right_side() {
        assert_eq!(verdicts(Qos::Software, round(199.0, 91.0, 1.04)), [Some(true); 5]);
        for scale in [0.94, 1.06] {
            assert_eq!(verdicts(Qos::Reserved, round(201.0, 89.0, scale)), [Some(false); 5]);
        }
        let only_rates = [None, None, None, Some(true), Some(true)];
        assert_eq!(verdicts(Qos::Off, round(1000.0, 100.0, 1.0)), only_rates);
    }
}
