// Yonder: remote memory, calls and messages over RDMA verbs, TCP and shared memory.
// SPDX-License-Identifier: Apache-2.0
// Generated from bindings/c/src by bindings/c/header. Don't edit it.
//
// - A function returns YONDER_OK or an error's code; yonder_error_message says more.
// - Handles are passed by value, and any thread may use one. Each that a function gives must be
//   closed once. All zeros is the null handle, which a function that fails leaves in its result.
// - Options may be NULL. Otherwise zero the struct and set `struct_size` to its sizeof. A field
//   that stays zero has its default.
// - Strings are UTF-8, and timeouts are in microseconds.
// - A visitor runs on the calling thread, and what it is shown lasts until it returns. A visitor or
//   handler must return: no exception or longjmp may leave it.

#ifndef YONDER_H
#define YONDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define YONDER_VERSION "0.1.0"
#define YONDER_VERSION_MAJOR 0
#define YONDER_VERSION_MINOR 1
#define YONDER_VERSION_PATCH 0

// As a timeout: no limit.
#define YONDER_FOREVER (-1)

// As a timeout: the limit that the handle has.
#define YONDER_DEFAULT_TIMEOUT (-2)

// Room for any name of a region, service, tenant or node, with its NUL.
#define YONDER_NAME_SIZE 256

// A flag of `yonder_region_options_t`: a named region is freed when the client that made it ends.
#define YONDER_TIED_TO_CLIENT 1

// A flag of `yonder_region_options_t`: a named region is backed by files on its nodes, which must have
// a data folder. It comes back when they restart, with what `yonder_persist` has saved.
#define YONDER_DURABLE 2

// A flag of a batch: each operation takes effect after the one before, and none after one that failed.
#define YONDER_ORDERED 1

// A flag of `yonder_service_options_t`: it is one of any number of members of a group.
#define YONDER_GROUP 1

// A flag of `yonder_service_options_t`: it admits every tenant.
#define YONDER_ALLOW_ALL 2

// The most bytes that all items of a short message have together.
#define YONDER_MAX_SHORT_LEN 61440

// The most items of a message.
#define YONDER_MAX_ITEMS 256

// The most bytes in the value of a record.
#define YONDER_MAX_RECORD_LEN 65536

// A flag of `yonder_record_options_t`: it fails with `YONDER_CONFLICT` if the record exists.
#define YONDER_IF_ABSENT 1

// A flag of `yonder_record_options_t`: it fails with `YONDER_CONFLICT` unless the record is at `version`.
#define YONDER_IF_VERSION 2

// A flag of `yonder_record_options_t`: the record is deleted when `lease` ends.
#define YONDER_LEASED 4

// The most bytes in a key of a store. A key is any bytes, and is not empty.
#define YONDER_MAX_KEY_LEN 1024

// The most bytes in a value of a store.
#define YONDER_MAX_VALUE_LEN 67108864

// A flag of a log: when space runs out, the oldest entries are trimmed.
#define YONDER_OVERWRITE 4

// As a position to read from: the oldest entry that is kept.
#define YONDER_OLDEST 9223372036854775807

// Room for any segment's layout, with its NUL.
#define YONDER_LAYOUT_SIZE 4097

// Does without `userfaultfd`. Only pages that have been pulled or acquired can then be touched. They
// stay, and are kept up to date, until they are evicted.
#define YONDER_EXPLICIT_PULL 1

// Maps a space wherever there is room, and not where the other processes have it.
#define YONDER_ANY_ADDRESS 2

// What a tenant may do with a region. Each level includes those before it.
enum yonder_access_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // Open and read.
    YONDER_ACCESS_READ = 1,
    // Write, and run atomics.
    YONDER_ACCESS_WRITE = 2,
    // Grant, revoke, move and free.
    YONDER_ACCESS_MASTER = 3,
};
#ifndef __cplusplus
typedef uint32_t yonder_access_t;
#endif // __cplusplus

// What runs a region's atomics. It is one or the other, because they don't exclude each other.
enum yonder_atomics_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // A CPU of the holder's host.
    YONDER_ATOMICS_CPU = 0,
    // The holder's NIC.
    YONDER_ATOMICS_NIC = 1,
};
#ifndef __cplusplus
typedef uint32_t yonder_atomics_t;
#endif // __cplusplus

// When data that travels over TCP is encrypted.
enum yonder_encryption_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // Everywhere but on loopback.
    YONDER_ENCRYPT_AUTO = 0,
    YONDER_ENCRYPT_ALWAYS = 1,
    YONDER_ENCRYPT_NEVER = 2,
};
#ifndef __cplusplus
typedef uint32_t yonder_encryption_t;
#endif // __cplusplus

// How a message travels.
enum yonder_form_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // Short if it fits, and otherwise long.
    YONDER_FORM_ANY = 0,
    // Whole, with no handshake. It is refused if it doesn't fit.
    YONDER_FORM_SHORT = 1,
    // The receiver pulls every item with one-sided reads.
    YONDER_FORM_LONG = 2,
};
#ifndef __cplusplus
typedef uint32_t yonder_form_t;
#endif // __cplusplus

// A kind of link.
enum yonder_link_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // In options, the best that works. In a report, none.
    YONDER_LINK_AUTO = 0,
    YONDER_LINK_SHM = 1,
    YONDER_LINK_TCP = 2,
    YONDER_LINK_VERBS = 3,
};
#ifndef __cplusplus
typedef uint32_t yonder_link_t;
#endif // __cplusplus

// What one operation of a batch does.
enum yonder_op_kind_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    YONDER_OP_READ = 0,
    YONDER_OP_WRITE = 1,
    YONDER_OP_FETCH_ADD = 2,
    YONDER_OP_COMPARE_SWAP = 3,
};
#ifndef __cplusplus
typedef uint32_t yonder_op_kind_t;
#endif // __cplusplus

// How the pages of a received segment come.
enum yonder_paging_t
#ifdef __cplusplus
  : uint32_t
#endif // __cplusplus
 {
    // In the background, while a touch or a pull overtakes that.
    YONDER_PAGING_PREFETCH = 0,
    // At their first touch, or by a pull, until either side ends the migration.
    YONDER_PAGING_DEMAND = 1,
    // All of them, before the receive returns.
    YONDER_PAGING_COPY = 2,
};
#ifndef __cplusplus
typedef uint32_t yonder_paging_t;
#endif // __cplusplus

// How a call ended. Later versions may add codes.
enum yonder_status_t
#ifdef __cplusplus
  : int32_t
#endif // __cplusplus
 {
    // It succeeded.
    YONDER_OK = 0,
    // There is nothing to give yet. Try again.
    YONDER_NOT_READY = 1,
    // The handle is null, closed, of another type, or not of this process.
    YONDER_BAD_HANDLE = 2,
    // The handle was made before a fork, and belongs to the parent.
    YONDER_FORKED = 3,
    // A bug in the library.
    YONDER_INTERNAL = 4,
    // A name, pointer, option or file that cannot be used.
    YONDER_INVALID_INPUT = 5,
    // An offset or length that reaches outside a region, buffer or segment.
    YONDER_OUT_OF_RANGE = 6,
    // An atomic on an offset that is not a multiple of 8.
    YONDER_MISALIGNED = 7,
    // The region has been freed, or the service closed.
    YONDER_STALE = 8,
    // Nothing has that name, or the key has no value.
    YONDER_NOT_FOUND = 9,
    // The name is taken, or the key has a value.
    YONDER_ALREADY_EXISTS = 10,
    // A node has reached its memory limit, or a segment is full.
    YONDER_OUT_OF_MEMORY = 11,
    // The tenant may not do that.
    YONDER_PERMISSION_DENIED = 12,
    // Two nodes hold different cluster keys.
    YONDER_WRONG_KEY = 13,
    // The other side speaks no version of the protocol that this one does, or a segment is not of
    // the layout or arena that its receiver has.
    YONDER_INCOMPATIBLE = 14,
    // This host, device, kind of client or version of the library cannot do that.
    YONDER_UNSUPPORTED = 15,
    // The limit on locked memory is too low to register memory with the NIC.
    YONDER_LOCKED_MEMORY = 16,
    // A node is down, has restarted or is cut off.
    YONDER_UNREACHABLE = 17,
    // The deadline passed.
    YONDER_TIMED_OUT = 18,
    // A queue is full, or something else is using what this call would take.
    YONDER_BUSY = 19,
    // The operating system or the NIC refused.
    YONDER_IO = 20,
    // A message or text is over a limit, or doesn't fit the room that was given.
    YONDER_TOO_LARGE = 21,
    // The service refused the request, or closed it unanswered.
    YONDER_REFUSED = 22,
    // The receive was interrupted.
    YONDER_INTERRUPTED = 23,
    // The client has been fenced, or its node was expelled. `yonder_reconnect` makes another.
    YONDER_FENCED = 24,
    // The lock is not held.
    YONDER_NOT_HOLDER = 25,
    // A party of the barrier has died or left.
    YONDER_MEMBER_LOST = 26,
    // The tenant has reached one of its limits on a node.
    YONDER_OVER_QUOTA = 27,
    // A record is not at the version that was expected.
    YONDER_CONFLICT = 28,
};
#ifndef __cplusplus
typedef int32_t yonder_status_t;
#endif // __cplusplus

