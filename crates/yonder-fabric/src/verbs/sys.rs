//! The parts of libibverbs that Yonder uses, loaded at run time so that hosts without it still work.
//!
//! Structs that only the library allocates are declared as far as their last field in use. A test
//! compares every size, offset and constant with the system's header.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use zerocopy::FromZeros;

use crate::{Result, error};

/// Declares structs, and lists for the test the C expressions that their layout must equal.
macro_rules! structs {
    ($($(#[$attribute:meta])* $name:ident = $c:literal $whole:literal {
        $($field:ident $(= $c_field:literal)?: $type:ty,)*
    })*) => {
        $(#[repr(C)] $(#[$attribute])* pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        fn layout() -> Vec<(String, usize)> {
            let mut facts = vec![];
            $(
                facts.extend($whole.then(|| (format!("sizeof(struct {})", $c), size_of::<$name>())));
                $(
                    let field = [$($c_field,)? stringify!($field)][0];
                    if !field.starts_with('_') {
                        let offset = std::mem::offset_of!($name, $field);
                        facts.push((format!("offsetof(struct {}, {field})", $c), offset));
                        facts.push((format!("sizeof(((struct {} *)0)->{field})", $c), size_of::<$type>()));
                    }
                )*
            )*
            facts
        }
    };
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr,)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        fn constants() -> Vec<(String, usize)> {
            vec![$((concat!("IBV_", stringify!($name)).into(), $name as usize),)*]
        }
    };
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        impl Library {
            /// # Safety
            /// `library` must be libibverbs.
            unsafe fn bind(library: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of the library's stable interface.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(concat!("ibv_", stringify!($name)).as_bytes())?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

constants! {
    TRANSPORT_IB: c_int = 0,
    PORT_ACTIVE: c_uint = 4,
    LINK_LAYER_ETHERNET: u8 = 2,
    ATOMIC_NONE: c_uint = 0,
    MTU_256: c_uint = 1,
    ACCESS_LOCAL_WRITE: c_uint = 1,
    ACCESS_REMOTE_WRITE: c_uint = 2,
    ACCESS_REMOTE_READ: c_uint = 4,
    ACCESS_REMOTE_ATOMIC: c_uint = 8,
    QPT_RC: c_uint = 2,
    QPS_INIT: c_uint = 1,
    QPS_RTR: c_uint = 2,
    QPS_RTS: c_uint = 3,
    QP_STATE: c_int = 1,
    QP_ACCESS_FLAGS: c_int = 1 << 3,
    QP_PKEY_INDEX: c_int = 1 << 4,
    QP_PORT: c_int = 1 << 5,
    QP_AV: c_int = 1 << 7,
    QP_PATH_MTU: c_int = 1 << 8,
    QP_TIMEOUT: c_int = 1 << 9,
    QP_RETRY_CNT: c_int = 1 << 10,
    QP_RNR_RETRY: c_int = 1 << 11,
    QP_RQ_PSN: c_int = 1 << 12,
    QP_MAX_QP_RD_ATOMIC: c_int = 1 << 13,
    QP_MIN_RNR_TIMER: c_int = 1 << 15,
    QP_SQ_PSN: c_int = 1 << 16,
    QP_MAX_DEST_RD_ATOMIC: c_int = 1 << 17,
    QP_DEST_QPN: c_int = 1 << 20,
    WR_RDMA_WRITE: c_uint = 0,
    WR_RDMA_WRITE_WITH_IMM: c_uint = 1,
    WR_SEND: c_uint = 2,
    WR_RDMA_READ: c_uint = 4,
    WR_ATOMIC_CMP_AND_SWP: c_uint = 5,
    WR_ATOMIC_FETCH_AND_ADD: c_uint = 6,
    SEND_FENCE: c_uint = 1,
    SEND_SIGNALED: c_uint = 2,
    SEND_INLINE: c_uint = 8,
    WC_SUCCESS: c_uint = 0,
    EVENT_COMM_EST: c_uint = 4,
    FORK_UNNEEDED: c_uint = 2,
}

type PollCq = unsafe extern "C" fn(*mut Cq, c_int, *mut Wc) -> c_int;
type NotifyCq = unsafe extern "C" fn(*mut Cq, c_int) -> c_int;
type Post<Wr> = unsafe extern "C" fn(*mut Qp, *mut Wr, *mut *mut Wr) -> c_int;

structs! {
    DeviceInfo = "ibv_device" false {
        _ops: [usize; 2],
        _node_type: c_int,
        transport_type: c_int,
        name: [c_char; 64],
    }
    Context = "ibv_context" false {
        _device: usize,
        _before_poll: [usize; 11],
        poll_cq = "ops.poll_cq": PollCq,
        req_notify_cq = "ops.req_notify_cq": NotifyCq,
        _before_post: [usize; 12],
        post_send = "ops.post_send": Post<SendWr>,
        post_recv = "ops.post_recv": Post<RecvWr>,
        _after_post: [usize; 5],
        _cmd_fd: c_int,
        async_fd: c_int,
    }
    #[derive(FromZeros)]
    DeviceAttr = "ibv_device_attr" true {
        _identity: [u64; 10],
        max_mr_size: u64,
        _vendor: [u32; 6],
        max_qp_wr: c_int,
        _queues: [c_int; 7],
        max_qp_rd_atom: c_int,
        _other_rd_atom: [c_int; 2],
        max_qp_init_rd_atom: c_int,
        _max_ee_init_rd_atom: c_int,
        atomic_cap: c_uint,
        _limits: [u8; 59],
        phys_port_cnt: u8,
    }
    #[derive(FromZeros)]
    PortAttr = "ibv_port_attr" true {
        state: c_uint,
        max_mtu: c_uint,
        active_mtu: c_uint,
        gid_tbl_len: c_int,
        _port_cap_flags: u32,
        max_msg_sz: u32,
        _counters: [u16; 5],
        lid: u16,
        _subnet: [u8; 10],
        link_layer: u8,
        _flags: [u8; 3],
    }
    Mr = "ibv_mr" true {
        _owner: [usize; 4],
        _handle: u32,
        lkey: u32,
        rkey: u32,
    }
    CompChannel = "ibv_comp_channel" false {
        _context: usize,
        fd: c_int,
    }
    Qp = "ibv_qp" false {
        _owner: [usize; 6],
        _handle: u32,
        qp_num: u32,
    }
    #[derive(FromZeros)]
    QpInitAttr = "ibv_qp_init_attr" true {
        _qp_context: usize,
        send_cq: *mut Cq,
        recv_cq: *mut Cq,
        _srq: usize,
        max_send_wr = "cap.max_send_wr": u32,
        max_recv_wr = "cap.max_recv_wr": u32,
        max_send_sge = "cap.max_send_sge": u32,
        max_recv_sge = "cap.max_recv_sge": u32,
        max_inline_data = "cap.max_inline_data": u32,
        qp_type: c_uint,
        _sq_sig_all: c_int,
    }
    #[derive(FromZeros)]
    #[repr(align(8))]
    AhAttr = "ibv_ah_attr" true {
        dgid = "grh.dgid": [u8; 16],
        _flow_label: u32,
        sgid_index = "grh.sgid_index": u8,
        hop_limit = "grh.hop_limit": u8,
        traffic_class = "grh.traffic_class": u8,
        dlid: u16,
        _rate: [u8; 3],
        is_global: u8,
        port_num: u8,
    }
    #[derive(FromZeros)]
    QpAttr = "ibv_qp_attr" true {
        qp_state: c_uint,
        _cur_qp_state: c_uint,
        path_mtu: c_uint,
        _migration: [u32; 2],
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: c_uint,
        _cap: [u32; 5],
        ah_attr: AhAttr,
        _alt_ah_attr: AhAttr,
        _pkeys_and_draining: [u8; 6],
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        _alternate: [u8; 2],
        _rate_limit: u32,
    }
    #[derive(Clone, Copy, FromZeros)]
    Sge = "ibv_sge" true {
        addr: u64,
        length: u32,
        lkey: u32,
    }
    #[derive(FromZeros)]
    SendWr = "ibv_send_wr" true {
        wr_id: u64,
        next: *mut SendWr,
        sg_list: *mut Sge,
        num_sge: c_int,
        opcode: c_uint,
        send_flags: c_uint,
        imm_data: u32,
        remote_addr = "wr.rdma.remote_addr": u64,
        // For a read or write, the remote key takes the first four of these bytes.
        compare_add = "wr.atomic.compare_add": u64,
        swap = "wr.atomic.swap": u64,
        atomic_rkey = "wr.atomic.rkey": u32,
        _other_transports: [u64; 7],
    }
    RecvWr = "ibv_recv_wr" true {
        wr_id: u64,
        next: *mut RecvWr,
        sg_list: *mut Sge,
        num_sge: c_int,
    }
    #[derive(Clone, Copy, FromZeros)]
    Wc = "ibv_wc" true {
        wr_id: u64,
        status: c_uint,
        _opcode: [u32; 2],
        byte_len: u32,
        imm_data: u32,
        _source: [u32; 5],
    }
    #[derive(FromZeros)]
    AsyncEvent = "ibv_async_event" true {
        _element: usize,
        event_type: c_uint,
    }
}

pub type Cq = c_void;
pub type Pd = c_void;

functions! {
    fn fork_init() -> c_int;
    fn get_device_list(*mut c_int) -> *mut *mut DeviceInfo;
    fn free_device_list(*mut *mut DeviceInfo);
    fn open_device(*mut DeviceInfo) -> *mut Context;
    fn close_device(*mut Context) -> c_int;
    fn query_device(*mut Context, *mut DeviceAttr) -> c_int;
    fn query_port(*mut Context, u8, *mut PortAttr) -> c_int;
    fn query_gid(*mut Context, u8, c_int, *mut u128) -> c_int;
    fn get_async_event(*mut Context, *mut AsyncEvent) -> c_int;
    fn ack_async_event(*mut AsyncEvent);
    fn event_type_str(c_uint) -> *const c_char;
    fn wc_status_str(c_uint) -> *const c_char;
    fn alloc_pd(*mut Context) -> *mut Pd;
    fn dealloc_pd(*mut Pd) -> c_int;
    fn reg_mr(*mut Pd, *mut c_void, usize, c_uint) -> *mut Mr;
    fn dereg_mr(*mut Mr) -> c_int;
    fn create_comp_channel(*mut Context) -> *mut CompChannel;
    fn destroy_comp_channel(*mut CompChannel) -> c_int;
    fn create_cq(*mut Context, c_int, *mut c_void, *mut CompChannel, c_int) -> *mut Cq;
    fn destroy_cq(*mut Cq) -> c_int;
    fn get_cq_event(*mut CompChannel, *mut *mut Cq, *mut *mut c_void) -> c_int;
    fn ack_cq_events(*mut Cq, c_uint);
    fn create_qp(*mut Pd, *mut QpInitAttr) -> *mut Qp;
    fn modify_qp(*mut Qp, *mut QpAttr, c_int) -> c_int;
    fn destroy_qp(*mut Qp) -> c_int;
}

/// The library, loaded on first use and never unloaded.
pub fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    let load = || {
        // SAFETY: this is the system's libibverbs, whose initializers have no preconditions.
        let library =
            unsafe { libloading::Library::new("libibverbs.so.1").and_then(|l| Library::bind(l)) };
        let library = library.map_err(|cause| {
            error!(
                Unsupported,
                "libibverbs cannot be loaded ({cause}); install it and your NIC's provider"
            )
        })?;
        library.guard_against_fork();
        Ok(library)
    };
    LIBRARY.get_or_init(load).as_ref().map_err(Clone::clone)
}

impl Library {
    /// On older kernels a fork would detach a program's exposed pages from the NIC.
    fn guard_against_fork(&self) {
        // SAFETY: both functions take no arguments, and are called before anything is registered.
        unsafe {
            let status =
                self._library.get::<unsafe extern "C" fn() -> c_uint>(b"ibv_is_fork_initialized");
            if !status.is_ok_and(|status| status() == FORK_UNNEEDED) {
                (self.fork_init)();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::process::Command;

    #[test]
    fn declarations_match_the_c_header() {
        let mut facts = [super::layout(), super::constants()].concat();
        let key_offset = std::mem::offset_of!(super::SendWr, compare_add);
        facts.push(("offsetof(struct ibv_send_wr, wr.rdma.rkey)".into(), key_offset));
        let mut source = "#include <stddef.h>\n#include <infiniband/verbs.h>\n".to_owned();
        for (expression, value) in facts {
            writeln!(
                source,
                "_Static_assert({expression} == {value}, \"{expression} is not {value}\");"
            )
            .unwrap();
        }
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&file, source).unwrap();
        let output = Command::new("cc").arg("-fsyntax-only").arg(file.path()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "this test needs libibverbs-dev:\n{errors}");
    }
}
