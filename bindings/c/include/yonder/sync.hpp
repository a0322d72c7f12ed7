// Locks and barriers.
#pragma once

#include <yonder/message.hpp>

namespace yonder {

// A lock that is held, until this is destroyed.
class [[nodiscard]] LockGuard : public Handle<yonder_guard_t, yonder_guard_release> {
public:
    using Handle::Handle;

    uint64_t fencing_number() const noexcept { return raw_.fencing_number; }
    // The last holder, if it died with the lock. It has been fenced.
    std::optional<ClientId> dead_holder() const noexcept {
        return raw_.holder_died ? std::optional(raw_.dead_holder) : std::nullopt;
    }
    void release() { check(yonder_guard_release(detach())); }
};

class Lock : public Handle<yonder_lock_t, yonder_lock_close> {
public:
    using Handle::Handle;

    LockGuard acquire(Timeout timeout = {}) const {
        return LockGuard(detail::get<yonder_guard_t>(yonder_lock_acquire, raw_, timeout.micros()));
    }
    std::optional<LockGuard> try_acquire() const {
        yonder_guard_t guard;
        const bool was_free = detail::is_ready(yonder_lock_try_acquire(raw_, &guard));
        return was_free ? std::optional<LockGuard>(guard) : std::nullopt;
    }
    std::size_t waiting() const { return detail::get<std::size_t>(yonder_lock_waiting, raw_); }
};

class Barrier : public Handle<yonder_barrier_t, yonder_barrier_close> {
public:
    using Handle::Handle;

    // Returns the number of the round, from 0.
    uint64_t wait(Timeout timeout = {}) const {
        return detail::get<uint64_t>(yonder_barrier_wait, raw_, timeout.micros());
    }
    std::size_t waiting() const { return detail::get<std::size_t>(yonder_barrier_waiting, raw_); }
};

}  // namespace yonder