// The allocator whose state is in a segment's first bytes. Its address is the segment's base, and may
// be stored in the segment. Any thread may use it while this process owns the segment. It is no
// handle: after a transfer or a close, the pointer dangles.
typedef struct yonder_heap_t yonder_heap_t;

// Which daemon to attach to.
typedef struct {
    size_t struct_size;
    // The cluster's local folder, by default `$YONDER_DIR` or the user's own.
    const char *dir;
    // The daemon's name, by default the first that is live.
    const char *via;
    // How long to keep trying while no daemon is there, or one is still starting. By default it
    // tries once.
    int64_t wait_us;
} yonder_attach_options_t;

// A program's access to a cluster, on behalf of a tenant.
typedef struct {
    uint64_t id;
} yonder_client_t;

// How to start a guest node.
typedef struct {
    size_t struct_size;
    // The cluster's local folder, by default `$YONDER_DIR` or the user's own.
    const char *dir;
    // The node's name, by default a random one.
    const char *name;
    // The `HOST:PORT` to listen on, by default a free port on loopback.
    const char *listen;
    // The `HOST` or `HOST:PORT` that peers dial, where that differs.
    const char *advertise;
    // The addresses of any members. With none, it asks a daemon in `dir`.
    const char *const *join;
    size_t join_count;
    // The cluster key, by default `key` in `dir`.
    const char *key_file;
    // The most bytes of regions and buffers to hold, by default a quarter of the host's memory.
    uint64_t memory;
    // The RDMA device, by default the one with the best GID on an active port.
    const char *device;
    // A `yonder_link_t`. A named one fails where it can't be had.
    uint32_t transport;
    // A `yonder_encryption_t`.
    uint32_t encryption;
    // The sockets or queue pairs to each peer, from 1 (the default) to 4.
    uint32_t connections;
    // The device's port, counted from 1.
    uint32_t port;
    // The largest RDMA packet, from 256 to 4096.
    uint32_t mtu;
    // The traffic class that a lossless RoCE fabric expects.
    uint8_t traffic_class;
    // Not 0 if `gid_index` is to be used.
    uint8_t has_gid_index;
    uint16_t gid_index;
    // Lets it hold durable regions, whose files it keeps in the folder of its `name` under this one.
    const char *data;
} yonder_embed_options_t;

// One client of one cluster. It can be compared with `memcmp`, and sent to other processes.
typedef struct {
    uint8_t bytes[16];
} yonder_client_id_t;

// How to create a region.
typedef struct {
    size_t struct_size;
    // The nodes to stripe it over. By default it goes to the daemon with the most free memory.
    const char *const *nodes;
    size_t node_count;
    // A `yonder_atomics_t`.
    uint32_t atomics;
    // 0, `YONDER_TIED_TO_CLIENT` or `YONDER_DURABLE`.
    uint32_t flags;
} yonder_region_options_t;

// Bytes on one or more nodes, reached by offset.
typedef struct {
    uint64_t id;
} yonder_region_t;

// Pool memory of a client's own node, which no link copies.
typedef struct {
    uint64_t id;
    // Its bytes, which stay there until the handle is closed.
    void *data;
    size_t len;
} yonder_buffer_t;

// A run of a region's bytes.
typedef struct {
    uint64_t offset;
    uint64_t len;
} yonder_range_t;

// One operation of a batch. Memory that one of them fills must not overlap that of another.
typedef struct {
    // A `yonder_op_kind_t`.
    uint32_t kind;
    yonder_region_t region;
    uint64_t offset;
    // The bytes to fill or to write, or the `uint64_t` that gets an atomic's former value.
    void *data;
    // Their number. An atomic ignores it.
    size_t len;
    // What an atomic adds, or swaps in.
    uint64_t operand;
    // What a compare-and-swap must find.
    uint64_t expected;
} yonder_op_t;

// An operation that has been started and not yet waited for.
typedef struct {
    uint64_t id;
} yonder_pending_t;

// What a service has answered, or a value from a store.
typedef struct {
    uint64_t id;
    // All its items end to end, until the handle is closed.
    const void *data;
    size_t len;
} yonder_reply_t;

// What a pending operation gave. The fields that are not its own are zero.
typedef struct {
    // The word that an atomic found, or whether a deleted key had a value.
    uint64_t former;
    // The reply to a call or the value of a get, which the program must close.
    yonder_reply_t reply;
} yonder_result_t;

// Tells an event loop when to test its pending operations again.
typedef struct {
    uint64_t id;
    // For `poll` or `epoll`. It belongs to the notifier, and must not be read or closed.
    int fd;
} yonder_notifier_t;

// How to start a service. By default only its own tenant can reach it.
typedef struct {
    size_t struct_size;
    // The other tenants to admit.
    const char *const *allow;
    size_t allow_count;
    // Requests of more bytes are refused before they are pulled. By default there is no limit.
    uint64_t max_len;
    // Any of `YONDER_GROUP` and `YONDER_ALLOW_ALL`.
    uint32_t flags;
    // It must be 0.
    uint32_t reserved;
} yonder_service_options_t;

// A name that receives calls and messages.
typedef struct {
    uint64_t id;
} yonder_service_t;

// One running service. It can be sent to other processes, and cannot be guessed.
typedef struct {
    uint8_t bytes[16];
} yonder_address_t;

// A call or message that has arrived whole.
typedef struct {
    uint64_t id;
    // All its items end to end, until the handle is closed; or nothing if they went into windows.
    const void *data;
    size_t len;
    // Whether its sender waits for a reply.
    bool is_call;
} yonder_request_t;

// Room for one item. Windows must not overlap.
typedef struct {
    void *data;
    size_t len;
} yonder_window_t;

// A call or message before anything of it is pulled.
typedef struct {
    uint64_t id;
} yonder_offer_t;

// Gets a request, which the program must close, on any thread and at any later time.
typedef void (*yonder_handler_t)(void *context, const yonder_request_t *request);

// A service whose handler runs on a thread of its own.
typedef struct {
    uint64_t id;
} yonder_callback_t;

// One item that has been received, or a key or value for a store.
typedef struct {
    // NULL if it went into a window, or has yet to be pulled.
    const void *data;
    size_t len;
} yonder_bytes_t;

// One item to send.
typedef struct {
    const void *data;
    size_t len;
    // Zeros, or the buffer that the bytes lie in. A long message is then pulled from there with no
    // copy, and they must not change until it has ended.
    yonder_buffer_t buffer;
} yonder_item_t;

// The items of a call, a reply or a message. The array is free again when a function returns.
typedef struct {
    const yonder_item_t *items;
    size_t count;
    // A `yonder_form_t`.
    uint32_t form;
} yonder_message_t;

// A service or group, as its callers see it.
typedef struct {
    uint64_t id;
} yonder_target_t;

// Gets a target, which the program must close.
typedef void (*yonder_member_visitor_t)(void *context, const yonder_target_t *member);

// How a call or message to one of several services ended.
typedef struct {
    // The service; or zeros for a target that follows a name.
    yonder_address_t address;
    yonder_status_t status;
    bool may_have_happened;
    // Why it failed, or NULL.
    const char *message;
    // The reply to a call that succeeded, which the program must close.
    yonder_reply_t reply;
} yonder_outcome_t;

// Sees one outcome.
typedef void (*yonder_outcome_visitor_t)(void *context, const yonder_outcome_t *outcome);

// A named lock, whether or not it is held.
typedef struct {
    uint64_t id;
} yonder_lock_t;

// A lock that is held.
typedef struct {
    uint64_t id;
    // Higher than that of every earlier grant of this lock.
    uint64_t fencing_number;
    // Whether the last holder died with the lock, and so may have left its work half done.
    bool holder_died;
    // That holder, which has been fenced.
    yonder_client_id_t dead_holder;
} yonder_guard_t;

