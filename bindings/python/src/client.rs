//! Clients, and the two ways to get one.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use yonder::{AttachOptions, Node, NodeOptions, RegionOptions, ServiceOptions};
use yonder_log::LogOptions;
use yonder_store::StoreOptions;

use crate::arguments::{Seconds, Size, parse};
use crate::buffer::Buffer;
use crate::errors::raise;
use crate::handle::{Closable, Family, Handle, Held, Resource, object};
use crate::info::{self, Info};
use crate::log::Log;
use crate::python::call;
use crate::records::Records;
use crate::region::{Opened, Region};
use crate::service::Service;
use crate::store::Store;
use crate::sync::{Barrier, Death, Lock, Watched};
use crate::target::Target;
use crate::view::View;
use crate::wait::wait;

type Infos<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

/// The cluster's local folder where none is given: YONDER_DIR, else one for each user.
#[pyfunction]
pub fn default_dir() -> PathBuf {
    yonder::default_dir()
}

/// Attaches to a daemon of this host: the one named `via`, else the first live one in the folder.
///
/// It keeps trying for `wait` seconds while no daemon is there, and by default tries once. `timeout`
/// limits each later call, and is 10 seconds by default.
#[pyfunction]
#[pyo3(signature = (dir = None, *, via = None, wait = None, timeout = None))]
pub fn attach(
    py: Python<'_>,
    dir: Option<PathBuf>,
    via: Option<String>,
    wait: Option<Seconds>,
    timeout: Option<Seconds>,
) -> PyResult<Py<Client>> {
    let mut options = AttachOptions::default();
    (options.dir, options.via) = (dir, via);
    options.wait = wait.map_or(options.wait, |wait| wait.0);
    Client::first(py, self::wait(py, || yonder::Client::attach(&options))?, timeout)
}

/// Starts a guest node in this process, and returns a client of it. That needs the cluster key.
///
/// It joins through `join` or `etcd`, else through a daemon in the folder. The other options are those
/// of `yonder node`.
#[pyfunction]
#[pyo3(signature = (
    dir = None, *, name = None, join = None, etcd = None, key_file = None, listen = None,
    advertise = None, transport = "auto", encryption = "auto", memory = None, connections = None,
    device = None, data = None, timeout = None
))]
#[expect(clippy::too_many_arguments, reason = "they are keywords")]
pub fn embed(
    py: Python<'_>,
    dir: Option<PathBuf>,
    name: Option<String>,
    join: Option<Vec<String>>,
    etcd: Option<Vec<String>>,
    key_file: Option<PathBuf>,
    listen: Option<String>,
    advertise: Option<String>,
    transport: &str,
    encryption: &str,
    memory: Option<Size>,
    connections: Option<Size>,
    device: Option<String>,
    data: Option<PathBuf>,
    timeout: Option<Seconds>,
) -> PyResult<Py<Client>> {
    let mut options = NodeOptions::guest();
    options.dir = dir.unwrap_or(options.dir);
    options.name = name.unwrap_or(options.name);
    options.join = join.unwrap_or_default();
    options.etcd = etcd.map(yonder::EtcdOptions::new);
    options.key_file = key_file;
    options.listen = listen.unwrap_or(options.listen);
    options.advertise = advertise;
    options.transport = parse(transport)?;
    options.encryption = parse(encryption)?;
    options.memory = memory.map(|memory| memory.0);
    options.connections = connections.map_or(options.connections, |count| count.0 as usize);
    options.verbs.device = device;
    options.data = data;
    Client::first(py, wait(py, || Ok(Node::start(options)?.client()))?, timeout)
}

impl Resource for yonder::Client {
    const NAME: &str = "client";
}

/// A program's access to regions, services and locks. Any thread may use it.
///
/// Closing it closes all that was made through it.
#[pyclass(frozen, extends = Handle, module = "yonder")]
pub struct Client {
    held: Arc<Held<yonder::Client>>,
    family: Arc<Family>,
}

impl Client {
    fn first(
        py: Python<'_>,
        client: yonder::Client,
        timeout: Option<Seconds>,
    ) -> PyResult<Py<Self>> {
        let family = Family::new(format!("of {:?} on {}", client.tenant(), client.node_name()));
        let limited = timeout.map(|timeout| client.with_timeout(timeout.0));
        Self::new(py, family, limited.unwrap_or(client))
    }

