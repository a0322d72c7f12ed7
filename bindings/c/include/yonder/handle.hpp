// What all the classes share.
#pragma once

#include <chrono>
#include <exception>
#include <string>
#include <vector>
#include <yonder/bytes.hpp>

namespace yonder {

// A limit on a wait. Any duration converts to one.
class Timeout {
public:
    // The limit that the handle has.
    constexpr Timeout() = default;

    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> limit) {
        const double micros = std::chrono::duration<double, std::micro>(limit).count();
        micros_ = micros >= 1e18 ? YONDER_FOREVER : micros > 0 ? static_cast<int64_t>(micros) : 0;
    }

    constexpr int64_t micros() const noexcept { return micros_; }

private:
    int64_t micros_ = YONDER_DEFAULT_TIMEOUT;
};

inline constexpr Timeout forever = std::chrono::hours::max();

// Owns one C handle. It can be moved but not copied, and any thread may use its const members. One
// that is empty, closed or moved from throws BadHandle when it is used.
template <class Raw, yonder_status_t (*Close)(Raw)>
class Handle {
public:
    Handle() = default;
    explicit Handle(Raw raw) noexcept : raw_(raw) {}
    Handle(Handle &&other) noexcept : raw_(other.detach()) {}
    Handle &operator=(Handle &&other) noexcept {
        const Handle former(std::exchange(raw_, other.detach()));
        return *this;
    }
    ~Handle() {
        if (raw_.id != 0) {
            Close(raw_);
        }
    }

    explicit operator bool() const noexcept { return raw_.id != 0; }
    // For calls of the C API. `detach` leaves closing to the caller.
    Raw raw() const noexcept { return raw_; }
    Raw detach() noexcept { return std::exchange(raw_, Raw{}); }
    // Unlike the destructor, this reports a failure.
    void close() {
        if (*this) {
            check(Close(detach()));
        }
    }

protected:
    Raw raw_{};
};

namespace detail {

// The result of a C function whose last argument is the place for that.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
    Result result;
    check(function(arguments..., &result));
    return result;
}

template <class Function, class Raw>
std::string get_name(Function function, Raw raw) {
    char name[YONDER_NAME_SIZE];
    check(function(raw, name, sizeof name));
    return name;
}

inline const char *c_str(const std::string &text) {
    if (text.find('\0') != std::string::npos) {
        fail(YONDER_INVALID_INPUT, "a name or path cannot hold a NUL");
    }
    return text.c_str();
}

inline const char *c_str_or_null(const std::string &text) {
    return text.empty() ? nullptr : c_str(text);
}

inline std::vector<const char *> c_strs(const std::vector<std::string> &texts) {
    std::vector<const char *> pointers;
    pointers.reserve(texts.size());
    for (const std::string &text : texts) {
        pointers.push_back(c_str(text));
    }
    return pointers;
}

// An option struct that asks for the defaults.
template <class Raw>
Raw blank() {
    Raw raw{};
    raw.struct_size = sizeof raw;
    return raw;
}

// What a C function shows its visitor, each made an Entry. No exception passes through the C code.
template <class Entry, class Function, class... Arguments>
std::vector<Entry> collect(Function function, Arguments... arguments) {
    struct Found {
        std::vector<Entry> entries;
        std::exception_ptr failure;
    } found;
    const auto visit = [](void *context, const auto *shown) {
        Found &into = *static_cast<Found *>(context);
        try {
            into.entries.push_back(Entry(*shown));
        } catch (...) {
            into.failure = std::current_exception();
        }
    };
    check(function(arguments..., visit, &found));
    if (found.failure) {
        std::rethrow_exception(found.failure);
    }
    return std::move(found.entries);
}

}  // namespace detail

// A parameter that takes a name. A region or service can be `unnamed`.
class Name {
public:
    Name(const char *name) : name_(name) {}
    Name(const std::string &name) : name_(detail::c_str(name)) {}

    const char *raw() const noexcept { return name_; }

private:
    const char *name_;
};

inline constexpr const char *unnamed = nullptr;

}  // namespace yonder

inline bool operator==(const yonder_client_id_t &one, const yonder_client_id_t &other) {
    return std::memcmp(one.bytes, other.bytes, sizeof one.bytes) == 0;
}

inline bool operator!=(const yonder_client_id_t &one, const yonder_client_id_t &other) {
    return !(one == other);
}