// One party of a named barrier.
typedef struct {
    uint64_t id;
} yonder_barrier_t;

// A name and its value.
typedef struct {
    const char *name;
    const void *data;
    size_t len;
    // Higher than that of any earlier write of the tenant. In a watch it is 0 for a record that is gone.
    uint64_t version;
} yonder_record_t;

// Sees one record.
typedef void (*yonder_record_visitor_t)(void *context, const yonder_record_t *record);

// Keeps records in the directory while this process runs and is in touch.
typedef struct {
    uint64_t id;
} yonder_lease_t;

// The terms of a write. By default it replaces whatever is there, and lasts.
typedef struct {
    size_t struct_size;
    uint64_t version;
    yonder_lease_t lease;
    // `YONDER_IF_ABSENT` or `YONDER_IF_VERSION`, and `YONDER_LEASED`. A version or lease needs its flag.
    uint32_t flags;
    // It must be 0.
    uint32_t reserved;
} yonder_record_options_t;

// Follows the records under a prefix. It arrives at each one's latest state, and may skip others.
typedef struct {
    uint64_t id;
} yonder_record_watch_t;

// How to open a store.
typedef struct {
    size_t struct_size;
    // How long a call keeps trying while the store recovers, and the limit on each wait in it. The
    // default is 10 s, whatever the client's limit is.
    int64_t timeout_us;
    // How many keys' places to remember, at 32 bytes each. The default is 262,144.
    size_t cursors;
} yonder_store_options_t;

// One of a tenant's key-value stores.
typedef struct {
    uint64_t id;
} yonder_store_t;

// How to create a log.
typedef struct {
    size_t struct_size;
    // The node that holds it. By default that is the daemon with the most free memory.
    const char *node;
    // A `yonder_atomics_t`.
    uint32_t atomics;
    // Any of `YONDER_DURABLE` and `YONDER_OVERWRITE`.
    uint32_t flags;
} yonder_log_options_t;

// One of a tenant's shared logs.
typedef struct {
    uint64_t id;
} yonder_log_t;

// Reads a log from some position on.
typedef struct {
    uint64_t id;
} yonder_log_reader_t;

// An entry of a log.
typedef struct {
    // Its bytes, which stay there until the next call on its reader.
    const void *data;
    size_t len;
    // Its place in the log. Positions rise, with gaps.
    uint64_t position;
    // The position of the first entry of its transaction.
    uint64_t transaction;
    bool ends_transaction;
} yonder_log_entry_t;

// Another tenant's access to a region.
typedef struct {
    const char *tenant;
    yonder_access_t access;
} yonder_grant_t;

// A region, as a holder describes it.
typedef struct {
    // NULL if it has none.
    const char *name;
    // Its owner.
    const char *tenant;
    uint64_t size;
    // The nodes that hold its bytes.
    const char *const *nodes;
    size_t node_count;
    // The other tenants that may use it. One that is no master sees only itself.
    const yonder_grant_t *grants;
    size_t grant_count;
    // What the asking tenant may do with it.
    yonder_access_t access;
    yonder_atomics_t atomics;
    bool tied_to_client;
    bool durable;
} yonder_region_info_t;

// Sees one region.
typedef void (*yonder_region_visitor_t)(void *context, const yonder_region_info_t *region);

// Where a run of a region's bytes is, and how one client reaches it.
typedef struct {
    uint64_t offset;
    uint64_t len;
    const char *node;
    yonder_link_t link;
    bool encrypted;
} yonder_placement_t;

// Sees one run of bytes.
typedef void (*yonder_placement_visitor_t)(void *context, const yonder_placement_t *run);

// One running service. A group has an entry for each member.
typedef struct {
    const char *name;
    const char *tenant;
    const char *node;
    yonder_client_id_t client;
    bool group;
} yonder_service_info_t;

// Sees one service.
typedef void (*yonder_service_visitor_t)(void *context, const yonder_service_info_t *service);

// One member of a cluster.
typedef struct {
    const char *name;
    const char *address;
    // In bytes. Both are 0 if it did not answer.
    uint64_t memory_limit;
    uint64_t memory_used;
    // Its process on its own host.
    uint32_t pid;
    bool up;
    bool guest;
    bool draining;
} yonder_node_info_t;

// Sees one node.
typedef void (*yonder_node_visitor_t)(void *context, const yonder_node_info_t *node);

// Where the arena is. By default `YONDER_ARENA` says, or else it is 16 TiB from 0x200000000000 on.
typedef struct {
    size_t struct_size;
    // Its first address, a multiple of 2 MiB.
    size_t base;
    // A multiple of 2 MiB. It takes addresses, and no memory.
    size_t size;
} yonder_arena_options_t;

// A client's way to segments.
typedef struct {
    uint64_t id;
    void *base;
    size_t size;
} yonder_arena_t;

// Memory at the same addresses in whichever process owns it.
typedef struct {
    uint64_t id;
    // Its bytes, which are there until it is transferred or closed, and then fault.
    void *base;
    // Whole pages.
    size_t size;
    // Rises with each change of owner, so it serves as a fencing number.
    uint64_t epoch;
} yonder_segment_t;

// A segment that has been transferred, and whose pages its target may still need.
typedef struct {
    uint64_t id;
} yonder_departure_t;

// How to open an inbox. By default it takes segments of its own tenant, and prefetches their pages.
typedef struct {
    size_t struct_size;
    // The other tenants to admit. A segment holds pointers that this process will follow, so name only
    // those whom you would trust with its memory.
    const char *const *allow;
    size_t allow_count;
    // A `yonder_paging_t`.
    uint32_t paging;
    // It must be 0.
    uint32_t reserved;
} yonder_inbox_options_t;

// A name to which segments are transferred.
typedef struct {
    uint64_t id;
} yonder_inbox_t;

// How far the pages of a received segment have come.
typedef struct {
    // In bytes.
    uint64_t pulled;
    // The bytes that there are to pull in all, if `has_total`.
    uint64_t total;
    // How many touches have had to wait.
    uint64_t faults;
    yonder_paging_t paging;
    // `YONDER_OK`, or why the rest will never come. A touch of one of those pages raises SIGSEGV.
    yonder_status_t failure;
    // NULL if there is no failure.
    const char *failure_message;
    // False until the last owner has said.
    bool has_total;
    // Whether all are here.
    bool complete;
} yonder_progress_t;

// Sees a segment's progress.
typedef void (*yonder_progress_visitor_t)(void *context, const yonder_progress_t *progress);

// The shape of a new shared space.
typedef struct {
    size_t struct_size;
    // How many homes share its pages, with the one that creates it. The default is 1.
    size_t homes;
    // How many bytes in a row have one home, rounded up to whole pages. The default is 64 KiB.
    size_t stripe;
} yonder_home_options_t;

// Serves a share of a shared space's pages.
typedef struct {
    uint64_t id;
    // Its place among the homes.
    size_t index;
} yonder_home_t;

// How one process uses a shared space.
typedef struct {
    size_t struct_size;
    // The most bytes to cache, from 256 pages on. The default is 1 GiB. Acquired pages stay until
    // their release, even beyond this.
    size_t cache;
    // `YONDER_EXPLICIT_PULL` and `YONDER_ANY_ADDRESS`.
    uint32_t flags;
    // Must be 0.
    uint32_t reserved;
} yonder_space_options_t;

// Memory that processes on several nodes share, mapped into this one.
typedef struct {
    uint64_t id;
    // Its bytes, which are there until the handle and all its holds are closed.
    void *base;
    size_t size;
} yonder_space_t;

// The right to write some ranges of a shared space.
typedef struct {
    uint64_t id;
    // The range that was acquired, or the first of several.
    void *data;
    size_t len;
} yonder_hold_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why this thread's last failed call failed. The text lasts until its next failure.
const char *yonder_error_message(void);

// False if this thread's last failed operation did not happen and never will. True if it may have
// happened, in whole or in part, or may still; `yonder_settle` waits until it no longer can.
bool yonder_error_may_have_happened(void);

// The version of the library that is running, as `YONDER_VERSION` is that of this header.
const char *yonder_version(void);

// Attaches to a daemon of this host. The tenant is this process's Unix user.
yonder_status_t yonder_attach(const yonder_attach_options_t *options, yonder_client_t *client);

// Starts a guest node in this process, and makes a client of it. That is faster across hosts, but
// needs the cluster key. The node stops when the client and all that came of it are closed.
yonder_status_t yonder_embed(const yonder_embed_options_t *options, yonder_client_t *client);

