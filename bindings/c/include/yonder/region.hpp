// Buffers, regions and batches.
#pragma once

#include <yonder/pending.hpp>

namespace yonder {

enum class Access : uint32_t {
    read = YONDER_ACCESS_READ,
    write = YONDER_ACCESS_WRITE,
    master = YONDER_ACCESS_MASTER,
};

enum class Atomics : uint32_t { cpu = YONDER_ATOMICS_CPU, nic = YONDER_ATOMICS_NIC };

enum class Link : uint32_t {
    automatic = YONDER_LINK_AUTO,
    shm = YONDER_LINK_SHM,
    tcp = YONDER_LINK_TCP,
    verbs = YONDER_LINK_VERBS,
};

struct RegionInfo {
    std::string name, tenant;
    uint64_t size;
    std::vector<std::string> nodes;
    std::vector<std::pair<std::string, Access>> grants;
    Access access;
    Atomics atomics;
    bool tied_to_client, durable;

    explicit RegionInfo(const yonder_region_info_t &info)
        : name(info.name ? info.name : ""),
          tenant(info.tenant),
          size(info.size),
          nodes(info.nodes, info.nodes + info.node_count),
          access(Access{info.access}),
          atomics(Atomics{info.atomics}),
          tied_to_client(info.tied_to_client),
          durable(info.durable) {
        for (std::size_t i = 0; i < info.grant_count; i++) {
            grants.emplace_back(info.grants[i].tenant, Access{info.grants[i].access});
        }
    }
};

struct Placement {
    uint64_t offset, len;
    std::string node;
    Link link;
    bool encrypted;

    explicit Placement(const yonder_placement_t &run)
        : offset(run.offset),
          len(run.len),
          node(run.node),
          link(Link{run.link}),
          encrypted(run.encrypted) {}
};

// An offset and a length.
using Range = yonder_range_t;

// Pool memory, which no link copies. An operation whose memory all lies here keeps it, even if this
// is destroyed.
class Buffer : public Handle<yonder_buffer_t, yonder_buffer_close> {
public:
    using Handle::Handle;

    std::byte *data() noexcept { return static_cast<std::byte *>(raw_.data); }
    const std::byte *data() const noexcept { return static_cast<const std::byte *>(raw_.data); }
    std::size_t size() const noexcept { return raw_.len; }
    std::byte *begin() noexcept { return data(); }
    std::byte *end() noexcept { return data() + size(); }
    const std::byte *begin() const noexcept { return data(); }
    const std::byte *end() const noexcept { return data() + size(); }
    yonder_buffer_t buffer() const noexcept { return raw_; }
    MutableBytes slice(std::size_t offset, std::size_t size) & {
        return MutableBytes(*this).slice(offset, size);
    }
    Bytes slice(std::size_t offset, std::size_t size) const & {
        return Bytes(*this).slice(offset, size);
    }
    void slice(std::size_t, std::size_t) const && = delete;

private:
    friend class Client;
    friend class Target;
};

namespace detail {

inline const yonder_buffer_t *or_null(const yonder_buffer_t &buffer) {
    return buffer.id != 0 ? &buffer : nullptr;
}

// The buffer that all of some views lie in, if there is one.
class CommonBuffer {
public:
    void add(yonder_buffer_t next) {
        buffer_ = is_first_ || buffer_.id == next.id ? next : yonder_buffer_t{};
        is_first_ = false;
    }
    const yonder_buffer_t *get() const { return or_null(buffer_); }

private:
    yonder_buffer_t buffer_{};
    bool is_first_ = true;
};

template <class T, class Function, class... Arguments>
Pending<T> start(Function function, Arguments... arguments) {
    return Pending<T>(get<yonder_pending_t>(function, arguments...));
}

}  // namespace detail

class Region : public Handle<yonder_region_t, yonder_region_close> {
public:
    using Handle::Handle;

    uint64_t size() const { return detail::get<uint64_t>(yonder_region_size, raw_); }
    RegionInfo info() const { return detail::collect<RegionInfo>(yonder_region_info, raw_).at(0); }
    std::vector<Placement> placement() const {
        return detail::collect<Placement>(yonder_region_placement, raw_);
    }
    Region with_timeout(Timeout timeout) const {
        return Region(
            detail::get<yonder_region_t>(yonder_region_with_timeout, raw_, timeout.micros()));
    }

    void read(uint64_t offset, MutableBytes into) const {
        check(yonder_read(raw_, offset, into.data(), into.size()));
    }
    void write(uint64_t offset, Bytes from) const {
        check(yonder_write(raw_, offset, from.data(), from.size()));
    }

    // The same for one plain value.
    template <class T>
    T load(uint64_t offset) const {
        T value;
        read(offset, bytes_of(value));
        return value;
    }
    template <class T>
    void store(uint64_t offset, const T &value) const {
        write(offset, bytes_of(value));
    }

