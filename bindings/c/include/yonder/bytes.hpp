// Views of bytes. A view owns nothing, so what it shows must outlive it.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>
#include <yonder/error.hpp>

namespace yonder {
namespace detail {

// Whether a value means the same in another process.
template <class T>
constexpr bool is_plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

template <class Range>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>;

template <class Range, class = void>
constexpr bool knows_buffer = false;
template <class Range>
constexpr bool knows_buffer<Range, std::void_t<decltype(std::declval<Range &>().buffer())>> =
    std::is_same_v<decltype(std::declval<Range &>().buffer()), yonder_buffer_t>;

// Whether a range's bytes end with it. Those of a reference or a view don't: neither has a
// destructor, and their const doesn't reach the bytes.
template <class Range, class = void>
constexpr bool owns_bytes = false;
template <class Range>
constexpr bool owns_bytes<Range, std::void_t<ElementOf<const Range>>> =
    !std::is_trivially_destructible_v<Range> ||
    !std::is_same_v<ElementOf<std::remove_const_t<Range>>, ElementOf<const Range>>;

}  // namespace detail

// Any contiguous range of plain values converts to a view: an array, vector, string, span, Buffer
// or Reply. A view of a Buffer remembers that, so that no link needs to copy it.
template <class Byte>
class View {
protected:
    using Void = std::conditional_t<std::is_const_v<Byte>, const void, void>;

public:
    View() = default;
    View(Void *data, std::size_t size) : data_(static_cast<Byte *>(data)), size_(size) {}

    // An array of const char is taken for a string literal, and loses the NUL at its end.
    template <class Range, class Element = detail::ElementOf<Range>,
              class = std::enable_if_t<detail::is_plain<Element> &&
                                       std::is_convertible_v<Element *, Void *>>>
    View(Range &&range)  // NOLINT(bugprone-forwarding-reference-overload): it copies views too.
        : View(std::data(range), std::size(range) * sizeof(Element)) {
        if constexpr (std::is_array_v<std::remove_reference_t<Range>> &&
                      std::is_same_v<Element, const char>) {
            size_ -= range[size_ - 1] == '\0' ? 1 : 0;
        } else if constexpr (detail::knows_buffer<Range>) {
            buffer_ = range.buffer().id;
        }
    }

    Byte *data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    bool empty() const noexcept { return size_ == 0; }
    Byte *begin() const noexcept { return data_; }
    Byte *end() const noexcept { return data_ + size_; }
    Byte &operator[](std::size_t index) const noexcept { return data_[index]; }
    std::string_view text() const noexcept {
        return {reinterpret_cast<const char *>(data_), size_};
    }

    // The buffer that it lies in, or the null handle.
    yonder_buffer_t buffer() const noexcept { return {buffer_, nullptr, 0}; }

    View slice(std::size_t offset, std::size_t size) const {
        if (offset > size_ || size > size_ - offset) {
            detail::fail(YONDER_OUT_OF_RANGE, "the slice is not inside its view");
        }
        View part = *this;
        part.data_ += offset;
        part.size_ = size;
        return part;
    }

    // A copy of the bytes as one value, which must have their size.
    template <class T>
    T as() const {
        static_assert(detail::is_plain<T>, "only a plain value can be made of bytes");
        if (size_ != sizeof(T)) {
            detail::fail(YONDER_INVALID_INPUT, "the bytes don't have the size of the type");
        }
        T value;
        std::memcpy(&value, data_, sizeof(T));
        return value;
    }

private:
    Byte *data_ = nullptr;
    std::size_t size_ = 0;
    uint64_t buffer_ = 0;
};

using Bytes = View<const std::byte>;
using MutableBytes = View<std::byte>;

// The bytes of one plain value: a view of a variable, or a copy of a temporary.
template <class T>
auto bytes_of(T &&value) {
    using Value = std::remove_reference_t<T>;
    static_assert(detail::is_plain<Value>, "only a plain value can pass as bytes");
    if constexpr (std::is_lvalue_reference_v<T>) {
        return std::conditional_t<std::is_const_v<Value>, Bytes, MutableBytes>(&value, sizeof(T));
    } else {
        return Bytes(&value, sizeof(T)).template as<std::array<std::byte, sizeof(T)>>();
    }
}

namespace detail {

// A parameter whose bytes are used after the call has returned. It takes no temporary that owns
// them.
template <class Byte>
struct Lasting : View<Byte> {
    Lasting(typename View<Byte>::Void *data, std::size_t size) : View<Byte>(data, size) {}

    template <class Range, class = std::enable_if_t<std::is_convertible_v<Range, View<Byte>> &&
                                                    !owns_bytes<Range>>>
    Lasting(Range &&range)  // NOLINT(bugprone-forwarding-reference-overload): as in View.
        : View<Byte>(std::forward<Range>(range)) {}
};

using LastingBytes = Lasting<const std::byte>;
using LastingMutableBytes = Lasting<std::byte>;

}  // namespace detail
}  // namespace yonder