    fn new(py: Python<'_>, family: Arc<Family>, client: yonder::Client) -> PyResult<Py<Self>> {
        object(py, family.clone(), Self { held: family.adopt(py, client)?, family })
    }

    fn region(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&yonder::Client) -> yonder::Result<yonder::Region> + Send,
    ) -> PyResult<Py<Region>> {
        Region::new(py, &self.family, Opened { region: self.held.wait(py, make)?, exposed: None })
    }
}

fn region_options(name: Option<&str>, atomics: &str, tied: bool) -> PyResult<RegionOptions> {
    let options = name.map_or_else(RegionOptions::new, RegionOptions::named);
    let options = options.atomics(parse(atomics)?);
    Ok(if tied { options.tied_to_client() } else { options })
}

#[pymethods]
impl Client {
    /// The identity by which services, watches and fences know this client.
    #[getter]
    fn id(&self) -> PyResult<String> {
        self.held.with(|client| client.id().to_string())
    }

    /// The tenant that it acts for.
    #[getter]
    fn tenant(&self) -> PyResult<String> {
        self.held.with(|client| client.tenant().into())
    }

    /// The name of its node.
    #[getter]
    fn node_name(&self) -> PyResult<String> {
        self.held.with(|client| client.node_name().into())
    }

    /// The same client with another limit on the time of each call, which its handles inherit.
    fn with_timeout(&self, py: Python<'_>, timeout: Seconds) -> PyResult<Py<Self>> {
        Self::new(py, self.family.clone(), self.held.with(|it| it.with_timeout(timeout.0))?)
    }

    /// A new client in place of one that has been fenced, or whose daemon has stopped. It enters the
    /// cluster as this one did and has the same timeout, up to which it waits for its node to be back.
    ///
    /// It has a new identity and none of this client's handles. Close this one afterwards.
    fn reconnect(&self, py: Python<'_>) -> PyResult<Py<Self>> {
        Self::first(py, self.held.wait(py, yonder::Client::reconnect)?, None)
    }

    /// Creates a region of zeros, striped over the nodes `on`, else wherever there is most room.
    ///
    /// One with a name outlives this client, unless it is tied to it. A `durable` one also comes back
    /// when its nodes restart, with what has been persisted. They must have a data folder.
    /// With `exist_ok`, a region that has this name and size already is opened instead.
    #[pyo3(signature = (
        name, size, *, on = None, atomics = "cpu", tied_to_client = false, durable = false,
        exist_ok = false
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn create(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        size: Size,
        on: Option<Vec<String>>,
        atomics: &str,
        tied_to_client: bool,
        durable: bool,
        exist_ok: bool,
    ) -> PyResult<Py<Region>> {
        let options = region_options(name, atomics, tied_to_client)?;
        let options = if durable { options.durable() } else { options };
        let options = on.into_iter().fold(options, RegionOptions::on);
        self.region(py, |client| match exist_ok {
            true => client.open_or_create(size.0, &options),
            false => client.create_with(size.0, &options),
        })
    }

    /// Opens this tenant's region NAME, or another's TENANT/NAME that it has been granted.
    fn open(&self, py: Python<'_>, name: &str) -> PyResult<Py<Region>> {
        self.region(py, |client| client.open(name))
    }

    /// Frees a region by name.
    fn free(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.held.wait(py, |client| client.free(name))
    }

