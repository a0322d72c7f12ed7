//! Turning a region's offsets into routes, and following its bytes when they move.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use yonder_fabric::link::{Fault, Op, Route};
use yonder_fabric::memory::Window;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use crate::client::{Bound, Core, Opened};
use crate::lifecycle::{Description, Piece, Spec};
use crate::protocol::{Deed, NodeRef, Reply};
use crate::{Access, Atomics, Placement};

/// How long opening waits for a link to one node. Its first operation tries again.
const BIND_PATIENCE: Duration = Duration::from_secs(5);

pub struct Handle {
    pub spec: Arc<Spec>,
    /// The spec's, which is a cache miss away.
    size: u64,
    pub domain: usize,
    /// Set when the region was freed through this handle. Over TCP, others' frees show only at the holder.
    freed: AtomicBool,
    layout: ArcSwap<Layout>,
    /// The first route, where the region is one extent behind a link, and the access at that time.
    /// Unlike the layout's, it is reached with no locked instruction, but cannot be replaced.
    shortcut: OnceLock<(Arc<Bound>, Access)>,
    is_shortcut_outdated: AtomicBool,
    pub binder: Opened,
    pub client: Arc<Core>,
}

/// Where the region was when the handle last asked.
pub struct Layout {
    pub description: Description,
    /// The last route found to each extent; with `nic` atomics, followed by the routes for those.
    routes: Box<[ArcSwapOption<Bound>]>,
}

impl Layout {
    fn new(description: Description) -> Arc<Self> {
        let routes =
            description.extents.len() * (1 + usize::from(description.spec.atomics == Atomics::Nic));
        Arc::new(Self {
            description,
            routes: (0..routes).map(|_| ArcSwapOption::empty()).collect(),
        })
    }

    /// The pieces that `len` bytes at `offset` touch.
    #[inline]
    pub fn pieces(&self, offset: u64, len: u64) -> impl Iterator<Item = &Piece> {
        let pieces = &self.description.pieces;
        let first = pieces.partition_point(|piece| piece.start + piece.len <= offset);
        pieces[first..].iter().take_while(move |piece| piece.start < offset + len && len > 0)
    }

    pub fn holder_at(&self, offset: u64) -> &NodeRef {
        &self.description.extents
            [self.pieces(offset, 1).next().map_or(0, |piece| piece.extent) as usize]
            .0
    }

    /// The window on the whole region, if it is one mapped extent that has been bound.
    #[inline]
    pub fn with_window<T>(&self, act: impl FnOnce(&Window) -> Option<T>) -> Option<T> {
        match &self.routes[0].load().as_ref()?.route {
            Route::Mapped(window) if self.is_one_extent() => act(window),
            _ => None,
        }
    }

    #[inline]
    fn is_one_extent(&self) -> bool {
        let Description { pieces, spec, extents, .. } = &self.description;
        matches!(pieces[..], [Piece { offset: 0, len, .. }] if len == spec.size && len == extents[0].1)
    }
}

impl Handle {
    pub fn new(client: Arc<Core>, (binder, description): (Opened, Description)) -> Self {
        let (spec, domain) = (description.spec.clone(), binder.domain());
        Self {
            size: spec.size,
            spec,
            domain,
            freed: AtomicBool::new(false),
            layout: Layout::new(description).into(),
            shortcut: OnceLock::new(),
            is_shortcut_outdated: AtomicBool::new(false),
            binder,
            client,
        }
    }

    #[inline]
    pub fn layout(&self) -> Guard<Arc<Layout>> {
        self.layout.load()
    }

    /// Keeps the route that `layout` has found, if that is all there is to know of the region.
    pub fn make_shortcut(&self, layout: &Layout) {
        if let [only] = &*layout.routes
            && let Some(bound) = only.load_full().filter(|_| layout.is_one_extent())
            && matches!(bound.route, Route::Linked(..))
        {
            self.shortcut.get_or_init(|| (bound, layout.description.access));
        }
    }

    /// A live route to the whole region, for work that needs this access.
    #[inline]
    pub fn shortcut(&self, needed: Access) -> Option<&Arc<Bound>> {
        let (bound, access) = self.shortcut.get()?;
        (*access >= needed && !self.is_shortcut_outdated.load(Relaxed) && bound.is_live())
            .then_some(bound)
    }

    #[inline]
    pub fn check(&self, op: Op, offset: u64, len: u64) -> Result<()> {
        let checked = if self.freed.load(Relaxed) {
            Err(Fault::Stale)
        } else {
            op.check(offset, len, self.size)
        };
        checked.map_err(|fault| self.refusal(fault, offset, len))
    }

    #[cold]
    fn refusal(&self, fault: Fault, offset: u64, len: u64) -> Error {
        match fault {
            Fault::Stale => self.stale(),
            Fault::OutOfRange => error!(
                OutOfRange,
                "{len} bytes at offset {offset} are out of range: {self} has {} bytes",
                self.spec.size
            ),
            _ => error!(
                Misaligned,
                "an atomic must be aligned to 8 bytes, and offset {offset} of {self} is not"
            ),
        }
    }