// Makes a new client in place of one that has been fenced, or whose daemon has stopped. It enters
// the cluster as that one did and has the same timeout, up to which it waits for its node to be back.
//
// It has a new identity, and none of the old one's handles. Those must still be closed, as must
// `client`.
yonder_status_t yonder_reconnect(yonder_client_t client,
                                 yonder_client_t *fresh);

// Another handle of the same client, with another limit on the time of each call. That is 10 s at
// first. The handles that it makes inherit the limit.
yonder_status_t yonder_client_with_timeout(yonder_client_t client,
                                           int64_t timeout_us,
                                           yonder_client_t *other);

// The identity by which services, watches and fences know a client.
yonder_status_t yonder_client_id(yonder_client_t client, yonder_client_id_t *id);

// The tenant that a client acts for. `YONDER_NAME_SIZE` is room enough.
yonder_status_t yonder_client_tenant(yonder_client_t client, char *text, size_t room);

// The name of a client's node. `YONDER_NAME_SIZE` is room enough.
yonder_status_t yonder_client_node_name(yonder_client_t client, char *text, size_t room);

// Waits until none of a client's earlier reads, writes and atomics can still take effect: those
// that timed out or lost their link, and those that were closed while pending.
yonder_status_t yonder_settle(yonder_client_t client);

// Moves every region off a node while they are in use. Only the operator may.
yonder_status_t yonder_drain(yonder_client_t client, const char *node);

// Closes a handle. The client ends once all that came of it is closed too.
yonder_status_t yonder_client_close(yonder_client_t client);

// Creates a region of `size` zeros. One whose `name` is NULL is freed when its handle is closed.
yonder_status_t yonder_create(yonder_client_t client,
                              const char *name,
                              uint64_t size,
                              const yonder_region_options_t *options,
                              yonder_region_t *region);

// Opens this tenant's region `NAME`, or another's `TENANT/NAME` that it has been granted.
yonder_status_t yonder_open(yonder_client_t client, const char *name, yonder_region_t *region);

// Opens a region, and creates it first if there is none. Clients that race all get the same one. A
// region of another size gives `YONDER_ALREADY_EXISTS`.
yonder_status_t yonder_open_or_create(yonder_client_t client,
                                      const char *name,
                                      uint64_t size,
                                      const yonder_region_options_t *options,
                                      yonder_region_t *region);

// Turns a buffer that no operation is using into a region on its node, without a copy.
//
// This takes the buffer, and zeroes `*buffer`. After a failure that did not happen, `*buffer` is a
// handle of the same bytes.
yonder_status_t yonder_publish(yonder_client_t client,
                               yonder_buffer_t *buffer,
                               const char *name,
                               const yonder_region_options_t *options,
                               yonder_region_t *region);

// Makes a region of the program's own memory, aligned to 8 bytes. Only an embedded client can.
//
// Peers may read and write the memory until every handle of the region has been closed here, and
// their pending operations have settled.
yonder_status_t yonder_expose(yonder_client_t client,
                              void *memory,
                              size_t len,
                              const char *name,
                              const yonder_region_options_t *options,
                              yonder_region_t *region);

// Frees a region by name. Once this returns, every handle of it is stale. Only a master may.
yonder_status_t yonder_free(yonder_client_t client, const char *name);

// Frees a region, as `yonder_free` does, and closes this handle even if that fails.
yonder_status_t yonder_region_free(yonder_region_t region);

// Closes a handle, and waits for the calls that other threads are making through it.
yonder_status_t yonder_region_close(yonder_region_t region);

// Another handle of the same region, with another limit on the time of each operation.
yonder_status_t yonder_region_with_timeout(yonder_region_t region,
                                           int64_t timeout_us,
                                           yonder_region_t *other);

// A region's size in bytes.
yonder_status_t yonder_region_size(yonder_region_t region, uint64_t *size);

// Reads `len` bytes from `offset` on. The memory is the caller's again however this ends.
yonder_status_t yonder_read(yonder_region_t region, uint64_t offset, void *into, size_t len);

// Writes `len` bytes at `offset`. Once this returns, every later operation of any client sees them.
yonder_status_t yonder_write(yonder_region_t region, uint64_t offset, const void *from, size_t len);

// Adds to the little-endian word at `offset`, which must be a multiple of 8. `former` may be NULL.
yonder_status_t yonder_fetch_add(yonder_region_t region,
                                 uint64_t offset,
                                 uint64_t add,
                                 uint64_t *former);

// Sets the word at `offset` to `desired` if it is `expected`. `former` gets what it was either way,
// and may be NULL.
yonder_status_t yonder_compare_swap(yonder_region_t region,
                                    uint64_t offset,
                                    uint64_t expected,
                                    uint64_t desired,
                                    uint64_t *former);

// Hints that this process won't use a range again soon, so that it no longer counts as resident.
yonder_status_t yonder_done_with(yonder_region_t region, uint64_t offset, uint64_t len);

// Sets a range to one byte. The holders do that, so no payload passes through this process.
yonder_status_t yonder_fill(yonder_region_t region, uint64_t offset, uint64_t len, uint8_t byte);

// Copies a range at its holders. The ranges may overlap, and both handles must be of one client.
yonder_status_t yonder_copy_to(yonder_region_t from,
                               uint64_t offset,
                               uint64_t len,
                               yonder_region_t to,
                               uint64_t to_offset);

// Gives another tenant exactly this `yonder_access_t`. Only a master may.
yonder_status_t yonder_grant(yonder_region_t region, const char *tenant, uint32_t access);

// Takes a tenant's access away. Once this returns, none of its operations touches the region.
yonder_status_t yonder_revoke(yonder_region_t region, const char *tenant);

// Moves a region to a node while it is in use, and returns once its old nodes are not needed.
yonder_status_t yonder_move_to(yonder_region_t region, const char *node);

// The same for a range, which is widened to multiples of 64 bytes.
yonder_status_t yonder_move_range_to(yonder_region_t region,
                                     uint64_t offset,
                                     uint64_t len,
                                     const char *node);

// Whether a region was created with `YONDER_DURABLE`.
yonder_status_t yonder_region_is_durable(yonder_region_t region, bool *is_durable);

// Returns once a range of a durable region, with every write that had completed before the call,
// would survive a loss of power. It needs `YONDER_ACCESS_WRITE`. The range is widened to whole words.
yonder_status_t yonder_persist(yonder_region_t region,
                               uint64_t offset,
                               uint64_t len);

// The same for many ranges, which wait for the disk together.
yonder_status_t yonder_persist_ranges(yonder_region_t region,
                                      const yonder_range_t *ranges,
                                      size_t count);

// Takes `len` zeros from the pools of a client's node, against whose limit they count.
yonder_status_t yonder_buffer_new(yonder_client_t client, size_t len, yonder_buffer_t *buffer);

// Closes a handle. The memory goes back to the pool once no operation is using it.
yonder_status_t yonder_buffer_close(yonder_buffer_t buffer);

// Runs operations on any regions, sharing system calls and doorbells, and waits for them. All are
// checked before any starts. `flags` is 0 or `YONDER_ORDERED`.
yonder_status_t yonder_batch(const yonder_op_t *ops, size_t count, uint32_t flags);

// Starts a batch. `buffer` is as for `yonder_read_async`, and the array is free when this returns.
yonder_status_t yonder_batch_async(const yonder_op_t *ops,
                                   size_t count,
                                   uint32_t flags,
                                   const yonder_buffer_t *buffer,
                                   yonder_pending_t *pending);

// Starts a read. Leave the memory alone until the pending operation's handle is closed.
//
// `buffer` is NULL, or the buffer that the memory lies in, which no link needs to copy. Any number
// of operations may use other parts of it. Work on a buffer goes on if it fails or is closed early,
// so then wait for `yonder_settle` before using those bytes again.
yonder_status_t yonder_read_async(yonder_region_t region,
                                  uint64_t offset,
                                  void *into,
                                  size_t len,
                                  const yonder_buffer_t *buffer,
                                  yonder_pending_t *pending);

// Starts a write, of memory that must not change meanwhile. `buffer` is as for `yonder_read_async`.
yonder_status_t yonder_write_async(yonder_region_t region,
                                   uint64_t offset,
                                   const void *from,
                                   size_t len,
                                   const yonder_buffer_t *buffer,
                                   yonder_pending_t *pending);

// Starts a `yonder_fetch_add`.
yonder_status_t yonder_fetch_add_async(yonder_region_t region,
                                       uint64_t offset,
                                       uint64_t add,
                                       yonder_pending_t *pending);