    /// This tenant's regions, and those granted to it.
    fn regions<'py>(&self, py: Python<'py>) -> Infos<'py> {
        info::each(py, self.held.wait(py, yonder::Client::regions)?, info::region)
    }

    /// Takes `size` zeros from the pools of this client's node.
    fn buffer(&self, py: Python<'_>, size: Size) -> PyResult<Py<Buffer>> {
        Buffer::new(py, &self.family, self.held.wait(py, |client| client.buffer(size.0 as usize))?)
    }

    /// Turns one of this client's buffers into a region without a copy, and closes the buffer.
    ///
    /// Its views go on showing the region's bytes until the region is moved or freed.
    #[pyo3(signature = (name, buffer, *, atomics = "cpu", tied_to_client = false))]
    fn publish(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        buffer: &Buffer,
        atomics: &str,
        tied_to_client: bool,
    ) -> PyResult<Py<Region>> {
        let (options, alias) = (region_options(name, atomics, tied_to_client)?, buffer.alias()?);
        let region = self.region(py, |client| Ok(client.publish(alias, &options)?))?;
        buffer.held.close(py).map(|()| region)
    }

    /// Makes a region of a writable buffer of this program's, until the handle is closed.
    ///
    /// Only an embedded client can.
    #[pyo3(signature = (name, buffer, *, atomics = "cpu"))]
    fn expose(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        buffer: &Bound<'_, PyAny>,
        atomics: &str,
    ) -> PyResult<Py<Region>> {
        let (options, view) = (region_options(name, atomics, true)?, View::writable(buffer)?);
        // SAFETY: every handle of the region keeps the view, and drops it last.
        let expose = |it: &yonder::Client| unsafe { it.expose(view.base(), view.len(), &options) };
        let region = self.held.wait(py, expose)?;
        Region::new(py, &self.family, Opened { region, exposed: Some(view.into()) })
    }

    /// Waits until no operation that failed, was interrupted or was cancelled can still take effect.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        self.held.wait(py, yonder::Client::settle)
    }

    /// Registers a service, or joins a `group`. One with no name is reached by its address.
    ///
    /// It admits its own tenant and those in `allow`, or all. It refuses requests over `max_len` bytes.
    #[pyo3(signature = (name, *, group = false, allow = None, allow_all = false, max_len = None))]
    fn serve(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        group: bool,
        allow: Option<Vec<String>>,
        allow_all: bool,
        max_len: Option<Size>,
    ) -> PyResult<Py<Service>> {
        let options = match (name, group) {
            (Some(name), true) => ServiceOptions::group(name),
            (Some(name), false) => ServiceOptions::named(name),
            (None, true) => return Err(raise("InvalidInput", "a group needs a name")),
            (None, false) => ServiceOptions::new(),
        };
        let options = options.allow(allow.unwrap_or_default());
        let options = if allow_all { options.allow_all() } else { options };
        let options = max_len.map(|size| size.0).into_iter().fold(options, ServiceOptions::max_len);
        let service = self.held.wait(py, |client| client.serve_with(&options))?;
        self.family.object(py, service, Service)
    }

    /// Runs `handler` on a thread of its own for each request to the address of what this returns.
    fn callback<'py>(this: &Bound<'py, Self>, handler: &Bound<'py, PyAny>) -> Info<'py> {
        call(this.py(), ("yonder._callback", "Callback"), (this, handler), None)
    }

    /// Connects to this tenant's service or group NAME, or to another's TENANT/NAME.
    fn connect(&self, py: Python<'_>, name: &str) -> PyResult<Py<Target>> {
        Target::new(py, &self.family, self.held.wait(py, |client| client.connect(name))?)
    }

    /// Connects to one running service, member or callback.
    fn connect_to(&self, py: Python<'_>, address: &str) -> PyResult<Py<Target>> {
        let address = parse(address)?;
        Target::new(py, &self.family, self.held.wait(py, |client| client.connect_to(address))?)
    }

    /// This tenant's services and groups, and those of others that admit it.
    fn services<'py>(&self, py: Python<'py>) -> Infos<'py> {
        info::each(py, self.held.wait(py, yonder::Client::services)?, info::service)
    }

    /// Opens a lock, without taking it.
    fn lock(&self, py: Python<'_>, name: &str) -> PyResult<Py<Lock>> {
        Lock::new(py, &self.family, self.held.wait(py, |client| client.lock(name))?)
    }

    /// Joins a barrier as one of its `parties`, which all must give the same count.
    fn barrier(&self, py: Python<'_>, name: &str, parties: Size) -> PyResult<Py<Barrier>> {
        let parties = u32::try_from(parties.0)?;
        self.family.object(py, self.held.wait(py, |it| it.barrier(name, parties))?, Barrier)
    }

    /// Watches for the end of the client with this id.
    fn watch(&self, py: Python<'_>, client: &str) -> PyResult<Py<Death>> {
        let other = parse(client)?;
        self.family.object(py, self.held.wait(py, |client| Watched::new(client, other))?, Death)
    }

    /// Ends a client of this tenant, and returns once none of its operations can take effect.
    fn fence(&self, py: Python<'_>, client: &str) -> PyResult<()> {
        let other = parse(client)?;
        self.held.wait(py, |client| client.fence(other))
    }

    /// This tenant's records in the directory.
    #[getter]
    fn records(&self) -> Records {
        Records { client: self.held.clone(), family: self.family.clone() }
    }

    /// Opens one of this tenant's key-value stores, which `yonder store serve` has created.
    ///
    /// Its calls wait out failures for `timeout`, which is 10 seconds by default, whatever this
    /// client's is. It remembers the places of `cursors` keys, by default 262,144, at 32 bytes each.
    #[pyo3(signature = (name = "default", *, timeout = None, cursors = None))]
    fn store(
        &self,
        py: Python<'_>,
        name: &str,
        timeout: Option<Seconds>,
        cursors: Option<Size>,
    ) -> PyResult<Py<Store>> {
        let mut options = StoreOptions::default();
        options.timeout = timeout.map_or(options.timeout, |timeout| timeout.0);
        options.cursors = cursors.map_or(options.cursors, |count| count.0 as usize);
        let store = self.held.wait(py, |it| yonder_store::Store::open_with(it, name, &options))?;
        Store::new(py, &self.family, store)
    }

    /// Creates a log that takes `size` bytes of memory, from 4 KiB up, on the node `on`.
    ///
    /// When it is full its writers wait for a trim, unless it is to `overwrite` its oldest entries.
    #[pyo3(signature = (
        name, size, *, on = None, durable = false, overwrite = false, atomics = "cpu"
    ))]
    fn create_log(
        this: &Bound<'_, Self>,
        name: &str,
        size: Size,
        on: Option<&str>,
        durable: bool,
        overwrite: bool,
        atomics: &str,
    ) -> PyResult<Py<Log>> {
        let (py, client) = (this.py(), this.get());
        let options =
            on.into_iter().fold(LogOptions::new().atomics(parse(atomics)?), LogOptions::on);
        let options = if durable { options.durable() } else { options };
        let options = if overwrite { options.overwrite() } else { options };
        let create = |it: &_| yonder_log::Log::create_with(it, name, size.0, &options);
        Log::new(py, &client.family, client.held.wait(py, create)?)
    }

    /// Opens one of this tenant's logs.
    fn open_log(&self, py: Python<'_>, name: &str) -> PyResult<Py<Log>> {
        Log::new(py, &self.family, self.held.wait(py, |it| yonder_log::Log::open(it, name))?)
    }

    /// Frees a log and its entries.
    fn free_log(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.held.wait(py, |client| yonder_log::Log::free(client, name))
    }

    /// The names of this tenant's logs.
    fn logs(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.held.wait(py, yonder_log::Log::list)
    }

    /// The cluster's members and what they hold.
    fn status<'py>(&self, py: Python<'py>) -> Info<'py> {
        info::status(py, self.held.wait(py, yonder::Client::status)?)
    }

    /// Each tenant at each node that answers. Only the operator sees others.
    fn tenants<'py>(&self, py: Python<'py>) -> Infos<'py> {
        info::each(py, self.held.wait(py, yonder::Client::tenants)?, info::tenant)
    }

    /// What binds a tenant at this client's node.
    fn limits<'py>(&self, py: Python<'py>, tenant: &str) -> Info<'py> {
        info::limits(py, self.held.wait(py, |client| client.limits(tenant))?)
    }

    /// Replaces a tenant's limits at every daemon that is up. Only the operator may.
    fn set_limits(&self, py: Python<'_>, tenant: &str, limits: &Bound<'_, PyAny>) -> PyResult<()> {
        let limits = info::parse_limits(limits)?;
        self.held.wait(py, |client| client.set_limits(tenant, &limits))
    }

    /// Moves every region off a node while it is in use. Only the operator may.
    fn drain(&self, py: Python<'_>, node: &str) -> PyResult<()> {
        self.held.wait(py, |client| client.drain(node))
    }
}
