// Distributed shared memory.
#pragma once

#include <yonder/region.hpp>
#include <yonder/sync.hpp>

namespace yonder {

// A zero field has its default, as in yonder.h.
struct HomeOptions {
    std::size_t homes = 0, stripe = 0;
};

struct SpaceOptions {
    std::size_t cache = 0;
    bool explicit_pull = false, any_address = false;
};

// Serves a share of a space's pages, which are lost when this is destroyed.
class [[nodiscard]] Home : public Handle<yonder_home_t, yonder_home_close> {
public:
    using Handle::Handle;

    std::size_t index() const noexcept { return raw_.index; }
    // Whether the space has been removed within the timeout.
    bool wait(Timeout timeout = forever) const {
        return detail::is_ready(yonder_home_wait(raw_, timeout.micros()));
    }
};

// The right to write some ranges. Destroying it undoes the writes, so an exception publishes none.
class [[nodiscard]] Hold : private Handle<yonder_hold_t, yonder_hold_abandon> {
public:
    Hold() = default;
    explicit Hold(yonder_hold_t raw) noexcept : Handle(raw) {}
    using Handle::operator bool;
    using Handle::raw;

    // The range that was acquired, or the first of several.
    template <class T = std::byte>
    T *data() const noexcept {
        return static_cast<T *>(raw_.data);
    }
    std::size_t size() const noexcept { return raw_.len; }
    // Sends the writes to their homes, all or none.
    void release() { check(yonder_hold_release(detach())); }
    void abandon() { close(); }
};

// Offsets and lengths are in bytes.
class Space : public Handle<yonder_space_t, yonder_space_close> {
public:
    using Handle::Handle;

    // For plain loads, and for stores to what is acquired.
    template <class T = std::byte>
    T *data(std::size_t offset = 0) const noexcept {
        return reinterpret_cast<T *>(static_cast<std::byte *>(raw_.base) + offset);
    }
    std::size_t size() const noexcept { return raw_.size; }

    Hold acquire(std::size_t offset, std::size_t len, Timeout timeout = {}) const {
        return Hold(
            detail::get<yonder_hold_t>(yonder_space_acquire, raw_, offset, len, timeout.micros()));
    }
    // Acquires `count` values that lie in the space.
    template <class T>
    Hold acquire_at(const T *first, std::size_t count = 1, Timeout timeout = {}) const {
        const auto offset =
            reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(raw_.base);
        return acquire(offset, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T),
                       timeout);
    }
    Hold acquire_all(const std::vector<Range> &ranges, Timeout timeout = {}) const {
        return Hold(detail::get<yonder_hold_t>(yonder_space_acquire_all, raw_, ranges.data(),
                                               ranges.size(), timeout.micros()));
    }
    // The range starts as zeros, and is not pulled.
    Hold overwrite(std::size_t offset, std::size_t len, Timeout timeout = {}) const {
        return Hold(detail::get<yonder_hold_t>(yonder_space_overwrite, raw_, offset, len,
                                               timeout.micros()));
    }

    void refresh() const { check(yonder_space_refresh(raw_)); }
    // Waits, refreshes, and returns the number of the round.
    uint64_t barrier(const Barrier &barrier, Timeout timeout = {}) const {
        return detail::get<uint64_t>(yonder_space_barrier, raw_, barrier.raw(), timeout.micros());
    }

    void pull(std::size_t offset, std::size_t len) const {
        check(yonder_space_pull(raw_, offset, len));
    }
    void evict(std::size_t offset, std::size_t len) const {
        check(yonder_space_evict(raw_, offset, len));
    }
    void read(std::size_t offset, MutableBytes into) const {
        check(yonder_space_read(raw_, offset, into.data(), into.size()));
    }
};

}  // namespace yonder
