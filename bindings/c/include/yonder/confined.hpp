// What keeps a standard container inside its segment.
#pragma once

#include <yonder/portable.hpp>

namespace yonder::detail {

// `Base` without the ways in which it could come to point into another segment. `Parts` are the
// types that it holds.
template <class Base, class... Parts>
class Confined : public Base {
public:
    using Base::Base;
    using Base::operator=;

    Confined() = delete;
    // Not deleted, since libc++ asks for it even where it goes on to pass an allocator.
    Confined(const Confined &other) : Base(other) {
        static_assert(sizeof(Base) == 0,
                      "this copy would point into its original's segment: take a reference, or "
                      "give the copy an allocator");
    }
    Confined(Confined &&) noexcept = default;
    Confined &operator=(const Confined &) = default;
    // NOLINTNEXTLINE(performance-noexcept-move-constructor): between segments it allocates.
    Confined &operator=(Confined &&) = default;
    // The check waits until here, so that a struct can hold a container of its own kind.
    ~Confined() { (static_cast<void>(&describe<Parts>), ...); }

    // Between segments this copies, and changes neither container if a segment is full.
    void swap(Confined &other) {
        if (this->get_allocator() == other.get_allocator()) {
            return Base::swap(other);
        }
        Base mine(other, this->get_allocator()), theirs(*this, other.get_allocator());
        Base::swap(mine);
        other.Base::swap(theirs);
    }
};

}  // namespace yonder::detail
