// A segment that holds one object.
#pragma once

#include <atomic>
#include <yonder/arena.hpp>
#include <yonder/portable.hpp>

namespace yonder {

// A T in a segment of its own, reached as through a unique_ptr. Arena::create and Inbox::receive_as
// make one. Destroying it frees the segment whole, and runs no destructor in there.
template <class T>
class Migratable {
public:
    Migratable() = default;
    // Takes a segment that holds a T. Otherwise it throws Incompatible, and leaves the segment.
    explicit Migratable(Segment &&segment) : segment_(std::move(checked(segment))) {}
    Migratable(Migratable &&other) noexcept
        : segment_(std::move(other.segment_)), root_(other.root_.exchange(nullptr)) {}
    Migratable &operator=(Migratable &&other) noexcept {
        segment_ = std::move(other.segment_);
        root_ = other.root_.exchange(nullptr);
        return *this;
    }

    // What both sides must agree on: T, and how this build lays that out.
    static const std::string &layout() {
        // Never destroyed, since a thread may receive while the process ends.
        static const auto *const layout =
            new std::string("c++-1 " + detail::describe_platform() + " " + detail::describe<T>() +
                            " in " + std::to_string(sizeof(T)));
        return *layout;
    }

    explicit operator bool() const noexcept { return static_cast<bool>(segment_); }
    T &operator*() { return *root(); }
    const T &operator*() const { return *root(); }
    T *operator->() { return root(); }
    const T *operator->() const { return root(); }

    // For the calls that are not repeated here.
    const Segment &segment() const noexcept { return segment_; }
    Heap heap() const {
        if (!segment_) {
            detail::fail(YONDER_BAD_HANDLE,
                         "this Migratable is empty: it may have been transferred");
        }
        return Heap(static_cast<yonder_heap_t *>(segment_.base()));
    }
    void connect(Name inbox) const { segment_.connect(inbox); }
    // This is empty afterwards, unless it throws anything but InDoubt<Migratable>. Every
    // reference and iterator into it dangles.
    Departure<Migratable> transfer() {
        root_ = nullptr;
        return segment_.transfer_as<Migratable>();
    }

private:
    friend Arena;

    template <class... Arguments>
    static Migratable make(Segment segment, Arguments &&...arguments) {
        segment.set_layout(layout());
        const Heap heap = segment.heap();
        detail::Scoped<T> allocator(heap);
        T *const root = allocator.allocate(1);
        allocator.construct(root, std::forward<Arguments>(arguments)...);
        heap.set_root(root);
        return Migratable(std::move(segment));
    }

    static Segment &checked(Segment &segment) {
        if (const std::string found = segment.layout(); found != layout()) {
            const std::string message = "segment \"" + segment.name() + "\" has the layout \"" +
                                        found + "\", not \"" + layout() + "\"";
            detail::fail(YONDER_INCOMPATIBLE, message.c_str());
        }
        return segment;
    }

    T *root() const {
        T *root = root_.load(std::memory_order_relaxed);
        if (root == nullptr) {
            root = static_cast<T *>(heap().root());
            root_.store(root, std::memory_order_relaxed);
        }
        return root;
    }

    Segment segment_;
    // Read from the segment at the first use, so that receiving waits for no page.
    mutable std::atomic<T *> root_ = nullptr;
};

}  // namespace yonder
