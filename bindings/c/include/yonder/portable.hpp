// Which types may lie in a segment, and the words for their layouts.
#pragma once

#include <array>
#include <memory>
#include <yonder/heap.hpp>

namespace yonder {

// Specialize it to vouch that a type of yours points at no code, and at nothing outside its
// segment:
//     template <> struct yonder::Portable<Point> : yonder::Fields<&Point::x, &Point::y> {};
template <class T>
struct Portable {};

// The fields that are listed are checked in turn, and become part of the layout.
template <auto... Members>
struct Fields {
    using fields = Fields;
};

namespace detail {

template <class T>
std::string describe();

// The compiler's own spelling, which unlike `typeid` needs no RTTI.
template <class Named>
std::string name_of() {
    const std::string_view whole = __PRETTY_FUNCTION__, before = "Named = ";
    const std::string_view rest = whole.substr(whole.find(before) + before.size());
    return std::string(rest.substr(0, rest.find_first_of(";]")));
}

template <class T>
std::string describe_number() {
    if constexpr (std::is_same_v<T, char>) {
        return "char";
    } else if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T>) {
        return name_of<T>();
    } else {
        return (std::is_signed_v<T> ? "i" : "u") + std::to_string(8 * sizeof(T));
    }
}

template <class Field, class Struct>
std::string describe_field(Field Struct::*member) {
    // In the Itanium ABI, which every compiler for Linux follows, such a pointer is an offset.
    std::ptrdiff_t offset;
    static_assert(sizeof member == sizeof offset, "yonder::Fields takes only data members");
    std::memcpy(&offset, &member, sizeof offset);
    return " " + std::to_string(offset) + ": " + describe<Field>() + ";";
}

template <class T, auto... Members>
std::string describe_struct(Fields<Members...>) {
    static_assert(!std::is_polymorphic_v<T>,
                  "a class with virtual functions points at code, and cannot lie in a segment");
    // A copy would otherwise keep the allocator of its original, which may be another segment's.
    static_assert(std::is_trivially_destructible_v<T> || std::uses_allocator_v<T, Allocator<T>>,
                  "a struct that owns memory cannot lie in a segment unless it has an "
                  "allocator_type of yonder::Allocator, and constructors that take one");
    const std::string size = std::to_string(sizeof(T)) + "/" + std::to_string(alignof(T));
    return ((name_of<T>() + "(" + size + ") {") + ... + describe_field(Members)) + " }";
}

// The types that the library knows specialize this.
template <class T, class = void>
struct Description {
    static std::string text() {
        if constexpr (std::is_arithmetic_v<T>) {
            return describe_number<T>();
        } else if constexpr (std::is_enum_v<T>) {
            return name_of<T>() + "(" + describe<std::underlying_type_t<T>>() + ")";
        } else {
            static_assert(std::is_class_v<T> || std::is_union_v<T>,
                          "a pointer may lead outside, and cannot lie in a segment");
            static_assert(!std::is_class_v<T> && !std::is_union_v<T>,
                          "this type cannot lie in a segment: use yonder::String, Vector, Map or "
                          "UnorderedMap, or specialize yonder::Portable for a struct of yours");
            return {};
        }
    }
};

template <class T>
struct Description<T, std::void_t<typename Portable<T>::fields>> {
    static std::string text() { return describe_struct<T>(typename Portable<T>::fields()); }
};

// For the parts of a type that would not hand them its allocator.
template <class T>
std::string describe_plain() {
    static_assert(std::is_trivially_destructible_v<T>,
                  "an array or pair of what owns memory cannot lie in a segment: use a "
                  "yonder::Vector, or a struct that takes an allocator");
    return describe<T>();
}

template <class T, std::size_t Count>
struct Description<std::array<T, Count>> {
    static std::string text() { return describe_plain<T>() + "[" + std::to_string(Count) + "]"; }
};

template <class T, std::size_t Count>
struct Description<T[Count]> : Description<std::array<T, Count>> {};

template <class First, class Second>
struct Description<std::pair<First, Second>> {
    static std::string text() {
        return "pair<" + describe_plain<First>() + ", " + describe_plain<Second>() + ">";
    }
};

// It doesn't compile for a type that must not lie in a segment.
template <class T>
std::string describe() {
    return Description<std::remove_cv_t<T>>::text();
}

// All that decides, besides a type, where its bytes lie and what they mean.
inline std::string describe_platform() {
#if defined(_LIBCPP_VERSION)
    std::string platform = "libc++ abi-" + std::to_string(_LIBCPP_ABI_VERSION);
#elif defined(__GLIBCXX__)
    std::string platform = "libstdc++ abi-" + std::to_string(_GLIBCXX_USE_CXX11_ABI);
#else
#error "Yonder's containers need libstdc++ or libc++"
#endif
#if defined(_GLIBCXX_DEBUG) || (defined(_LIBCPP_DEBUG_LEVEL) && _LIBCPP_DEBUG_LEVEL > 1) || \
    defined(_LIBCPP_ENABLE_DEBUG_MODE)
    platform += " debug";
#endif
#if defined(_LIBCPP_ABI_ALTERNATE_STRING_LAYOUT)
    platform += " alternate-string";
#endif
#if defined(__x86_64__)
    platform += " x86-64";
#elif defined(__aarch64__)
    platform += " arm64";
#endif
    return platform;
}

}  // namespace detail
}  // namespace yonder
