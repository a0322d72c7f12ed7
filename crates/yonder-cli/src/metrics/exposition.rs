//! A node's report in Prometheus's text format, version 0.0.4, which every scraper reads.

use std::fmt::{Display, Write};
use std::fs;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, getrlimit};
use yonder::{Latencies, LinkReport, Report, TenantStatus, Traffic};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// In microseconds. Each is also a bound of the node's own, finer buckets.
const BOUNDS: [u64; 16] = [
    2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 30_000, 100_000, 1_000_000,
    10_000_000,
];

/// A name, its help, and its value for one `T`. A name that ends in `_total` is a counter's.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

#[rustfmt::skip]
const NODE: [Metric<Report>; 16] = [
    ("directory_up", "Whether the node is in touch with the directory.", |it| Some(it.directory_up.into())),
    ("daemons_up", "Daemons that the node knows to be up.", |it| Some(it.daemons_up)),
    ("daemons_down", "Daemons that have left, died or been expelled.", |it| Some(it.daemons_down.len() as u64)),
    ("memory_limit_bytes", "The most that regions and buffers may take.", |it| Some(it.usage.memory_limit)),
    ("memory_used_bytes", "What regions and buffers take.", |it| Some(it.usage.memory_used)),
    ("pools", "Pools of memory.", |it| Some(it.usage.pools)),
    ("huge_page_pools", "Pools on reserved huge pages.", |it| Some(it.usage.huge_page_pools)),
    ("regions", "Regions that the node holds a part of.", |it| Some(it.usage.regions)),
    ("clients", "Attached clients.", |it| Some(it.usage.clients)),
    ("services", "Services that its clients run.", |it| Some(it.usage.services)),
    ("locks", "Locks and barriers that live on the node.", |it| Some(it.usage.locks)),
    ("loans", "Lent buffers and words of locks.", |it| Some(it.usage.loans)),
    ("pipes", "Callers' connections over its links.", |it| Some(it.usage.pipes)),
    ("connections", "Data sockets and queue pairs.", |it| Some(it.usage.connections)),
    ("registrations", "Registrations of memory with the NIC.", |it| Some(it.usage.registrations)),
    ("work_requests_total", "Work requests posted to the NIC.", |it| Some(it.usage.work_requests)),
];

#[rustfmt::skip]
const TRAFFIC: [Metric<Traffic>; 3] = [
    ("operations_total", "Operations and records sent, except through shared memory.", |it| Some(it.operations)),
    ("read_bytes_total", "Bytes read or received.", |it| Some(it.bytes_read)),
    ("written_bytes_total", "Bytes written or sent.", |it| Some(it.bytes_written)),
];

#[rustfmt::skip]
const LINK: [Metric<LinkReport>; 1] = [
    ("failures_total", "Operations cancelled unsent, or lost with a connection.", |it| (!it.calls).then_some(it.failures)),
];

#[rustfmt::skip]
const TENANT: [Metric<TenantStatus>; 8] = [
    ("memory_used_bytes", "What its regions and buffers take.", |it| Some(it.memory)),
    ("memory_limit_bytes", "Its quota of memory, if it has one.", |it| it.limits.memory),
    ("regions", "Its regions that the node holds a part of.", |it| Some(it.regions)),
    ("services", "Services that its clients run.", |it| Some(it.services)),
    ("clients", "Its attached clients.", |it| Some(it.clients)),
    ("refusals_total", "Requests refused for want of a permission or quota.", |it| Some(it.refusals)),
    ("surges_total", "Flags for traffic far above its usual.", |it| Some(it.surges)),
    ("sweeps_total", "Flags for touching very many pages.", |it| Some(it.sweeps)),
];