// Starts a `yonder_compare_swap`.
yonder_status_t yonder_compare_swap_async(yonder_region_t region,
                                          uint64_t offset,
                                          uint64_t expected,
                                          uint64_t desired,
                                          yonder_pending_t *pending);

// Waits for an operation, returns how it ended, and closes its handle. Its deadline counts from
// the first wait or test, unless it is a store's. `result` may be NULL.
yonder_status_t yonder_wait(yonder_pending_t pending, yonder_result_t *result);

// As `yonder_wait` if the operation has ended. Otherwise this returns `YONDER_NOT_READY`, and the
// notifier becomes readable when it is worth testing again. `notifier` and `result` may be NULL.
yonder_status_t yonder_test(yonder_pending_t pending,
                            const yonder_notifier_t *notifier,
                            yonder_result_t *result);

// Closes a handle. Work on the program's own memory is given up, so that memory is free again. Other
// work goes on unwatched. `yonder_settle` waits for what may still touch a region.
yonder_status_t yonder_pending_close(yonder_pending_t pending);

// Makes a notifier, which any number of pending operations can share.
yonder_status_t yonder_notifier_new(yonder_notifier_t *notifier);

// Makes a notifier unreadable again. Call this first, and then test the operations.
yonder_status_t yonder_notifier_clear(yonder_notifier_t notifier);

// Closes a notifier. Take its descriptor out of any `epoll` set first.
yonder_status_t yonder_notifier_close(yonder_notifier_t notifier);

// Registers a service, or joins a group. One whose `name` is NULL is reached by its address.
yonder_status_t yonder_serve(yonder_client_t client,
                             const char *name,
                             const yonder_service_options_t *options,
                             yonder_service_t *service);

// What `yonder_connect_to` takes to reach this very service.
yonder_status_t yonder_service_address(yonder_service_t service, yonder_address_t *address);

// A descriptor that is readable while `yonder_try_receive` may have something to report. It belongs
// to the service, and must not be read or closed.
yonder_status_t yonder_service_fd(yonder_service_t service, int *fd);

// Fails every receive that waits at this moment, or else the next, with `YONDER_INTERRUPTED`. A
// signal handler must not call this.
yonder_status_t yonder_interrupt(yonder_service_t service);

// Frees the name, and fails the receives that wait with `YONDER_STALE`. Requests that have been
// received can still be answered.
yonder_status_t yonder_service_close(yonder_service_t service);

// Waits for the next call or message, by default for ever. Any number of threads may.
yonder_status_t yonder_receive(yonder_service_t service,
                               int64_t timeout_us,
                               yonder_request_t *request);

// Gives the next request, or returns `YONDER_NOT_READY`.
yonder_status_t yonder_try_receive(yonder_service_t service, yonder_request_t *request);

// Replies to `*request`, closes it, and receives the next in its place. That the caller has gone is
// no error here. After a failure `*request` is zero, unless an argument was refused.
yonder_status_t yonder_reply_and_receive(yonder_service_t service,
                                         yonder_request_t *request,
                                         const void *data,
                                         size_t len,
                                         int64_t timeout_us);

// Receives item i at the start of window i. A request that doesn't fit is an error here and at its
// sender, and no window is written.
yonder_status_t yonder_receive_into(yonder_service_t service,
                                    const yonder_window_t *windows,
                                    size_t count,
                                    int64_t timeout_us,
                                    yonder_request_t *request);

// Waits for the next request, and leaves it to the program to say where its items go.
yonder_status_t yonder_receive_offer(yonder_service_t service,
                                     int64_t timeout_us,
                                     yonder_offer_t *offer);

// Runs `handler` on a new thread for each call or message, one at a time. Any client that is given
// the callback's address can send those.
yonder_status_t yonder_callback_new(yonder_client_t client,
                                    yonder_handler_t handler,
                                    void *context,
                                    yonder_callback_t *callback);

// What `yonder_connect_to` takes to reach a callback.
yonder_status_t yonder_callback_address(yonder_callback_t callback, yonder_address_t *address);

// Ends a callback, and waits for its handler to return, unless that is the caller.
yonder_status_t yonder_callback_close(yonder_callback_t callback);

// The client that sent a request, as that client's node vouches.
yonder_status_t yonder_request_sender(yonder_request_t request, yonder_client_id_t *sender);

// That client's tenant. `YONDER_NAME_SIZE` is room enough.
yonder_status_t yonder_request_tenant(yonder_request_t request, char *text, size_t room);

// Sets `count` to the number of a request's items, and fills in as many as there is `room` for.
yonder_status_t yonder_request_items(yonder_request_t request,
                                     yonder_bytes_t *items,
                                     size_t room,
                                     size_t *count);

// The size of the caller's return buffer, or 0 if it gave none.
yonder_status_t yonder_request_return_buffer_len(yonder_request_t request, size_t *len);

// Answers a call, once, from any thread. The request must still be closed.
yonder_status_t yonder_reply(yonder_request_t request, const void *data, size_t len);

// The same with any message.
yonder_status_t yonder_replyv(yonder_request_t request, const yonder_message_t *message);

// Starts a reply that ends when its buffers are free again.
yonder_status_t yonder_reply_async(yonder_request_t request,
                                   const yonder_message_t *message,
                                   yonder_pending_t *pending);

// Fails a call with `YONDER_REFUSED`, as one that did not happen. The request must still be closed.
yonder_status_t yonder_refuse(yonder_request_t request, const char *reason);

// Closes a request, and frees its bytes. A call that has no answer yet fails at its caller.
yonder_status_t yonder_request_close(yonder_request_t request);

// As `yonder_request_sender`.
yonder_status_t yonder_offer_sender(yonder_offer_t offer, yonder_client_id_t *sender);

// As `yonder_request_tenant`.
yonder_status_t yonder_offer_tenant(yonder_offer_t offer, char *text, size_t room);

// As `yonder_request_items`. Only the items that came with the offer have `data`, as a header of up
// to 4 KiB does unless the sender chose `YONDER_FORM_LONG`.
yonder_status_t yonder_offer_items(yonder_offer_t offer,
                                   yonder_bytes_t *items,
                                   size_t room,
                                   size_t *count);

// Closes an offer, and pulls its items into memory that the library allocates.
yonder_status_t yonder_pull(yonder_offer_t offer, yonder_request_t *request);

// Closes an offer, and pulls item i to the start of window i. `buffer` is NULL, or the buffer that
// all windows lie in, which no link needs a copy to fill.
yonder_status_t yonder_pull_into(yonder_offer_t offer,
                                 const yonder_window_t *windows,
                                 size_t count,
                                 const yonder_buffer_t *buffer,
                                 yonder_request_t *request);

// Closes an offer, which refuses its request.
yonder_status_t yonder_offer_close(yonder_offer_t offer);

// Connects to this tenant's service or group `NAME`, or to another's `TENANT/NAME`. The target
// finds the service again when that restarts or moves.
yonder_status_t yonder_connect(yonder_client_t client, const char *name, yonder_target_t *target);

// Connects to one running service, member or callback.
yonder_status_t yonder_connect_to(yonder_client_t client,
                                  yonder_address_t address,
                                  yonder_target_t *target);

// Another handle of the same target, with another limit on the time of each request.
yonder_status_t yonder_target_with_timeout(yonder_target_t target,
                                           int64_t timeout_us,
                                           yonder_target_t *other);

// The link of a target's connection, if it has one at this moment.
yonder_status_t yonder_target_link(yonder_target_t target, yonder_link_t *link);

// Closes a handle. The last one waits up to 2 s for messages that are still on their way.
yonder_status_t yonder_target_close(yonder_target_t target);

// Calls a service, or any member of a group, and waits for the reply. A call runs at most once.
yonder_status_t yonder_call(yonder_target_t target,
                            const void *data,
                            size_t len,
                            yonder_reply_t *reply);

// The same with any message.
yonder_status_t yonder_callv(yonder_target_t target,
                             const yonder_message_t *message,
                             yonder_reply_t *reply);

// Starts a call. Items that lie in no buffer are free again when this returns.
yonder_status_t yonder_call_async(yonder_target_t target,
                                  const yonder_message_t *message,
                                  yonder_pending_t *pending);

// Starts a call whose reply lands in a buffer that no operation is using.
//
// This takes the buffer, and zeroes `*buffer`. `yonder_reply_into_buffer` hands it back. If the
// call fails, the buffer goes back to the pool.
yonder_status_t yonder_call_into(yonder_target_t target,
                                 const yonder_message_t *message,
                                 yonder_buffer_t *buffer,
                                 yonder_pending_t *pending);

