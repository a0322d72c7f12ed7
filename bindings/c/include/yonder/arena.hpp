// Where segments come from: the arena makes them, and an inbox receives them.
#pragma once

#include <yonder/segment.hpp>

namespace yonder {

// A field that is zero has its default, as in yonder.h.
struct ArenaOptions {
    std::size_t base = 0, size = 0;
};

struct InboxOptions {
    Paging paging = Paging::prefetch;
    // The other tenants to admit.
    std::vector<std::string> allow{};
};

// A name to which segments are transferred. By default a receive waits for ever.
class Inbox : public Handle<yonder_inbox_t, yonder_inbox_close> {
public:
    using Handle::Handle;

    Paging paging() const {
        return Paging{detail::get<yonder_paging_t>(yonder_inbox_paging, raw_)};
    }
    Segment receive(Timeout timeout = {}) const { return receive_layout(nullptr, timeout); }
    // A segment of another layout stays with its source, and both sides throw Incompatible.
    Segment receive_layout(Name layout, Timeout timeout = {}) const {
        return Segment(detail::get<yonder_segment_t>(yonder_inbox_receive, raw_, layout.raw(),
                                                     timeout.micros()));
    }
    // The same for a segment that holds a T. This touches none of its pages.
    template <class T>
    Migratable<T> receive_as(Timeout timeout = {}) const {
        return Migratable<T>(receive_layout(Migratable<T>::layout(), timeout));
    }
};

class Arena : public Handle<yonder_arena_t, yonder_arena_close> {
public:
    using Handle::Handle;

    void *base() const noexcept { return raw_.base; }
    std::size_t size() const noexcept { return raw_.size; }

    Segment allocate(Name name, std::size_t size) const {
        return Segment(
            detail::get<yonder_segment_t>(yonder_segment_allocate, raw_, name.raw(), size));
    }
    // A segment that holds a T made of `arguments`. It cannot grow, and only the pages in use take
    // memory, so be generous.
    template <class T, class... Arguments>
    Migratable<T> create(Name name, std::size_t size, Arguments &&...arguments) const {
        return Migratable<T>::make(allocate(name, size), std::forward<Arguments>(arguments)...);
    }
    Inbox inbox(Name name, const InboxOptions &options = {}) const {
        const auto allow = detail::c_strs(options.allow);
        const yonder_inbox_options_t raw{sizeof raw, allow.data(), allow.size(),
                                         static_cast<uint32_t>(options.paging), 0};
        return Inbox(detail::get<yonder_inbox_t>(yonder_inbox_open, raw_, name.raw(), &raw));
    }
};

inline void Segment::rebind(const Arena &arena) const {
    check(yonder_segment_rebind(raw_, arena.raw()));
}

}  // namespace yonder
