//! A reliable connection with a completion queue of its own.

use std::ffi::CStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use zerocopy::FromZeros;

use super::device::Domain;
use super::sys::{self, SendWr, Sge, Wc};
use crate::link::Op;
use crate::{Context, Result, error};

/// 4.096 µs * 2^17, about half a second. With 6 retries a dead peer shows within 4 s; 7 would
/// mean for ever on Soft-RoCE.
const ACK_TIMEOUT: u8 = 17;
const RETRIES: u8 = 6;
/// 0.64 ms. Credits should keep a receiver from ever being unready.
const RNR_PAUSE: u8 = 12;
const HOP_LIMIT: u8 = 64;

/// What the other end needs in order to connect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    number: u32,
    first_packet: u32,
    lid: u16,
    gid: [u8; 16],
    mtu: u32,
    /// How many reads and atomics it can serve at once.
    read_depth: u8,
}

pub(super) struct QueuePair {
    qp: *mut sys::Qp,
    cq: *mut sys::Cq,
    channel: *mut sys::CompChannel,
    pub domain: Arc<Domain>,
    first_packet: u32,
    /// The slots of the send queue.
    pub depth: usize,
    /// The most bytes that a work request can carry itself.
    pub inline: usize,
    /// Work requests that wait for `post`.
    prepared: Vec<(SendWr, Sge)>,
    failure: Option<String>,
}

// SAFETY: the library's objects have no tie to a thread, and `&mut self` orders their use.
unsafe impl Send for QueuePair {}

/// Where a one-sided operation acts.
#[derive(Clone, Copy)]
pub(super) struct Remote {
    pub address: u64,
    pub key: u32,
}

impl QueuePair {
    pub fn new(domain: &Arc<Domain>, depth: usize, receives: usize) -> Result<Self> {
        let (library, context) = (domain.opened.library, domain.opened.context.as_ptr());
        let mut pair = Self {
            qp: ptr::null_mut(),
            cq: ptr::null_mut(),
            channel: ptr::null_mut(),
            domain: domain.clone(),
            first_packet: u32::from_ne_bytes(crate::random()) >> 8,
            depth: depth.min(domain.opened.limits.max_qp_wr as usize),
            inline: 0,
            prepared: vec![],
            failure: None,
        };
        let made =
            |object: bool| object.then_some(()).ok_or_else(|| domain.refusal("make a queue pair"));
        // SAFETY: the context is open, and each object is checked before the next is made from it.
        unsafe {
            pair.channel = (library.create_comp_channel)(context);
            made(!pair.channel.is_null())?;
            // Unsignalled requests complete too when they fail, so there is room for all.
            let entries = (pair.depth + receives) as i32;
            pair.cq = (library.create_cq)(context, entries, ptr::null_mut(), pair.channel, 0);
            made(!pair.cq.is_null())?;
        }
        // A NIC refuses to say how much it can inline, and fails a request for more.
        made([256, 96, 64, 0].into_iter().any(|inline| pair.create(receives, inline)))?;
        rustix::io::ioctl_fionbio(pair.events(), true).context("cannot watch a queue pair")?;
        let mut attributes = sys::QpAttr::new_zeroed();
        (attributes.port_num, attributes.qp_access_flags) =
            (domain.port.number, domain.remote_access());
        let mask = sys::QP_PKEY_INDEX | sys::QP_PORT | sys::QP_ACCESS_FLAGS;
        pair.modify(sys::QPS_INIT, attributes, mask).context("cannot set up a queue pair")?;
        Ok(pair)
    }

    fn create(&mut self, receives: usize, inline: u32) -> bool {
        let mut init = sys::QpInitAttr::new_zeroed();
        (init.send_cq, init.recv_cq, init.qp_type) = (self.cq, self.cq, sys::QPT_RC);
        (init.max_send_wr, init.max_recv_wr) = (self.depth as u32, receives as u32);
        (init.max_send_sge, init.max_recv_sge, init.max_inline_data) = (1, 1, inline);
        // SAFETY: the domain and the completion queue are alive.
        self.qp =
            unsafe { (self.domain.opened.library.create_qp)(self.domain.pd.as_ptr(), &mut init) };
        self.inline = inline as usize;
        !self.qp.is_null()
    }

    pub fn endpoint(&self) -> Endpoint {
        let Domain { port, opened, .. } = &*self.domain;
        Endpoint {
            // SAFETY: the queue pair is alive.
            number: unsafe { (*self.qp).qp_num },
            first_packet: self.first_packet,
            lid: port.attributes.lid,
            gid: port.gid,
            mtu: port.mtu,
            read_depth: opened.limits.max_qp_rd_atom.clamp(1, 128) as u8,
        }
    }

