// Memory inside a segment.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <limits>
#include <new>
#include <scoped_allocator>
#include <yonder/handle.hpp>

namespace yonder {

// A segment has no room. Code that copes with std::bad_alloc copes with this, so it is no Error.
class SegmentFull : public std::bad_alloc {
public:
    // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it only keeps the text.
    explicit SegmentFull(const char *message) : message_(message) {}

    const char *what() const noexcept override { return message_.what(); }

private:
    // Unlike a string, it is copied without throwing.
    std::runtime_error message_;
};

// The address of a segment's heap. It may be stored there, and dangles once the segment has gone.
class Heap {
public:
    explicit Heap(yonder_heap_t *raw) noexcept : raw_(raw) {}

    [[nodiscard]] void *allocate(std::size_t size, std::size_t align = 0) const {
        void *memory;
        const yonder_status_t status = yonder_heap_allocate(raw_, size, align, &memory);
        if (status == YONDER_OUT_OF_MEMORY) {
            throw SegmentFull(yonder_error_message());
        }
        check(status);
        return memory;
    }
    void free(void *memory) const { check(yonder_heap_free(raw_, memory)); }
    void *root() const { return detail::get<void *>(yonder_heap_root, raw_); }
    void set_root(void *root) const { check(yonder_heap_set_root(raw_, root)); }
    std::size_t used() const { return detail::get<std::size_t>(yonder_heap_used, raw_); }
    std::size_t capacity() const { return detail::get<std::size_t>(yonder_heap_capacity, raw_); }
    yonder_heap_t *raw() const noexcept { return raw_; }

private:
    yonder_heap_t *raw_;
};

namespace detail {

// For where no exception may pass, and going on would corrupt a segment.
[[noreturn, gnu::cold]] inline void abort_with(const char *cause) noexcept {
    std::fprintf(stderr, "yonder: %s\n", cause);
    std::abort();
}

}  // namespace detail

// Allocates in one segment, and has no default. A container keeps the one that it was made with, so
// assigning from another segment copies the elements.
template <class T>
class Allocator {
public:
    using value_type = T;
    using propagate_on_container_copy_assignment = std::false_type;
    using propagate_on_container_move_assignment = std::false_type;
    // Only so that `swap`, below, is asked. Otherwise two segments would trade pointers unnoticed.
    using propagate_on_container_swap = std::true_type;
    using is_always_equal = std::false_type;

    Allocator(Heap heap) noexcept : heap_(heap) {}
    template <class U>
    Allocator(const Allocator<U> &other) noexcept : heap_(other.heap()) {}

    [[nodiscard]] T *allocate(std::size_t count) const {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): a hash table allocates pointers.
        constexpr std::size_t size = sizeof(T), most = std::numeric_limits<std::size_t>::max();
        return static_cast<T *>(
            heap_.allocate(count > most / size ? most : count * size, alignof(T)));
    }
    void deallocate(T *memory, std::size_t) const noexcept {
        if (yonder_heap_free(heap_.raw(), memory) != YONDER_OK) {
            detail::abort_with(yonder_error_message());
        }
    }
    Heap heap() const noexcept { return heap_; }

private:
    Heap heap_;
};

template <class T, class U>
bool operator==(const Allocator<T> &one, const Allocator<U> &other) noexcept {
    return one.heap().raw() == other.heap().raw();
}

template <class T, class U>
bool operator!=(const Allocator<T> &one, const Allocator<U> &other) noexcept {
    return !(one == other);
}

// Standard containers swap by trading pointers, which those of two segments must not.
template <class T>
void swap(Allocator<T> &one, Allocator<T> &other) noexcept {
    if (one != other) {
        detail::abort_with("standard containers of two segments cannot be swapped");
    }
}

template <class T>
void swap(std::scoped_allocator_adaptor<Allocator<T>> &one,
          std::scoped_allocator_adaptor<Allocator<T>> &other) noexcept {
    swap(one.outer_allocator(), other.outer_allocator());
}

namespace detail {

// Hands itself on to the elements that it constructs.
template <class T>
using Scoped = std::scoped_allocator_adaptor<Allocator<T>>;

}  // namespace detail
}  // namespace yonder
