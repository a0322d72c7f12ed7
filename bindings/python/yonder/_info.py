"""What a cluster reports. Fields may be added, so they are given by keyword."""

from dataclasses import dataclass
from typing import Literal

Access = Literal["read", "write", "master"]
Atomics = Literal["cpu", "nic"]
Encryption = Literal["auto", "always", "never"]
Link = Literal["shm", "tcp", "verbs"]
Transport = Literal["auto", "shm", "tcp", "verbs"]


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a run of a region's bytes is. `link` is None if it cannot be reached now."""

    offset: int
    len: int
    node: str
    link: Link | None
    encrypted: bool


@dataclass(frozen=True, kw_only=True)
class RegionInfo:
    """A region. `access` is the asking tenant's, and `grants` the other tenants'."""

    name: str | None
    tenant: str
    size: int
    nodes: list[str]
    atomics: Atomics
    tied_to_client: bool
    durable: bool
    access: Access
    grants: dict[str, Access]


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    """A member. `usage` has the counters of `yonder status --json`, if the node answered."""

    name: str
    address: str
    pid: int
    state: Literal["up", "down"]
    guest: bool
    draining: bool
    transport: Transport
    usage: dict[str, int] | None


@dataclass(frozen=True, kw_only=True)
class Status:
    """A cluster, as the node `via` sees it."""

    via: str
    directory: str
    directory_up: bool
    nodes: list[NodeStatus]


@dataclass(frozen=True, kw_only=True)
class MemberInfo:
    """A running service. `allowed` has the other tenants that it admits, or is None for all."""

    node: str
    client: str
    allowed: list[str] | None


@dataclass(frozen=True, kw_only=True)
class ServiceInfo:
    """A service, or a group with its members in the order of their joining."""

    name: str
    tenant: str
    group: bool
    members: list[MemberInfo]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one tenant may take of one node. None is no limit."""

    memory: int | None = None
    regions: int | None = None
    services: int | None = None
    clients: int | None = None
    ops_per_second: int | None = None
    bytes_per_second: int | None = None
    priority: Literal["low", "high"] = "low"
    weight: int = 1


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Sums of operations."""

    operations: int
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True, kw_only=True)
class TenantStatus:
    """One tenant at one node."""

    node: str
    tenant: str
    limits: Limits
    memory: int
    regions: int
    services: int
    clients: int
    traffic: Traffic
    refusals: int
    surges: int
    sweeps: int
    by_region: dict[str, Traffic]


@dataclass(frozen=True, kw_only=True)
class Record:
    """A name and its value. `version` is higher than that of any earlier write of the tenant."""

    name: str
    value: bytes
    version: int


@dataclass(frozen=True, kw_only=True)
class Change:
    """What has become of a record. `record` is None if it is gone."""

    name: str
    record: Record | None