    uint64_t fetch_add(uint64_t offset, uint64_t add) const {
        return detail::get<uint64_t>(yonder_fetch_add, raw_, offset, add);
    }
    uint64_t compare_swap(uint64_t offset, uint64_t expected, uint64_t desired) const {
        return detail::get<uint64_t>(yonder_compare_swap, raw_, offset, expected, desired);
    }

    // Memory that is not a Buffer's must outlive the Pending.
    Pending<> read_async(uint64_t offset, detail::LastingMutableBytes into) const {
        return detail::start<void>(yonder_read_async, raw_, offset, into.data(), into.size(),
                                   detail::or_null(into.buffer()));
    }
    Pending<> write_async(uint64_t offset, detail::LastingBytes from) const {
        return detail::start<void>(yonder_write_async, raw_, offset, from.data(), from.size(),
                                   detail::or_null(from.buffer()));
    }
    Pending<uint64_t> fetch_add_async(uint64_t offset, uint64_t add) const {
        return detail::start<uint64_t>(yonder_fetch_add_async, raw_, offset, add);
    }
    Pending<uint64_t> compare_swap_async(uint64_t offset, uint64_t expected,
                                         uint64_t desired) const {
        return detail::start<uint64_t>(yonder_compare_swap_async, raw_, offset, expected, desired);
    }

    void fill(uint64_t offset, uint64_t len, uint8_t byte) const {
        check(yonder_fill(raw_, offset, len, byte));
    }
    void copy_to(uint64_t offset, uint64_t len, const Region &to, uint64_t to_offset) const {
        check(yonder_copy_to(raw_, offset, len, to.raw_, to_offset));
    }
    void done_with(uint64_t offset, uint64_t len) const {
        check(yonder_done_with(raw_, offset, len));
    }

    bool is_durable() const { return detail::get<bool>(yonder_region_is_durable, raw_); }
    void persist(uint64_t offset, uint64_t len) const { check(yonder_persist(raw_, offset, len)); }
    void persist_ranges(const std::vector<Range> &ranges) const {
        check(yonder_persist_ranges(raw_, ranges.data(), ranges.size()));
    }

    void grant(const std::string &tenant, Access access) const {
        check(yonder_grant(raw_, detail::c_str(tenant), static_cast<uint32_t>(access)));
    }
    void revoke(const std::string &tenant) const {
        check(yonder_revoke(raw_, detail::c_str(tenant)));
    }
    void move_to(const std::string &node) const {
        check(yonder_move_to(raw_, detail::c_str(node)));
    }
    void move_range_to(uint64_t offset, uint64_t len, const std::string &node) const {
        check(yonder_move_range_to(raw_, offset, len, detail::c_str(node)));
    }

    // Frees the region for every client. The destructor only closes this handle.
    void free() { check(yonder_region_free(detach())); }
};

// Operations that share system calls and doorbells. The regions and the memory must outlive it.
class Batch {
public:
    // Each operation takes effect after the one before, and none after one that failed.
    static Batch ordered() {
        Batch batch;
        batch.flags_ = YONDER_ORDERED;
        return batch;
    }

    Batch &read(const Region &region, uint64_t offset, detail::LastingMutableBytes into) {
        return add(YONDER_OP_READ, region, offset, into, 0, 0);
    }
    Batch &write(const Region &region, uint64_t offset, detail::LastingBytes from) {
        return add(YONDER_OP_WRITE, region, offset, from, 0, 0);
    }
    Batch &fetch_add(const Region &region, uint64_t offset, uint64_t addend, uint64_t &former) {
        return add(YONDER_OP_FETCH_ADD, region, offset, bytes_of(former), addend, 0);
    }
    Batch &compare_swap(const Region &region, uint64_t offset, uint64_t expected, uint64_t desired,
                        uint64_t &former) {
        return add(YONDER_OP_COMPARE_SWAP, region, offset, bytes_of(former), desired, expected);
    }

    void run() const { check(yonder_batch(ops_.data(), ops_.size(), flags_)); }
    // Unless all its memory lies in one Buffer, that must outlive the Pending too.
    Pending<> start() const {
        return detail::start<void>(yonder_batch_async, ops_.data(), ops_.size(), flags_,
                                   buffer_.get());
    }

private:
    Batch &add(uint32_t kind, const Region &region, uint64_t offset, Bytes bytes, uint64_t operand,
               uint64_t expected) {
        auto *data = const_cast<std::byte *>(bytes.data());
        ops_.push_back({kind, region.raw(), offset, data, bytes.size(), operand, expected});
        buffer_.add(bytes.buffer());
        return *this;
    }

    std::vector<yonder_op_t> ops_;
    detail::CommonBuffer buffer_;
    uint32_t flags_ = 0;
};

}  // namespace yonder