    pub fn connect(&mut self, peer: &Endpoint) -> Result<()> {
        let Domain { port, opened, .. } = &*self.domain;
        let mut receiving = sys::QpAttr::new_zeroed();
        (receiving.dest_qp_num, receiving.rq_psn) = (peer.number, peer.first_packet);
        (receiving.path_mtu, receiving.min_rnr_timer) = (port.mtu.min(peer.mtu), RNR_PAUSE);
        receiving.max_dest_rd_atomic = self.endpoint().read_depth;
        let path = &mut receiving.ah_attr;
        (path.port_num, path.dlid) = (port.number, peer.lid);
        // Inside an InfiniBand subnet the LID is the whole address.
        if port.attributes.link_layer == sys::LINK_LAYER_ETHERNET || port.gid[..8] != peer.gid[..8]
        {
            (path.is_global, path.dgid, path.sgid_index) = (1, peer.gid, port.gid_index);
            (path.hop_limit, path.traffic_class) = (HOP_LIMIT, port.traffic_class);
        }
        let mask = sys::QP_AV | sys::QP_PATH_MTU | sys::QP_DEST_QPN | sys::QP_RQ_PSN;
        let mask = mask | sys::QP_MAX_DEST_RD_ATOMIC | sys::QP_MIN_RNR_TIMER;
        self.modify(sys::QPS_RTR, receiving, mask).map_err(|cause| {
            let [ours, theirs] = [port.gid, peer.gid].map(|gid| std::net::Ipv6Addr::from(gid).to_canonical());
            error!(
                Unsupported,
                "{} finds no path from GID {ours} to {theirs} ({cause}); check --gid-index, and that \
                 the GID's interface is in this network namespace",
                opened.name
            )
        })?;

        let mut sending = sys::QpAttr::new_zeroed();
        (sending.timeout, sending.retry_cnt, sending.rnr_retry) = (ACK_TIMEOUT, RETRIES, RETRIES);
        sending.sq_psn = self.first_packet;
        sending.max_rd_atomic =
            peer.read_depth.min(opened.limits.max_qp_init_rd_atom.clamp(1, 128) as u8);
        let mask = sys::QP_TIMEOUT | sys::QP_RETRY_CNT | sys::QP_RNR_RETRY | sys::QP_SQ_PSN;
        self.modify(sys::QPS_RTS, sending, mask | sys::QP_MAX_QP_RD_ATOMIC)
            .context("cannot start a queue pair")
    }

    fn modify(&self, state: u32, mut attributes: sys::QpAttr, mask: i32) -> io::Result<()> {
        attributes.qp_state = state;
        let modify = self.domain.opened.library.modify_qp;
        // SAFETY: the queue pair is alive, and the struct has the library's layout.
        status(unsafe { modify(self.qp, &mut attributes, mask | sys::QP_STATE) })
    }

    /// Prepares a one-sided operation for [`Self::post`].
    pub fn prepare(&mut self, op: Op, local: Sge, remote: Remote, flags: u32) {
        let mut request = SendWr::new_zeroed();
        let mut key = [0; 8];
        key[..4].copy_from_slice(&remote.key.to_ne_bytes());
        (request.opcode, request.compare_add, request.swap) = match op {
            Op::Read => (sys::WR_RDMA_READ, u64::from_ne_bytes(key), 0),
            Op::Write => (sys::WR_RDMA_WRITE, u64::from_ne_bytes(key), 0),
            Op::FetchAdd(add) => (sys::WR_ATOMIC_FETCH_AND_ADD, add, 0),
            Op::CompareSwap(expected, new) => (sys::WR_ATOMIC_CMP_AND_SWP, expected, new),
            Op::AddIfClear(..) => unreachable!("only a CPU is given this"),
        };
        (request.remote_addr, request.atomic_rkey, request.send_flags) =
            (remote.address, remote.key, flags);
        self.prepared.push((request, local));
    }

    /// Prepares a message for [`Self::post`].
    pub fn prepare_send(&mut self, message: Sge, flags: u32) {
        let inline = if message.length as usize <= self.inline { sys::SEND_INLINE } else { 0 };
        let mut request = SendWr::new_zeroed();
        (request.opcode, request.send_flags) = (sys::WR_SEND, flags | inline);
        self.prepared.push((request, message));
    }

    /// Prepares a write that consumes a receive at the peer, whose completion shows `immediate`.
    pub fn prepare_notice(&mut self, local: Sge, remote: Remote, immediate: u32) {
        let inline = (1..=self.inline).contains(&(local.length as usize));
        self.prepare(Op::Write, local, remote, if inline { sys::SEND_INLINE } else { 0 });
        if let Some((request, _)) = self.prepared.last_mut() {
            (request.opcode, request.imm_data) = (sys::WR_RDMA_WRITE_WITH_IMM, immediate.to_be());
        }
    }

