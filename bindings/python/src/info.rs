//! The core's reports as the dataclasses of `yonder._info`.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::arguments::{Size, parse};
use crate::python::call;

pub type Info<'py> = PyResult<Bound<'py, PyAny>>;

/// Calls a dataclass with the named fields of `from`, and then with those that are spelt out.
macro_rules! dataclass {
    ($py:ident, $class:literal, $from:ident { $($field:ident),* } $(, $name:ident = $value:expr)*) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), &$from.$field)?;)*
        $(fields.set_item(stringify!($name), $value)?;)*
        call($py, ("yonder._info", $class), (), Some(&fields))
    }};
}

pub fn each<'py, T>(
    py: Python<'py>,
    all: Vec<T>,
    convert: fn(Python<'py>, T) -> Info<'py>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    all.into_iter().map(|one| convert(py, one)).collect()
}

pub fn placement(py: Python<'_>, from: yonder::Placement) -> Info<'_> {
    dataclass! {
        py, "Placement", from { offset, len, node, encrypted },
        link = from.link.map(|link| link.to_string())
    }
}

pub fn region(py: Python<'_>, from: yonder::RegionInfo) -> Info<'_> {
    let grants = from.grants.iter().map(|(tenant, access)| (tenant, access.to_string()));
    dataclass! {
        py, "RegionInfo", from { name, tenant, size, nodes, tied_to_client, durable },
        atomics = from.atomics.to_string(),
        access = from.access.to_string(),
        grants = grants.collect::<BTreeMap<_, _>>()
    }
}

pub fn status(py: Python<'_>, from: yonder::Status) -> Info<'_> {
    dataclass! {
        py, "Status", from { via, directory, directory_up },
        nodes = each(py, from.nodes, node)?
    }
}

fn node(py: Python<'_>, from: yonder::NodeStatus) -> Info<'_> {
    // Through JSON, so that each counter that the core gains shows up.
    let usage = serde_json::to_string(&from.usage).expect("counters always encode");
    dataclass! {
        py, "NodeStatus", from { name, address, pid, guest, draining },
        state = from.state.to_string(),
        transport = from.transport.to_string(),
        usage = call(py, ("json", "loads"), (usage,), None)?
    }
}

pub fn service(py: Python<'_>, from: yonder::ServiceInfo) -> Info<'_> {
    dataclass! {
        py, "ServiceInfo", from { name, tenant, group },
        members = each(py, from.members, member)?
    }
}

fn member(py: Python<'_>, from: yonder::MemberInfo) -> Info<'_> {
    dataclass! { py, "MemberInfo", from { node, allowed }, client = from.client.to_string() }
}

pub fn tenant(py: Python<'_>, from: yonder::TenantStatus) -> Info<'_> {
    let by_region = from.by_region.iter().map(|one| Ok((&one.region, traffic(py, one.traffic)?)));
    dataclass! {
        py, "TenantStatus",
        from { node, tenant, memory, regions, services, clients, refusals, surges, sweeps },
        limits = limits(py, from.limits)?,
        traffic = traffic(py, from.traffic)?,
        by_region = by_region.collect::<PyResult<BTreeMap<_, _>>>()?
    }
}

fn traffic(py: Python<'_>, from: yonder::Traffic) -> Info<'_> {
    dataclass! { py, "Traffic", from { operations, bytes_read, bytes_written } }
}

pub fn limits(py: Python<'_>, from: yonder::Limits) -> Info<'_> {
    dataclass! {
        py, "Limits",
        from { memory, regions, services, clients, ops_per_second, bytes_per_second, weight },
        priority = from.priority.to_string()
    }
}

/// The reverse of [`limits`].
pub fn parse_limits(from: &Bound<'_, PyAny>) -> PyResult<yonder::Limits> {
    from.is_instance(&from.py().import("yonder._info")?.getattr("Limits")?)?
        .then_some(())
        .ok_or_else(|| pyo3::exceptions::PyTypeError::new_err("a yonder.Limits is required"))?;
    let limit = |name| PyResult::Ok(from.getattr(name)?.extract::<Option<Size>>()?.map(|it| it.0));
    let mut limits = yonder::Limits::default();
    limits.memory = limit("memory")?;
    limits.regions = limit("regions")?;
    limits.services = limit("services")?;
    limits.clients = limit("clients")?;
    limits.ops_per_second = limit("ops_per_second")?;
    limits.bytes_per_second = limit("bytes_per_second")?;
    limits.priority = parse(from.getattr("priority")?.extract()?)?;
    limits.weight = from.getattr("weight")?.extract()?;
    Ok(limits)
}

pub fn record(py: Python<'_>, from: yonder::Record) -> Info<'_> {
    dataclass! { py, "Record", from { name, version }, value = PyBytes::new(py, &from.value) }
}

pub fn change(py: Python<'_>, from: yonder::Change) -> Info<'_> {
    dataclass! {
        py, "Change", from { name },
        record = from.record.map(|now| record(py, now)).transpose()?
    }
}
