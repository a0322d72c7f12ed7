//! Turning a region's offsets into routes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::{ArcSwapOption, Guard};
use yonder_fabric::link::{Fault, Op, Route};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use crate::client::{Bound, Core, Opened};
use crate::lifecycle::{Description, Piece};
use crate::{Atomics, Placement};

/// How long opening waits for a link to one node. Its first operation tries again.
const BIND_PATIENCE: Duration = Duration::from_secs(5);

pub struct Handle {
    pub size: u64,
    pub domain: usize,
    nic_atomics: bool,
    /// Set when the region was freed through this handle. Over TCP, others' frees show only at the holder.
    freed: AtomicBool,
    pieces: Box<[Piece]>,
    /// The last route found to each extent; with `nic` atomics, followed by the routes for those.
    routes: Box<[ArcSwapOption<Bound>]>,
    binder: Opened,
    pub client: Arc<Core>,
}

impl Handle {
    pub fn new(client: Arc<Core>, binder: Opened) -> Self {
        let description = binder.description();
        let nic_atomics = description.spec.atomics == Atomics::Nic;
        let routes = description.extents.len() * (1 + usize::from(nic_atomics));
        Self {
            size: description.spec.size,
            domain: binder.domain(),
            nic_atomics,
            freed: AtomicBool::new(false),
            pieces: description.pieces().into(),
            routes: (0..routes).map(|_| ArcSwapOption::empty()).collect(),
            binder,
            client,
        }
    }

    pub fn description(&self) -> &Description {
        self.binder.description()
    }

    /// The pieces that `len` bytes at `offset` touch.
    #[inline]
    pub fn pieces(&self, op: Op, offset: u64, len: u64) -> Result<impl Iterator<Item = &Piece>> {
        let checked = if self.freed.load(Relaxed) {
            Err(Fault::Stale)
        } else {
            op.check(offset, len, self.size)
        };
        checked.map_err(|fault| self.refusal(fault, offset, len))?;
        let first = self.pieces.partition_point(|piece| piece.start + piece.len <= offset);
        Ok(self.pieces[first..]
            .iter()
            .take_while(move |piece| piece.start < offset + len && len > 0))
    }

    #[cold]
    fn refusal(&self, fault: Fault, offset: u64, len: u64) -> Error {
        match fault {
            Fault::Stale => self.stale(),
            Fault::OutOfRange => {
                error!(
                    OutOfRange,
                    "{len} bytes at offset {offset} are out of range: {self} has {} bytes",
                    self.size
                )
            }
            _ => error!(
                Misaligned,
                "an atomic must be aligned to 8 bytes, and offset {offset} of {self} is not"
            ),
        }
    }

    pub fn stale(&self) -> Error {
        error!(Stale, "{self} has been freed, so its handle is stale")
    }

    pub fn free(&self, deadline: Deadline) -> Result<()> {
        self.binder.free(deadline).context(format_args!("cannot free {self}"))?;
        self.freed.store(true, Relaxed);
        Ok(())
    }

    /// A live route for `op` to an extent. The guard always holds one.
    #[inline]
    pub fn route(
        &self,
        extent: u32,
        op: Op,
        deadline: impl FnOnce() -> Deadline,
    ) -> Result<Guard<Option<Arc<Bound>>>> {
        let by_nic = self.nic_atomics && op.is_atomic();
        let slot = &self.routes[extent as usize + if by_nic { self.routes.len() / 2 } else { 0 }];
        let known = slot.load();
        if known.as_ref().is_some_and(|bound| bound.route.is_live()) {
            return Ok(known);
        }
        let bound =
            self.binder.bind(extent, by_nic, deadline()).map_err(|cause| cause.uncertain(false));
        slot.store(None);
        let bound = Arc::new(bound?);
        slot.store(Some(bound.clone()));
        Ok(Guard::from_inner(Some(bound)))
    }

    /// The route to each extent that can be reached now. Fails only for what waiting won't mend.
    pub fn bind_all(&self, deadline: Deadline) -> Result<Vec<Option<Arc<Bound>>>> {
        let extents = &self.description().extents;
        let mut silent_holder = None;
        let bind = |(extent, &(holder, _)): (usize, &(u32, u64))| {
            if silent_holder == Some(holder) {
                return Ok(None);
            }
            let deadline = deadline.within(BIND_PATIENCE);
            let route = |op| self.route(extent as u32, op, || deadline).map(Guard::into_inner);
            match route(Op::FetchAdd(0)).and_then(|_| route(Op::Read)) {
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Stale
                    ) =>
                {
                    silent_holder = Some(holder);
                    Ok(None)
                }
                bound => bound,
            }
        };
        extents.iter().enumerate().map(bind).collect()
    }

    pub fn evict(&self, offset: u64, len: u64) {
        for piece in self.pieces(Op::Read, offset, len).into_iter().flatten() {
            if let Some(Bound { route: Route::Mapped(window), .. }) =
                self.routes[piece.extent as usize].load().as_deref()
            {
                let (_, offset, len) = piece.overlap(offset, len);
                window.evict(offset, len);
            }
        }
    }

    pub fn placement(&self, deadline: Deadline) -> Vec<Placement> {
        let bounds = self.bind_all(deadline).unwrap_or_default();
        let place = |piece: &Piece| {
            let bound = bounds.get(piece.extent as usize).and_then(Option::as_ref);
            Placement {
                offset: piece.start,
                len: piece.len,
                node: self.description().holder_of(piece.extent).name.to_string(),
                link: bound.map(|bound| bound.kind),
                encrypted: bound.is_some_and(|bound| bound.encrypted),
            }
        };
        self.pieces.iter().map(place).collect()
    }
}

/// How error messages name the region.
impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.description().spec.name {
            Some(name) => write!(f, "region {name:?}"),
            None => f.write_str("the unnamed region"),
        }
    }
}
