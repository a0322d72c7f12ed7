// The standard string and vector, in forms that lie wholly in a segment.
#pragma once

#include <yonder/confined.hpp>

namespace yonder {
namespace detail {

// A template, so that only the programs that use it need an ABI in which it works.
template <class Char>
class Text
    : public Confined<std::basic_string<Char, std::char_traits<Char>, Allocator<Char>>, Char> {
#if defined(__GLIBCXX__)
    static_assert(_GLIBCXX_USE_CXX11_ABI || sizeof(Char) == 0,
                  "the strings of libstdc++'s old ABI point into the program, and cannot lie in a "
                  "segment: compile with _GLIBCXX_USE_CXX11_ABI=1");
#endif

public:
    using Text::Confined::Confined;
    using Text::Confined::operator=;
};

// The standard's operators want one type of allocator on both sides.
template <class Char>
bool operator==(const Text<Char> &one, const std::basic_string<Char> &other) noexcept {
    return one.compare(other) == 0;
}

template <class Char>
bool operator==(const std::basic_string<Char> &one, const Text<Char> &other) noexcept {
    return other.compare(one) == 0;
}

template <class Char>
bool operator!=(const Text<Char> &one, const std::basic_string<Char> &other) noexcept {
    return one.compare(other) != 0;
}

template <class Char>
bool operator!=(const std::basic_string<Char> &one, const Text<Char> &other) noexcept {
    return other.compare(one) != 0;
}

}  // namespace detail

using String = detail::Text<char>;

namespace detail {

// Admits a literal, a view or an ordinary string where a String is wanted.
template <class Wanted, class Given>
using IfText =
    std::enable_if_t<std::conjunction_v<std::is_same<Wanted, String>,
                                        std::negation<std::is_same<std::decay_t<Given>, String>>,
                                        std::is_convertible<const Given &, std::string_view>>>;

}  // namespace detail

template <class T>
class Vector : public detail::Confined<std::vector<T, detail::Scoped<T>>, T> {
public:
    using Vector::Confined::Confined;
    using Vector::Confined::operator=;
    using Vector::Confined::push_back;

    template <class Given, class = detail::IfText<T, Given>>
    void push_back(const Given &text) {
        this->emplace_back(std::string_view(text));
    }
};

namespace detail {

template <class Char>
struct Description<Text<Char>> {
    static std::string text() { return "string(" + std::to_string(sizeof(Text<Char>)) + ")"; }
};

template <class T>
struct Description<Vector<T>> {
    static std::string text() { return "vector<" + describe<T>() + ">"; }
};

}  // namespace detail
}  // namespace yonder