/// There is no `report` while the node is joining.
pub fn render(report: Option<&Report>) -> String {
    let mut page = Page::default();
    let version = labels([("version", env!("CARGO_PKG_VERSION"))]);
    page.family("yonder_build_info", "The program's version.", [(&*version, 1)]);
    let Some(report) = report else {
        page.family("yonder_directory_up", NODE[0].1, [("", 0)]);
        return page.0;
    };
    page.family("yonder_node_info", "The node's name.", [(&*labels([("node", &report.node)]), 1)]);
    page.families("yonder", &NODE, &[(String::new(), report)], |it| it);
    page.process(report);

    let links: Vec<_> = report.links.iter().map(|link| (link_labels(link), link)).collect();
    page.families("yonder_link", &TRAFFIC, &links, |link| &link.traffic);
    page.families("yonder_link", &LINK, &links, |link| link);
    let timed = links.iter().filter(|link| !link.1.calls).map(|(it, link)| (&**it, &link.latency));
    page.histogram("yonder_link_latency_seconds", "From posting to completion, of 1 in 31.", timed);

    let label = |tenant: &TenantStatus| labels([("tenant", &tenant.tenant)]);
    let tenants: Vec<_> = report.tenants.iter().map(|it| (label(it), it)).collect();
    page.families("yonder_tenant", &TRAFFIC, &tenants, |tenant| &tenant.traffic);
    page.families("yonder_tenant", &TENANT, &tenants, |tenant| tenant);
    let timed = tenants.iter().map(|(labels, tenant)| (&**labels, &tenant.latency));
    let help = "From posting to completion, of 1 in 31 of its attached clients' operations.";
    page.histogram("yonder_tenant_latency_seconds", help, timed.filter(|it| !it.1.sum.is_zero()));
    page.0
}

fn link_labels(link: &LinkReport) -> String {
    labels([
        ("peer", link.peer.as_deref().unwrap_or("(guests)")),
        ("link", &link.kind.to_string()),
        ("carries", if link.calls { "calls" } else { "memory" }),
    ])
}

/// The format has just these three escapes, and takes any other character as it is.
fn labels<const N: usize>(pairs: [(&str, &str); N]) -> String {
    let quote = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    pairs.map(|(name, value)| format!("{name}=\"{}\"", quote(value))).join(",")
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn heading(&mut self, name: &str, help: &str, kind: &str) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, name: impl Display, labels: &str, value: impl Display) {
        let _ = match labels {
            "" => writeln!(self.0, "{name} {value}"),
            _ => writeln!(self.0, "{name}{{{labels}}} {value}"),
        };
    }

    fn family<'a, V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (&'a str, V)>,
    ) {
        self.heading(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
        samples.into_iter().for_each(|(labels, value)| self.sample(name, labels, value));
    }

    /// Each metric of one `part` of each subject.
    fn families<S, T>(
        &mut self,
        prefix: &str,
        metrics: &[Metric<T>],
        subjects: &[(String, &S)],
        part: fn(&S) -> &T,
    ) {
        for (name, help, value) in metrics {
            let samples = subjects.iter().filter_map(|it| Some((&*it.0, value(part(it.1))?)));
            self.family(&format!("{prefix}_{name}"), help, samples);
        }
    }

    fn histogram<'a>(
        &mut self,
        name: &str,
        help: &str,
        subjects: impl Iterator<Item = (&'a str, &'a Latencies)>,
    ) {
        self.heading(name, help, "histogram");
        for (labels, Latencies { sum, buckets, .. }) in subjects {
            let up_to =
                |bound| buckets.iter().filter(|it| it.1 <= bound).map(|it| it.2).sum::<u64>();
            let finite =
                BOUNDS.map(|us| ((us as f64 / 1e6).to_string(), Duration::from_micros(us)));
            for (le, bound) in finite.into_iter().chain([("+Inf".to_owned(), Duration::MAX)]) {
                let labels = format!("{labels},le=\"{le}\"");
                self.sample(format_args!("{name}_bucket"), &labels, up_to(bound));
            }
            self.sample(format_args!("{name}_sum"), labels, sum.as_secs_f64());
            self.sample(format_args!("{name}_count"), labels, up_to(Duration::MAX));
        }
    }

    /// The metrics that Prometheus's own libraries give, under their usual names.
    fn process(&mut self, report: &Report) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // A start that jittered would look like restarts.
        static START: OnceLock<u64> = OnceLock::new();
        let start = *START.get_or_init(|| now.saturating_sub(report.uptime).as_secs());
        let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages = statm.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
        let resident = pages.map(|pages| pages * rustix::param::page_size() as u64);
        let open = fs::read_dir("/proc/self/fd").ok().map(|fds| fds.count() as u64);
        let cpu = [("", report.cpu_time.as_secs_f64())];
        self.family("process_cpu_seconds_total", "Processor time.", cpu);
        for (name, help, value) in [
            ("process_start_time_seconds", "When it started, since 1970.", Some(start)),
            ("process_resident_memory_bytes", "Resident memory.", resident),
            ("process_open_fds", "Open descriptors.", open),
            ("process_max_fds", "The limit on descriptors.", getrlimit(Resource::Nofile).current),
        ] {
            self.family(name, help, value.map(|value| ("", value)));
        }
    }
}
