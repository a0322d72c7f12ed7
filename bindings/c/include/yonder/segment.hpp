// A segment, and what is left of one that has been transferred.
#pragma once

#include <memory>
#include <optional>
#include <yonder/heap.hpp>

namespace yonder {

enum class Paging : uint32_t {
    prefetch = YONDER_PAGING_PREFETCH,
    demand = YONDER_PAGING_DEMAND,
    copy = YONDER_PAGING_COPY,
};

// How far the pages of a received segment have come.
struct Progress {
    Paging paging;
    uint64_t pulled, faults;
    std::optional<uint64_t> total;
    bool complete;
    // Why the rest will never come.
    std::optional<Error> failure;

    explicit Progress(const yonder_progress_t &shown)
        : paging(Paging{shown.paging}),
          pulled(shown.pulled),
          faults(shown.faults),
          complete(shown.complete) {
        if (shown.has_total) {
            total = shown.total;
        }
        if (shown.failure != YONDER_OK) {
            failure.emplace(shown.failure, shown.failure_message);
        }
    }
};

class Arena;
class Segment;
template <class T>
class Migratable;

// A Segment or Migratable that has been transferred. Its pages stay on offer when this is
// destroyed, but not when the process ends, so `wait` first.
template <class Owner = Segment>
class Departure : public Handle<yonder_departure_t, yonder_departure_close> {
public:
    using Handle::Handle;

    // Has the target pull the pages that it lacks, up to the client's timeout.
    void wait() const { check(yonder_departure_wait(raw_)); }
    bool is_finished() const { return detail::get<bool>(yonder_departure_is_finished, raw_); }
    [[nodiscard]] Owner take_back() const;
};

// A transfer whose target did not answer, and may be the owner. Any other error of a transfer
// leaves the segment where it was.
template <class Owner = Segment>
class InDoubt : public Error {
public:
    InDoubt(yonder_status_t code, const char *message, Departure<Owner> &&departure)
        : Error(code, message, true),
          departure_(std::make_shared<Departure<Owner>>(std::move(departure))) {}

    // Its `wait` succeeds if the target has the segment, and its `take_back` if not.
    Departure<Owner> &departure() const noexcept { return *departure_; }

private:
    // An exception must be copyable.
    std::shared_ptr<Departure<Owner>> departure_;
};

// Memory at the same addresses in whichever process owns it. Destroying it frees it.
class Segment : public Handle<yonder_segment_t, yonder_segment_close> {
public:
    using Handle::Handle;

    void *base() const noexcept { return raw_.base; }
    std::size_t size() const noexcept { return raw_.size; }
    uint64_t epoch() const noexcept { return raw_.epoch; }
    std::string name() const { return detail::get_name(yonder_segment_name, raw_); }
    std::string layout() const {
        char layout[YONDER_LAYOUT_SIZE];
        check(yonder_segment_layout(raw_, layout, sizeof layout));
        return layout;
    }
    void set_layout(Name layout) { check(yonder_segment_set_layout(raw_, layout.raw())); }
    Heap heap() const { return Heap(detail::get<yonder_heap_t *>(yonder_segment_heap, raw_)); }

    void allow(Name tenant) const { check(yonder_segment_allow(raw_, tenant.raw())); }
    void connect(Name inbox) const { check(yonder_segment_connect(raw_, inbox.raw())); }
    void start_connecting(Name inbox) const {
        check(yonder_segment_start_connecting(raw_, inbox.raw()));
    }
    bool is_connecting() const { return detail::get<bool>(yonder_segment_is_connecting, raw_); }
    void disconnect() const { check(yonder_segment_disconnect(raw_)); }
    // This is empty afterwards, unless it throws anything but InDoubt.
    Departure<> transfer() { return transfer_as<Segment>(); }

    void pull(std::size_t offset, std::size_t size) const {
        check(yonder_segment_pull(raw_, offset, size));
    }
    void finish_migration() const { check(yonder_segment_finish_migration(raw_)); }
    // Empty if it was not received.
    std::optional<Progress> progress() const try {
        return detail::collect<Progress>(yonder_segment_progress, raw_).front();
    } catch (const NotFound &) {
        return std::nullopt;
    }
    void rebind(const Arena &arena) const;

private:
    template <class>
    friend class Migratable;

    template <class Owner>
    Departure<Owner> transfer_as() {
        yonder_departure_t raw;
        const yonder_status_t status = yonder_segment_transfer(&raw_, &raw);
        Departure<Owner> departure(raw);
        if (status != YONDER_OK && departure) {
            throw InDoubt<Owner>(status, yonder_error_message(), std::move(departure));
        }
        check(status);
        return departure;
    }
};

template <class Owner>
Owner Departure<Owner>::take_back() const {
    return Owner(Segment(detail::get<yonder_segment_t>(yonder_departure_take_back, raw_)));
}

}  // namespace yonder
