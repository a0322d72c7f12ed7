//! What a workload asks for: the standard three, and those of YCSB's files.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use yonder_store::MAX_VALUE_LEN;

use super::properties::Properties;
use super::records::MIN_VALUE_LEN;
use crate::output::{escape, note};

/// The most records to load, and operations in a run.
pub const MAX_COUNT: u32 = 100_000_000;
const MAX_FILE_LEN: usize = 1 << 20;
const OPERATIONS: u32 = 1_000_000;
const DURATION: Duration = Duration::from_millis(250);
/// Properties that change nothing where there are no scans, and a record is one value.
const MOOT: [&str; 6] = [
    "readallfields",
    "writeallfields",
    "insertorder",
    "minscanlength",
    "maxscanlength",
    "scanlengthdistribution",
];

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Standard {
    /// 50% reads, 50% updates
    A,
    /// 95% reads, 5% updates
    B,
    /// Only reads
    C,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Uniform,
    Zipfian,
    Latest,
}

/// A figure for each kind of operation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Mix<T> {
    pub read: T,
    pub update: T,
    pub insert: T,
    pub read_modify_write: T,
}

/// What the command line sets, whatever a file says.
#[derive(Default)]
pub struct Overrides {
    pub records: Option<u32>,
    pub value_len: Option<usize>,
    pub operations: Option<u32>,
    pub duration: Option<Duration>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Workload {
    pub name: String,
    pub records: u32,
    pub value_bytes: usize,
    /// They add up to 1.
    pub shares: Mix<f64>,
    pub distribution: Distribution,
    /// A run ends at whichever of these two comes first.
    pub operations: u32,
    pub seconds: f64,
}

impl Workload {
    /// With the records of Tsai's evaluation (dissertation, Purdue, 2019, section 4.3.2).
    pub fn standard(which: Standard, overrides: &Overrides) -> Self {
        let (read, update) = match which {
            Standard::A => (0.5, 0.5),
            Standard::B => (0.95, 0.05),
            Standard::C => (1.0, 0.0),
        };
        Self {
            name: format!("{which:?}"),
            records: overrides.records.unwrap_or(100_000),
            value_bytes: overrides.value_len.unwrap_or(1024),
            shares: Mix { read, update, ..Mix::default() },
            distribution: Distribution::Zipfian,
            operations: overrides.operations.unwrap_or(OPERATIONS),
            seconds: overrides.duration.unwrap_or(DURATION).as_secs_f64(),
        }
    }

    pub fn read(path: &Path, overrides: &Overrides) -> Result<Self> {
        let mut properties = Properties::parse(&read_text(path)?);
        let name = escape(&path.file_name().unwrap_or_default().to_string_lossy());
        let workload = Self::of(name, &mut properties, overrides)
            .with_context(|| format!("cannot run {path:?}"))?;
        // YCSB allows any name, but a misspelt one would leave a default in force unnoticed.
        for unused in properties.rest() {
            let (line, name) = (unused.line, escape(&unused.name));
            note(format_args!("{path:?}, line {line}: the property \"{name:.60}\" is ignored"));
        }
        Ok(workload)
    }

    /// Takes the properties that it knows. The defaults are those of YCSB's `CoreWorkload`.
    pub fn of(name: String, file: &mut Properties, overrides: &Overrides) -> Result<Self> {
        let given = file.rest().len();
        refuse_unsupported(file)?;
        let (shares, value_bytes) = (shares(file)?, value_len(file, overrides.value_len)?);
        let distribution = file.take_with("requestdistribution", parse_distribution)?;
        let records = overrides.records.or(count(file, "recordcount")?);
        let operations = overrides.operations.or(count(file, "operationcount")?);
        let limit = count(file, "maxexecutiontime")?.map(|it| Duration::from_secs(it.into()));
        MOOT.iter().for_each(|name| drop(file.take(name)));
        ensure!(file.rest().len() < given, "it sets none of the properties of a YCSB workload");
        Ok(Self {
            name,
            records: records
                .context("it has no recordcount above 0; add one, or give --records")?,
            value_bytes,
            shares,
            distribution: distribution.unwrap_or(Distribution::Uniform),
            operations: operations.unwrap_or(OPERATIONS),
            seconds: overrides.duration.or(limit).unwrap_or(DURATION).as_secs_f64(),
        })
    }

