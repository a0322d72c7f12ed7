// The standard map and unordered_map, in forms that lie wholly in a segment. Where the keys are
// Strings, any text serves as one, and a search allocates nothing.
#pragma once

#include <map>
#include <unordered_map>
#include <yonder/sequences.hpp>

namespace yonder::detail {

// C++17's unordered_map searches only for its own type of key. This is one that borrows its text,
// and is known by its lack of a heap.
template <class Key>
struct Probe : Key {
    std::string_view text;

    explicit Probe(std::string_view text) : Key(Allocator<char>(Heap(nullptr))), text(text) {}
};

template <class Char>
std::string_view text_of(const Text<Char> &key) noexcept {
    if (key.get_allocator().heap().raw() != nullptr) {
        return key;
    }
    // Hides its origin, or GCC warns about the keys that are no probes, and never come here.
    const Text<Char> *volatile probe = &key;
    return static_cast<const Probe<Text<Char>> *>(probe)->text;
}

struct TextEqual {
    template <class Char>
    bool operator()(const Text<Char> &one, const Text<Char> &other) const noexcept {
        return text_of(one) == text_of(other);
    }
};

struct TextLess {
    using is_transparent = void;

    bool operator()(std::string_view one, std::string_view other) const noexcept {
        return one < other;
    }
};

template <class Key, class ForText, class ForOthers>
using ByKey = std::conditional_t<std::is_same_v<Key, String>, ForText, ForOthers>;

template <class Key, class Value>
using Tree = Confined<
    std::map<Key, Value, ByKey<Key, TextLess, std::less<Key>>, Scoped<std::pair<const Key, Value>>>,
    Key, Value>;

template <class Key, class Value>
using Table = Confined<
    std::unordered_map<Key, Value, std::hash<Key>, ByKey<Key, TextEqual, std::equal_to<Key>>,
                       Scoped<std::pair<const Key, Value>>>,
    Key, Value>;

// Gives a table the searches for text that a tree has by itself.
template <class Key, class Value>
class Probed : public Table<Key, Value> {
    using Base = Table<Key, Value>;

public:
    using Base::Base;
    using Base::operator=;
    using Base::count;
    using Base::find;

    template <class Given, class = IfText<Key, Given>>
    typename Base::iterator find(const Given &text) {
        return Base::find(Probe<Key>(text));
    }
    template <class Given, class = IfText<Key, Given>>
    typename Base::const_iterator find(const Given &text) const {
        return Base::find(Probe<Key>(text));
    }
    template <class Given, class = IfText<Key, Given>>
    std::size_t count(const Given &text) const {
        return Base::count(Probe<Key>(text));
    }
};

// The calls that both maps build on their search for text.
template <class Base>
class Keyed : public Base {
    using Key = typename Base::key_type;
    using Value = typename Base::mapped_type;
    using Place = std::pair<typename Base::iterator, bool>;

public:
    using Base::Base;
    using Base::operator=;
    using Base::operator[];
    using Base::at;
    using Base::erase;
    using Base::insert_or_assign;
    using Base::try_emplace;

    template <class Given, class = IfText<Key, Given>, class... Arguments>
    Place try_emplace(Given &&text, Arguments &&...arguments) {
        const std::string_view key = text;
        if (const auto found = this->find(key); found != this->end()) {
            return {found, false};
        }
        return this->emplace(std::piecewise_construct, std::forward_as_tuple(key),
                             std::forward_as_tuple(std::forward<Arguments>(arguments)...));
    }
    template <class Given, class Source, class = IfText<Key, Given>>
    Place insert_or_assign(const Given &text, Source &&source) {
        const std::string_view key = text;
        if (const auto found = this->find(key); found != this->end()) {
            found->second = std::forward<Source>(source);
            return {found, false};
        }
        return try_emplace(key, std::forward<Source>(source));
    }
    template <class Given, class = IfText<Key, Given>>
    Value &operator[](const Given &text) {
        return try_emplace(text).first->second;
    }
    template <class Given, class = IfText<Key, Given>>
    Value &at(const Given &text) {
        return value_at(*this, text);
    }
    template <class Given, class = IfText<Key, Given>>
    const Value &at(const Given &text) const {
        return value_at(*this, text);
    }
    template <class Given, class = IfText<Key, Given>>
    std::size_t erase(const Given &text) {
        const auto found = this->find(std::string_view(text));
        return found == this->end() ? 0 : (Base::erase(found), 1);
    }

    // These would hand a node of one segment to a map of another.
    void extract() = delete;
    void merge() = delete;

private:
    template <class Self>
    static auto &value_at(Self &self, std::string_view key) {
        const auto found = self.find(key);
        if (found == self.end()) {
            throw std::out_of_range("the map has no key \"" + std::string(key) + "\"");
        }
        return found->second;
    }
};

}  // namespace yonder::detail

// That of the same text in a std::string, which is alike in every process. It isn't noexcept, so
// that libstdc++ stores it beside each key, as it does for those.
template <class Char>
struct std::hash<yonder::detail::Text<Char>> {
    std::size_t operator()(const yonder::detail::Text<Char> &key) const {
        return std::hash<std::string_view>()(yonder::detail::text_of(key));
    }
};

namespace yonder {

template <class Key, class Value>
class Map : public detail::Keyed<detail::Tree<Key, Value>> {
public:
    using Map::Keyed::Keyed;
    using Map::Keyed::operator=;
};

// A std::hash of your own must give the same in every process.
template <class Key, class Value>
class UnorderedMap : public detail::Keyed<detail::Probed<Key, Value>> {
public:
    using UnorderedMap::Keyed::Keyed;
    using UnorderedMap::Keyed::operator=;
};

namespace detail {

template <class Key, class Value>
struct Description<Map<Key, Value>> {
    static std::string text() { return "map<" + describe<Key>() + ", " + describe<Value>() + ">"; }
};

template <class Key, class Value>
struct Description<UnorderedMap<Key, Value>> {
    static std::string text() {
        return "unordered_map<" + describe<Key>() + ", " + describe<Value>() + ">";
    }
};

}  // namespace detail
}  // namespace yonder