    pub fn stale(&self) -> Error {
        error!(Stale, "{self} has been freed, so its handle is stale")
    }

    pub fn perform<T: TryFrom<Reply, Error = Error>>(
        &self,
        deed: Deed,
        deadline: Deadline,
    ) -> Result<T> {
        self.binder.perform(deed, None, deadline)?.try_into()
    }

    pub fn free(&self, deadline: Deadline) -> Result<()> {
        self.perform::<()>(Deed::Free, deadline).context(format_args!("cannot free {self}"))?;
        self.freed.store(true, Relaxed);
        Ok(())
    }

    /// Asks where the byte at `offset` is now, and whether this tenant still may do what is `needed`.
    #[cold]
    pub fn refresh(&self, offset: u64, needed: Access, deadline: Deadline) -> Result<()> {
        let description = self
            .perform(Deed::Refresh { offset, needed }, deadline)
            .map_err(|cause| cause.uncertain(false))?;
        self.is_shortcut_outdated.store(true, Relaxed);
        self.learn(description);
        Ok(())
    }

    /// The routes are found afresh even if nothing has moved, since another tenant's keys can change too.
    pub fn learn(&self, description: Description) {
        if description.version > self.layout().description.version {
            self.is_shortcut_outdated.store(true, Relaxed);
        }
        let fresh = Layout::new(description);
        self.layout.rcu(|known| {
            if known.description.version > fresh.description.version {
                known.clone()
            } else {
                fresh.clone()
            }
        });
    }

    /// A live route for `op` to an extent. The guard always holds one.
    #[inline]
    pub fn route(
        &self,
        layout: &Layout,
        extent: u32,
        op: Op,
        deadline: impl FnOnce() -> Deadline,
    ) -> Result<Guard<Option<Arc<Bound>>>> {
        let by_nic = op.is_atomic() && self.spec.atomics == Atomics::Nic;
        let slot =
            &layout.routes[extent as usize + if by_nic { layout.routes.len() / 2 } else { 0 }];
        let known = slot.load();
        if known.as_ref().is_some_and(|bound| bound.is_live()) {
            return Ok(known);
        }
        let bound = self
            .binder
            .bind(&layout.description, extent, by_nic, deadline())
            .map_err(|cause| cause.uncertain(false));
        slot.store(None);
        let bound = Arc::new(bound?);
        slot.store(Some(bound.clone()));
        Ok(Guard::from_inner(Some(bound)))
    }

    /// The route to each extent that can be reached now. Fails only for what waiting won't mend.
    pub fn bind_all(&self, layout: &Layout, deadline: Deadline) -> Result<Vec<Option<Arc<Bound>>>> {
        let mut silent = vec![];
        let bind = |(extent, (holder, _)): (usize, &(NodeRef, u64))| {
            if silent.contains(&holder.id) {
                return Ok(None);
            }
            let deadline = deadline.within(BIND_PATIENCE);
            let route =
                |op| self.route(layout, extent as u32, op, || deadline).map(Guard::into_inner);
            match route(Op::FetchAdd(0)).and_then(|_| route(Op::Read)) {
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Stale
                    ) =>
                {
                    silent.extend((cause.kind() != ErrorKind::Stale).then_some(holder.id));
                    Ok(None)
                }
                bound => bound,
            }
        };
        layout.description.extents.iter().enumerate().map(bind).collect()
    }

    pub fn evict(&self, offset: u64, len: u64) {
        let layout = self.layout();
        for piece in
            layout.pieces(offset, if self.check(Op::Read, offset, len).is_ok() { len } else { 0 })
        {
            if let Some(Bound { route: Route::Mapped(window), .. }) =
                layout.routes[piece.extent as usize].load().as_deref()
            {
                let (_, offset, len) = piece.overlap(offset, len);
                window.evict(offset, len);
            }
        }
    }

    pub fn placement(&self, deadline: Deadline) -> Vec<Placement> {
        let layout = self.layout.load_full();
        let bounds = self.bind_all(&layout, deadline).unwrap_or_default();
        let place = |piece: &Piece| {
            let bound = bounds.get(piece.extent as usize).and_then(Option::as_ref);
            Placement {
                offset: piece.start,
                len: piece.len,
                node: layout.holder_at(piece.start).name.to_string(),
                link: bound.map(|bound| bound.kind),
                encrypted: bound.is_some_and(|bound| bound.encrypted),
            }
        };
        let mut runs: Vec<_> = layout.pieces(0, self.spec.size).map(place).collect();
        runs.dedup_by(|next, last| {
            let continues = (&next.node, next.link) == (&last.node, last.link);
            last.len += if continues { next.len } else { 0 };
            continues
        });
        runs
    }
}

/// How error messages name the region.
impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spec.name {
            Some(name) if self.spec.tenant == self.client.backend.party().tenant => {
                write!(f, "region {name:?}")
            }
            Some(_) => write!(f, "region {:?}", self.spec.label()),
            None => f.write_str("the unnamed region"),
        }
    }
}