    pub fn prepared(&self) -> usize {
        self.prepared.len()
    }

    /// Posts what was prepared, with one doorbell. Only the last request reports its completion, as `id`.
    ///
    /// # Safety
    /// The local memory must stay valid until then, or until the queue pair is dropped; inline
    /// memory only during this call. The send queue must have room.
    pub unsafe fn post(&mut self, id: u64) -> io::Result<()> {
        // SAFETY: the caller vouches for the memory and the room.
        unsafe { self.post_as(Some(id)) }
    }

    /// The same, but with no `id` none reports its success.
    ///
    /// # Safety
    /// As for `post`.
    pub unsafe fn post_as(&mut self, id: Option<u64>) -> io::Result<()> {
        let Some((last, _)) = self.prepared.last_mut() else { return Ok(()) };
        if let Some(id) = id {
            (last.wr_id, last.send_flags) = (id, last.send_flags | sys::SEND_SIGNALED);
        }
        let mut first = ptr::null_mut();
        for (request, range) in self.prepared.iter_mut().rev() {
            // Drivers disagree about an empty range, but not about none.
            (request.num_sge, request.sg_list) = ((range.length > 0).into(), range);
            request.next = first;
            first = request;
        }
        self.domain.work_requests.fetch_add(self.prepared.len() as u64, Relaxed);
        // SAFETY: the list is well formed, and the caller vouches for the memory. If only a part is
        // posted, the error ends the queue pair, and all its work counts as lost.
        let result = unsafe { ((*self.context()).post_send)(self.qp, first, &mut ptr::null_mut()) };
        self.prepared.clear();
        status(result)
    }

    /// # Safety
    /// The memory must stay valid until the receive completes or the queue pair is dropped.
    pub unsafe fn post_receive(&mut self, mut into: Sge, id: u64) -> io::Result<()> {
        let num_sge = (into.length > 0).into();
        let mut request =
            sys::RecvWr { wr_id: id, next: ptr::null_mut(), sg_list: &mut into, num_sge };
        // SAFETY: the queue pair is alive, and the caller vouches for the memory.
        status(unsafe {
            ((*self.context()).post_recv)(self.qp, &mut request, &mut ptr::null_mut())
        })
    }

    /// Takes completions. A failed one has ended the queue pair, and is an error once those before
    /// it have been taken.
    pub fn poll<'a>(&mut self, into: &'a mut [Wc]) -> io::Result<&'a [Wc]> {
        // SAFETY: the completion queue is alive, and the array has the stated room.
        let count =
            unsafe { ((*self.context()).poll_cq)(self.cq, into.len() as i32, into.as_mut_ptr()) };
        let count =
            usize::try_from(count).map_err(|_| io::Error::other("the completion queue failed"))?;
        let good = into[..count].iter().take_while(|done| done.status == sys::WC_SUCCESS).count();
        if let Some(failed) = into[..count].get(good) {
            // SAFETY: the library returns a static string for any number.
            let cause = unsafe {
                CStr::from_ptr((self.domain.opened.library.wc_status_str)(failed.status))
            };
            self.failure.get_or_insert_with(|| cause.to_string_lossy().into());
        }
        match &self.failure {
            Some(cause) if good == 0 => Err(io::Error::other(cause.clone())),
            _ => Ok(&into[..good]),
        }
    }

    /// Makes the next completion raise [`Self::events`]. Poll once more afterwards, for earlier ones.
    pub fn notify(&mut self) -> io::Result<()> {
        let library = self.domain.opened.library;
        let (mut cq, mut unused) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel and its queue are alive, and each event is acknowledged once.
        unsafe {
            while (library.get_cq_event)(self.channel, &mut cq, &mut unused) == 0 {
                (library.ack_cq_events)(cq, 1);
            }
            status(((*self.context()).req_notify_cq)(self.cq, 0))
        }
    }

    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor stays open for as long as the channel.
        unsafe { BorrowedFd::borrow_raw((*self.channel).fd) }
    }

    fn context(&self) -> *mut sys::Context {
        self.domain.opened.context.as_ptr()
    }
}

impl Drop for QueuePair {
    /// After this the NIC touches no memory for the connection.
    fn drop(&mut self) {
        let library = self.domain.opened.library;
        // SAFETY: these are the only references to the objects, which go in the reverse of their making.
        unsafe {
            if !self.qp.is_null() {
                (library.destroy_qp)(self.qp);
            }
            if !self.cq.is_null() {
                (library.destroy_cq)(self.cq);
            }
            if !self.channel.is_null() {
                (library.destroy_comp_channel)(self.channel);
            }
        }
    }
}

fn status(code: i32) -> io::Result<()> {
    match code {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        code => Err(io::Error::from_raw_os_error(code.abs())),
    }
}