    /// Whether `next` can start from the records that this one leaves.
    pub fn leaves_records_for(&self, next: &Self) -> bool {
        (self.records, self.value_bytes) == (next.records, next.value_bytes)
            && self.shares.insert == 0.0
    }

    /// Whether its requests are those of B or C.
    pub fn is_b_or_c(&self) -> bool {
        let is_near = |a: f64, b: f64| (a - b).abs() < 1e-9;
        let Mix { read, update, .. } = self.shares;
        self.distribution == Distribution::Zipfian
            && (is_near(read, 1.0) || is_near(read, 0.95) && is_near(update, 0.05))
    }
}

/// Java's files are Latin-1, but only comments have anything outside ASCII.
fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {path:?}"))?;
    ensure!(bytes.len() <= MAX_FILE_LEN, "{path:?} is over 1 MiB, too large for a workload file");
    ensure!(!bytes.contains(&0), "{path:?} is binary or UTF-16; save the workload as UTF-8");
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn refuse_unsupported(file: &mut Properties) -> Result<()> {
    let mut require = |name, is_fine: fn(&str) -> bool, complaint: &str| {
        file.take_with(name, |value| is_fine(value).then_some(()).ok_or(complaint.to_owned()))
    };
    let is_core = |class: &str| class.rsplit('.').next() == Some("CoreWorkload");
    require("workload", is_core, "only CoreWorkload is supported")?;
    require("fieldlengthdistribution", |it| it == "constant", "only constant is supported")?;
    file.take_with("scanproportion", |text| match parse_proportion(text)? {
        0.0 => Ok(()),
        _ => Err("scans are not supported, since the store keeps its keys in no order".to_owned()),
    })?;
    Ok(())
}

/// As in YCSB, the proportions are weights, and need not add up to 1.
fn shares(file: &mut Properties) -> Result<Mix<f64>> {
    let mut weight = |name, default| {
        file.take_with(name, parse_proportion).map(|given| given.unwrap_or(default))
    };
    let weights = [
        weight("readproportion", 0.95)?,
        weight("updateproportion", 0.05)?,
        weight("insertproportion", 0.0)?,
        weight("readmodifywriteproportion", 0.0)?,
    ];
    let total: f64 = weights.iter().sum();
    ensure!(total > 0.0, "every proportion is 0, so it has no operations");
    let [read, update, insert, read_modify_write] = weights.map(|weight| weight / total);
    Ok(Mix { read, update, insert, read_modify_write })
}

fn value_len(file: &mut Properties, chosen: Option<usize>) -> Result<usize> {
    let fields = file.take_with("fieldcount", parse_count)?.unwrap_or(10);
    let each = file.take_with("fieldlength", parse_count)?.unwrap_or(100);
    let len = chosen.unwrap_or((fields as usize).saturating_mul(each as usize));
    (MIN_VALUE_LEN..=MAX_VALUE_LEN).contains(&len).then_some(len).ok_or_else(|| {
        anyhow!(
            "fieldcount {fields} times fieldlength {each} makes values of {len} bytes; \
             expected {MIN_VALUE_LEN} to {MAX_VALUE_LEN}"
        )
    })
}

/// To YCSB a count of 0 is one that is not given.
fn count(file: &mut Properties, name: &str) -> Result<Option<u32>> {
    Ok(file.take_with(name, parse_count)?.filter(|count| *count > 0))
}

fn parse_count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| *count <= MAX_COUNT);
    count.ok_or_else(|| format!("expected a whole number up to {MAX_COUNT}, in digits only"))
}

fn parse_proportion(text: &str) -> Result<f64, String> {
    let weight = text.parse().ok().filter(|weight| (0.0..=1e9).contains(weight));
    weight.ok_or_else(|| "expected a proportion, such as 0.95".to_owned())
}

fn parse_distribution(text: &str) -> Result<Distribution, String> {
    match text {
        "uniform" => Ok(Distribution::Uniform),
        "zipfian" => Ok(Distribution::Zipfian),
        "latest" => Ok(Distribution::Latest),
        _ => Err("expected uniform, zipfian or latest".to_owned()),
    }
}
