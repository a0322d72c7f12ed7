// The exceptions.
#pragma once

#include <yonder.h>

#include <stdexcept>

namespace yonder {

// What went wrong, and whether the operation may have taken effect all the same.
class Error : public std::runtime_error {
public:
    Error(yonder_status_t code, const char *message, bool may_have_happened = false)
        : std::runtime_error(message), code_(code), may_have_happened_(may_have_happened) {}

    yonder_status_t code() const noexcept { return code_; }
    bool may_have_happened() const noexcept { return may_have_happened_; }

private:
    yonder_status_t code_;
    bool may_have_happened_;
};

template <yonder_status_t Code>
struct ErrorOf : Error {
    using Error::Error;
};

// The codes that programs most often act on have types of their own.
using AlreadyExists = ErrorOf<YONDER_ALREADY_EXISTS>;
using BadHandle = ErrorOf<YONDER_BAD_HANDLE>;
using Conflict = ErrorOf<YONDER_CONFLICT>;
using Fenced = ErrorOf<YONDER_FENCED>;
using Incompatible = ErrorOf<YONDER_INCOMPATIBLE>;
using Interrupted = ErrorOf<YONDER_INTERRUPTED>;
using InvalidInput = ErrorOf<YONDER_INVALID_INPUT>;
using MemberLost = ErrorOf<YONDER_MEMBER_LOST>;
using NotFound = ErrorOf<YONDER_NOT_FOUND>;
using OutOfRange = ErrorOf<YONDER_OUT_OF_RANGE>;
using PermissionDenied = ErrorOf<YONDER_PERMISSION_DENIED>;
using Refused = ErrorOf<YONDER_REFUSED>;
using Stale = ErrorOf<YONDER_STALE>;
using TimedOut = ErrorOf<YONDER_TIMED_OUT>;
using Unreachable = ErrorOf<YONDER_UNREACHABLE>;

namespace detail {

template <yonder_status_t... Codes>
[[noreturn]] void throw_typed(yonder_status_t code, const char *message, bool uncertain) {
    ((code == Codes ? throw ErrorOf<Codes>(code, message, uncertain) : void()), ...);
    throw Error(code, message, uncertain);
}

[[noreturn, gnu::cold]] inline void fail(yonder_status_t code, const char *message,
                                         bool may_have_happened = false) {
    throw_typed<YONDER_ALREADY_EXISTS, YONDER_BAD_HANDLE, YONDER_CONFLICT, YONDER_FENCED,
                YONDER_INCOMPATIBLE, YONDER_INTERRUPTED, YONDER_INVALID_INPUT, YONDER_MEMBER_LOST,
                YONDER_NOT_FOUND, YONDER_OUT_OF_RANGE, YONDER_PERMISSION_DENIED, YONDER_REFUSED,
                YONDER_STALE, YONDER_TIMED_OUT, YONDER_UNREACHABLE>(code, message,
                                                                    may_have_happened);
}

}  // namespace detail

// Throws the error of a C call that has just failed.
inline void check(yonder_status_t status) {
    if (status != YONDER_OK) {
        detail::fail(status, yonder_error_message(), yonder_error_may_have_happened());
    }
}

namespace detail {

// The same for a call that never waits. False if it found nothing yet.
inline bool is_ready(yonder_status_t status) {
    return status != YONDER_NOT_READY && (check(status), true);
}

}  // namespace detail
}  // namespace yonder