// Sends a message. A short one returns once it is on its way, and a long one once it has been
// pulled. If earlier messages were lost or refused, this fails once to say so, and sends nothing.
yonder_status_t yonder_send(yonder_target_t target, const void *data, size_t len);

// The same with any message.
yonder_status_t yonder_sendv(yonder_target_t target, const yonder_message_t *message);

// Starts a send that ends when the receiving program has the message.
yonder_status_t yonder_send_async(yonder_target_t target,
                                  const yonder_message_t *message,
                                  yonder_pending_t *pending);

// Waits until the receiving program has all earlier messages, and fails if some were lost.
yonder_status_t yonder_flush(yonder_target_t target);

// Gives a target for each present member of a group, bound to its address.
yonder_status_t yonder_members(yonder_target_t group, yonder_member_visitor_t visit, void *context);

// Calls all members of a group at once, and shows each one's reply or error.
yonder_status_t yonder_call_all(yonder_target_t group,
                                const yonder_message_t *message,
                                yonder_outcome_visitor_t visit,
                                void *context);

// Sends a message to all members of a group, waits, and shows whether each has it.
yonder_status_t yonder_send_all(yonder_target_t group,
                                const yonder_message_t *message,
                                yonder_outcome_visitor_t visit,
                                void *context);

// Calls any targets at once, and shows each one's reply or error, in their order.
yonder_status_t yonder_multicast(const yonder_target_t *targets,
                                 size_t count,
                                 const yonder_message_t *message,
                                 yonder_outcome_visitor_t visit,
                                 void *context);

// Sets `count` to the number of a reply's items, and fills in as many as there is `room` for.
yonder_status_t yonder_reply_items(yonder_reply_t reply,
                                   yonder_bytes_t *items,
                                   size_t room,
                                   size_t *count);

// Closes a reply, and hands back its call's return buffer, which starts with the reply's bytes.
yonder_status_t yonder_reply_into_buffer(yonder_reply_t reply, yonder_buffer_t *buffer);

// Closes a reply, and frees its bytes.
yonder_status_t yonder_reply_close(yonder_reply_t reply);

// Starts an operation that ends when another client does: it is closed, killed or fenced, or its
// node goes down. `yonder_wait` has the watching client's timeout, and `yonder_test` none.
yonder_status_t yonder_watch(yonder_client_t client,
                             yonder_client_id_t other,
                             yonder_pending_t *pending);

// Ends a client of this tenant, and returns once none of its operations can take effect.
yonder_status_t yonder_fence(yonder_client_t client, yonder_client_id_t other);

// Opens a named lock of this tenant, without taking it.
yonder_status_t yonder_lock_open(yonder_client_t client, const char *name, yonder_lock_t *lock);

// Takes a lock. Waiters get it in the order of their coming, and it is not reentrant.
yonder_status_t yonder_lock_acquire(yonder_lock_t lock, int64_t timeout_us, yonder_guard_t *guard);

// Takes a lock if it is free, or returns `YONDER_NOT_READY`.
yonder_status_t yonder_lock_try_acquire(yonder_lock_t lock, yonder_guard_t *guard);

// Releases a lock and closes its guard. If this times out, the release goes on in the background.
yonder_status_t yonder_guard_release(yonder_guard_t guard);

// How many wait for a lock at this moment.
yonder_status_t yonder_lock_waiting(yonder_lock_t lock, size_t *count);

// Closes a handle. A guard that came of it still holds the lock.
yonder_status_t yonder_lock_close(yonder_lock_t lock);

// Joins a named barrier as one of its `parties`, which all must give the same count.
yonder_status_t yonder_barrier_open(yonder_client_t client,
                                    const char *name,
                                    uint32_t parties,
                                    yonder_barrier_t *barrier);

// Waits until all parties do. `round` gets the number of the round, from 0, and may be NULL. If a
// party dies or leaves, each other's wait fails once with `YONDER_MEMBER_LOST`.
yonder_status_t yonder_barrier_wait(yonder_barrier_t barrier, int64_t timeout_us, uint64_t *round);

// How many parties wait at this moment.
yonder_status_t yonder_barrier_waiting(yonder_barrier_t barrier, size_t *count);

// Leaves a barrier, once no thread waits through this handle.
yonder_status_t yonder_barrier_close(yonder_barrier_t barrier);

// Shows one of this tenant's records, or returns `YONDER_NOT_FOUND`.
yonder_status_t yonder_record_get(yonder_client_t client,
                                  const char *name,
                                  yonder_record_visitor_t visit,
                                  void *context);

// Shows the records whose names start with `prefix`, by name.
yonder_status_t yonder_list_records(yonder_client_t client,
                                    const char *prefix,
                                    yonder_record_visitor_t visit,
                                    void *context);

// Writes a record, which is on disk or in etcd when this returns. `version` gets its new version,
// and may be NULL.
yonder_status_t yonder_record_put(yonder_client_t client,
                                  const char *name,
                                  const void *data,
                                  size_t len,
                                  const yonder_record_options_t *options,
                                  uint64_t *version);

// Deletes a record. `existed` gets whether there was one, and may be NULL.
yonder_status_t yonder_record_delete(yonder_client_t client,
                                     const char *name,
                                     const yonder_record_options_t *options,
                                     bool *existed);

// Follows the records whose names start with `prefix`, beginning with those that there are.
yonder_status_t yonder_record_watch(yonder_client_t client,
                                    const char *prefix,
                                    yonder_record_watch_t *watch);

// Shows the next change, or returns `YONDER_NOT_READY` if none comes in time. By default it waits
// for ever. One thread at a time may.
yonder_status_t yonder_record_watch_wait(yonder_record_watch_t watch,
                                         int64_t timeout_us,
                                         yonder_record_visitor_t visit,
                                         void *context);

// Closes a watch. Another thread's wait goes on until its change or its timeout.
yonder_status_t yonder_record_watch_close(yonder_record_watch_t watch);

// Takes a lease, which a thread renews until it is closed. It ends `duration_us` after its last
// renewal, which is from a second to an hour.
yonder_status_t yonder_lease_new(yonder_client_t client,
                                 int64_t duration_us,
                                 yonder_lease_t *lease);

// How long a lease's records are sure to stay: 0 while it is not live, and -1 once it never will be
// again. This asks nobody.
yonder_status_t yonder_lease_remaining(yonder_lease_t lease, int64_t *remaining_us);

// Ends a lease, deletes its records together, and reports whether that worked. The handle must still
// be closed.
yonder_status_t yonder_lease_revoke(yonder_lease_t lease);

// Closes a handle, and revokes the lease. If that takes over a second, the lease runs out instead.
yonder_status_t yonder_lease_close(yonder_lease_t lease);

// Opens one of this tenant's stores, which `yonder store serve` has created. A `name` of NULL is
// "default". The handle makes clients of its own, of the same kind as `client`.
yonder_status_t yonder_store_open(yonder_client_t client,
                                  const char *name,
                                  const yonder_store_options_t *options,
                                  yonder_store_t *store);

// Gives a key's value as a reply of one item, or returns `YONDER_NOT_FOUND`.
yonder_status_t yonder_store_get(yonder_store_t store,
                                 const void *key,
                                 size_t key_len,
                                 yonder_reply_t *value);

// Gives a key a value, whether or not it has one. The change is atomic, and is on every replica, and
// in a durable store on their disks, before anyone can read it.
yonder_status_t yonder_store_put(yonder_store_t store,
                                 const void *key,
                                 size_t key_len,
                                 const void *value,
                                 size_t value_len);

// The same, but it returns `YONDER_ALREADY_EXISTS` if the key has a value.
yonder_status_t yonder_store_create(yonder_store_t store,
                                    const void *key,
                                    size_t key_len,
                                    const void *value,
                                    size_t value_len);

// Takes a key's value away. `existed` gets whether it had one, and may be NULL.
yonder_status_t yonder_store_delete(yonder_store_t store,
                                    const void *key,
                                    size_t key_len,
                                    bool *existed);

// Gets `count` keys in shared round trips. Each of `values` becomes a reply, or the null handle if its
// key has no value. The values are not those of one moment.
yonder_status_t yonder_store_get_many(yonder_store_t store,
                                      const yonder_bytes_t *keys,
                                      size_t count,
                                      yonder_reply_t *values);

// Gives each of `count` keys the value at its index, in shared round trips. Each put is atomic by
// itself, and of two for one key the later wins. Nothing happens if a key or value is too long.
yonder_status_t yonder_store_put_many(yonder_store_t store,
                                      const yonder_bytes_t *keys,
                                      const yonder_bytes_t *values,
                                      size_t count);

// The same for deletions. `existed` gets how many keys had a value, and may be NULL.
yonder_status_t yonder_store_delete_many(yonder_store_t store,
                                         const yonder_bytes_t *keys,
                                         size_t count,
                                         size_t *existed);

// Starts a get, which ends with the value in its result's `reply`, or with `YONDER_NOT_FOUND`.
//
// An operation on a store copies its key and value, and goes on whether or not it is tested or kept.
// Those of one handle take effect in their order for each key, and those that wait together share
// round trips. Blocking calls do not wait for them. One that finds 16,384 queued ends with `YONDER_BUSY`.
yonder_status_t yonder_store_get_async(yonder_store_t store,
                                       const void *key,
                                       size_t key_len,
                                       yonder_pending_t *pending);

// Starts a put.
yonder_status_t yonder_store_put_async(yonder_store_t store,
                                       const void *key,
                                       size_t key_len,
                                       const void *value,
                                       size_t value_len,
                                       yonder_pending_t *pending);

// Starts a create.
yonder_status_t yonder_store_create_async(yonder_store_t store,
                                          const void *key,
                                          size_t key_len,
                                          const void *value,
                                          size_t value_len,
                                          yonder_pending_t *pending);

// Starts a delete. Its result's `former` is 1 if the key had a value, and otherwise 0.
yonder_status_t yonder_store_delete_async(yonder_store_t store,
                                          const void *key,
                                          size_t key_len,
                                          yonder_pending_t *pending);

// Closes a handle, and waits for the operations that it has started. If another thread is in a call
// on it, that call waits for them instead.
yonder_status_t yonder_store_close(yonder_store_t store);

// Creates a log that takes `size` bytes of memory, from 4 KiB up.
yonder_status_t yonder_log_create(yonder_client_t client,
                                  const char *name,
                                  uint64_t size,
                                  const yonder_log_options_t *options,
                                  yonder_log_t *log);

// Opens one of this tenant's logs.
yonder_status_t yonder_log_open(yonder_client_t client, const char *name, yonder_log_t *log);

// Frees a log. Its handles then fail with `YONDER_STALE`, and must still be closed.
yonder_status_t yonder_log_free(yonder_client_t client, const char *name);

// Another handle of the same log, with another limit on the wait for room or for a slow writer.
yonder_status_t yonder_log_with_timeout(yonder_log_t log, int64_t timeout_us, yonder_log_t *other);

// The longest entry. It also limits a transaction, in which each further entry counts 4 bytes more.
yonder_status_t yonder_log_max_entry_len(yonder_log_t log, size_t *len);

// The position up to which a log has been trimmed.
yonder_status_t yonder_log_head(yonder_log_t log, uint64_t *position);

// The position after a log's last entry.
yonder_status_t yonder_log_tail(yonder_log_t log, uint64_t *position);

// Commits one entry. `position` may be NULL.
yonder_status_t yonder_log_append(yonder_log_t log,
                                  const void *data,
                                  size_t len,
                                  uint64_t *position);

// Commits `count` entries as one transaction. `position` gets that of the first, and may be NULL.
yonder_status_t yonder_log_commit(yonder_log_t log,
                                  const yonder_bytes_t *entries,
                                  size_t count,
                                  uint64_t *position);

// Commits `count` transactions in their order, in shared round trips. Each takes as many of
// `entries` as its number in `sizes` says, or one if `sizes` is NULL. `committed` gets how many are
// committed, also after a failure, and `positions` the position of each of those. Both may be NULL.
yonder_status_t yonder_log_commit_many(yonder_log_t log,
                                       const yonder_bytes_t *entries,
                                       const size_t *sizes,
                                       size_t count,
                                       uint64_t *positions,
                                       size_t *committed);

// Drops the transactions that lie wholly before `position`. `head` gets the new head, and may be NULL.
yonder_status_t yonder_log_trim(yonder_log_t log,
                                uint64_t position,
                                uint64_t *head);

// Closes a handle. The log stays, and so do the handle's readers.
yonder_status_t yonder_log_close(yonder_log_t log);

// Makes a reader that starts at `position`: that of an entry, a reader, the head or the tail, or
// `YONDER_OLDEST`.
yonder_status_t yonder_log_read(yonder_log_t log, uint64_t position, yonder_log_reader_t *reader);

// Gives the next entry, or returns `YONDER_NOT_READY` if none comes in time. With
// `YONDER_DEFAULT_TIMEOUT` it returns that once it has given every commit that had returned before
// the call. `YONDER_OUT_OF_RANGE` says that the cleaner has passed it. One thread at a time may.
yonder_status_t yonder_log_reader_next(yonder_log_reader_t reader,
                                       int64_t timeout_us,
                                       yonder_log_entry_t *entry);

// Where a reader stands: after the last entry that it gave.
yonder_status_t yonder_log_reader_position(yonder_log_reader_t reader, uint64_t *position);

// Closes a reader. Another thread's wait goes on until its entry or its timeout.
yonder_status_t yonder_log_reader_close(yonder_log_reader_t reader);

// Shows this tenant's regions and those granted to it, by name.
yonder_status_t yonder_list_regions(yonder_client_t client,
                                    yonder_region_visitor_t visit,
                                    void *context);

// Shows one region, as a holder describes it now.
yonder_status_t yonder_region_info(yonder_region_t region,
                                   yonder_region_visitor_t visit,
                                   void *context);

// Shows where a region's bytes are, from first to last.
yonder_status_t yonder_region_placement(yonder_region_t region,
                                        yonder_placement_visitor_t visit,
                                        void *context);

// Shows this tenant's services, and those of others that admit it.
yonder_status_t yonder_list_services(yonder_client_t client,
                                     yonder_service_visitor_t visit,
                                     void *context);

// Shows the cluster's members, by name.
yonder_status_t yonder_list_nodes(yonder_client_t client,
                                  yonder_node_visitor_t visit,
                                  void *context);

// Sets addresses aside for segments. A process has one such range, however often it opens that, and
// can receive only the segments that lie there. Calls have the client's timeout.
yonder_status_t yonder_arena_open(yonder_client_t client,
                                  const yonder_arena_options_t *options,
                                  yonder_arena_t *arena);

// Closes a handle. Its segments and inboxes work on, and the addresses stay set aside.
yonder_status_t yonder_arena_close(yonder_arena_t arena);

// Makes a segment of at least `size` zeros, at addresses that no other in the cluster has. Its pages
// take memory from their first touch on.
yonder_status_t yonder_segment_allocate(yonder_arena_t arena,
                                        const char *name,
                                        size_t size,
                                        yonder_segment_t *segment);

// A segment's name, which no other of its owner's tenant has. `YONDER_NAME_SIZE` is room enough.
yonder_status_t yonder_segment_name(yonder_segment_t segment, char *text, size_t room);

// The words for what a segment holds, which are empty at first. `YONDER_LAYOUT_SIZE` is room enough.
yonder_status_t yonder_segment_layout(yonder_segment_t segment,
                                      char *text,
                                      size_t room);

// Says what a segment holds, which a receiver can insist on. This ends a connection. Layouts that
// start with "rust-" are kept for Rust's containers.
yonder_status_t yonder_segment_set_layout(yonder_segment_t segment, const char *layout);

// Puts a segment under the client of `arena`, after its own was fenced or lost its daemon. This fails
// if another segment has got its name or addresses since.
yonder_status_t yonder_segment_rebind(yonder_segment_t segment,
                                      yonder_arena_t arena);

// Closes the handle and frees the segment, whose bytes then fault.
yonder_status_t yonder_segment_close(yonder_segment_t segment);

// A segment's heap. The first call puts it there, and fails if the first bytes are in other use.
yonder_status_t yonder_segment_heap(yonder_segment_t segment, yonder_heap_t **heap);

// Takes `size` bytes with any contents, or returns `YONDER_OUT_OF_MEMORY` if the segment is full.
// `align` is a power of two, or 0 for 16.
yonder_status_t yonder_heap_allocate(yonder_heap_t *heap, size_t size, size_t align, void **memory);

// Gives back what this heap has allocated. NULL is ignored. Memory from elsewhere is refused, and
// so, as far as the heap can tell, is memory that has been freed.
yonder_status_t yonder_heap_free(yonder_heap_t *heap, void *memory);

// The pointer by which each owner finds the data. At first it is NULL.
yonder_status_t yonder_heap_root(yonder_heap_t *heap, void **root);

// Sets that pointer, to NULL or to a place in the segment.
yonder_status_t yonder_heap_set_root(yonder_heap_t *heap, void *root);

// The bytes in use, with 8 for each allocation and its rounding to 16.
yonder_status_t yonder_heap_used(yonder_heap_t *heap, size_t *used);

// The bytes that a heap has to give in all.
yonder_status_t yonder_heap_capacity(yonder_heap_t *heap, size_t *capacity);

// Lets another tenant receive a segment. The next owner starts with no such list.
yonder_status_t yonder_segment_allow(yonder_segment_t segment, const char *tenant);

// Prepares a transfer to this tenant's inbox "NAME", or to another's "TENANT/NAME". The segment stays
// in use. This first pulls the pages that are still at the last owner, and ends an earlier connection.
yonder_status_t yonder_segment_connect(yonder_segment_t segment,
                                       const char *inbox);

// The same on a thread of its own. `yonder_segment_transfer` waits for that, and reports its failure.
yonder_status_t yonder_segment_start_connecting(yonder_segment_t segment,
                                                const char *inbox);

// Whether a transfer would have to wait for `yonder_segment_start_connecting`.
yonder_status_t yonder_segment_is_connecting(yonder_segment_t segment, bool *is_connecting);

// Calls off a transfer that has been prepared, if there is one.
yonder_status_t yonder_segment_disconnect(yonder_segment_t segment);

// Hands `*segment` to its connected inbox, and returns once a program there has received it. No
// thread may touch its bytes meanwhile. Success closes the handle, zeroes `*segment`, and gives a
// departure. After a failure the caller has one of the two:
//
// - `*segment`, as it was but no longer connected. `*departure` is null.
// - `*departure`, if the target did not answer and may be the owner. `*segment` is null, and
//   `yonder_error_may_have_happened` is true. `yonder_departure_wait` succeeds if the target has the
//   segment, and `yonder_departure_take_back` if it has not.
yonder_status_t yonder_segment_transfer(yonder_segment_t *segment,
                                        yonder_departure_t *departure);

// Has the target pull the pages that it lacks, and waits for that up to the client's timeout. After
// `YONDER_TIMED_OUT` the pulling goes on, and this can be called again.
yonder_status_t yonder_departure_wait(yonder_departure_t departure);

// Whether the target needs nothing more of this process.
yonder_status_t yonder_departure_is_finished(yonder_departure_t departure, bool *is_finished);

// Gets the segment back, at its addresses and with its bytes as they were at the transfer. Unless the
// target has declined it, this is force, for when the target's process is known to be dead: it fails
// with `YONDER_BUSY` while another client holds the segment, and raises the epoch. The departure must
// still be closed.
yonder_status_t yonder_departure_take_back(yonder_departure_t departure,
                                           yonder_segment_t *segment);

// Closes a handle, without waiting. The pages stay on offer until the target has them or this process
// ends, so call `yonder_departure_wait` before it does.
yonder_status_t yonder_departure_close(yonder_departure_t departure);

// Opens an inbox. Its name is a service's.
yonder_status_t yonder_inbox_open(yonder_arena_t arena,
                                  const char *name,
                                  const yonder_inbox_options_t *options,
                                  yonder_inbox_t *inbox);

// How pages come. Where userfaultfd is forbidden they are copied, whatever was asked for.
yonder_status_t yonder_inbox_paging(yonder_inbox_t inbox, yonder_paging_t *paging);

// Waits for a transfer, by default for ever, and makes this process the segment's owner. Unless
// `layout` is NULL, a segment of another stays with its source, and both sides get
// `YONDER_INCOMPATIBLE`. Any number of threads may wait.
yonder_status_t yonder_inbox_receive(yonder_inbox_t inbox,
                                     const char *layout,
                                     int64_t timeout_us,
                                     yonder_segment_t *segment);

// Frees the name, fails the receives that wait with `YONDER_STALE`, and declines what has not been
// received. Segments that have been go on pulling their pages.
yonder_status_t yonder_inbox_close(yonder_inbox_t inbox);

// Pulls the pages of `len` bytes from `offset` on now. Touching them then costs nothing and cannot
// fail, and system calls can use them.
yonder_status_t yonder_segment_pull(yonder_segment_t segment, size_t offset, size_t len);

// Pulls the pages that are missing, and lets the last owner go. The segment stays in use.
yonder_status_t yonder_segment_finish_migration(yonder_segment_t segment);

// Shows how far a segment's pages have come, or returns `YONDER_NOT_FOUND` if it was not received.
yonder_status_t yonder_segment_progress(yonder_segment_t segment,
                                        yonder_progress_visitor_t visit,
                                        void *context);

// Makes a shared space of `size` zeros, and serves its share of the pages on a thread of its own,
// from the memory of the client's node. The space can be opened once its other homes have joined.
yonder_status_t yonder_home_create(yonder_client_t client,
                                   const char *name,
                                   size_t size,
                                   const yonder_home_options_t *options,
                                   yonder_home_t *home);

// Becomes the home of this `index`, or with 0 the next one. It waits for the space, up to the
// client's timeout.
yonder_status_t yonder_home_join(yonder_client_t client,
                                 const char *name,
                                 size_t index,
                                 yonder_home_t *home);

// Waits until the space is removed, or returns `YONDER_NOT_READY` after the timeout, whose default is
// none. It fails if the home has ended for another reason, such as the death of its daemon.
yonder_status_t yonder_home_wait(yonder_home_t home,
                                 int64_t timeout_us);

// Ends a home, once no thread waits through this handle. Its pages are lost.
yonder_status_t yonder_home_close(yonder_home_t home);

// Stops all homes of a space, and returns once its memory and its name are free.
yonder_status_t yonder_space_free(yonder_client_t client, const char *name);

// Maps a shared space at the address that it has in every process. Plain loads pull and cache its
// pages. A store to a page that has no acquired byte, or a touch of one whose home is gone, raises
// `SIGSEGV`. Where `userfaultfd` is forbidden it returns `YONDER_UNSUPPORTED`, unless the options ask
// for explicit pulls.
yonder_status_t yonder_space_open(yonder_client_t client,
                                  const char *name,
                                  const yonder_space_options_t *options,
                                  yonder_space_t *space);

// Waits until nobody else has any of a range of bytes, takes it, and refreshes. Any thread may then
// write it, until the hold is released or abandoned.
yonder_status_t yonder_space_acquire(yonder_space_t space,
                                     size_t offset,
                                     size_t len,
                                     int64_t timeout_us,
                                     yonder_hold_t *hold);

// The same for up to 1,024 ranges, in any order, which are then released together.
yonder_status_t yonder_space_acquire_all(yonder_space_t space,
                                         const yonder_range_t *ranges,
                                         size_t count,
                                         int64_t timeout_us,
                                         yonder_hold_t *hold);

// Acquires a range that is to be written anew. It starts as zeros, and is not pulled.
yonder_status_t yonder_space_overwrite(yonder_space_t space,
                                       size_t offset,
                                       size_t len,
                                       int64_t timeout_us,
                                       yonder_hold_t *hold);

// Sends all that has changed to its homes, or nothing, and closes the hold either way. It returns
// `YONDER_NOT_HOLDER` if a byte was written that lies on one of its pages and was not acquired.
yonder_status_t yonder_hold_release(yonder_hold_t hold);

// Undoes a hold's writes, and closes it.
yonder_status_t yonder_hold_abandon(yonder_hold_t hold);

// Makes every release that has returned by now, in any process, show in this one.
yonder_status_t yonder_space_refresh(yonder_space_t space);

// Does `yonder_barrier_wait`, and then refreshes. It releases nothing. If only the refresh fails, the
// error may have happened: then repeat the refresh, and not the wait.
yonder_status_t yonder_space_barrier(yonder_space_t space,
                                     yonder_barrier_t barrier,
                                     int64_t timeout_us,
                                     uint64_t *round);

// Caches a range now. Unlike a touch, it can return an error.
yonder_status_t yonder_space_pull(yonder_space_t space, size_t offset, size_t len);

// Drops the pages that a range lies on from the cache, except those that are acquired.
yonder_status_t yonder_space_evict(yonder_space_t space, size_t offset, size_t len);

// Copies bytes as they were last released, straight from their homes and past the cache.
yonder_status_t yonder_space_read(yonder_space_t space, size_t offset, void *data, size_t len);

// Closes a handle. The space stays mapped until its holds have ended too.
yonder_status_t yonder_space_close(yonder_space_t space);

#ifdef __cplusplus
} // extern "C"
#endif // __cplusplus

#endif /* YONDER_H */
