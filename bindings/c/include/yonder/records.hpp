// Small records in the directory, with their leases and watches.
#pragma once

#include <optional>
#include <yonder/handle.hpp>

namespace yonder {

struct Record {
    std::string name;
    // Any bytes.
    std::string value;
    // In a watch it is 0 for a record that is gone.
    uint64_t version;

    explicit Record(const yonder_record_t &record)
        : name(record.name),
          value(Bytes(record.data, record.len).text()),
          version(record.version) {}
};

// Keeps records in the directory while this process runs and is in touch. Destroying it revokes it.
class Lease : public Handle<yonder_lease_t, yonder_lease_close> {
public:
    using Handle::Handle;

    // How long its records are sure to stay.
    std::chrono::microseconds remaining() const {
        const int64_t left = micros();
        return std::chrono::microseconds(left > 0 ? left : 0);
    }
    bool is_live() const { return micros() > 0; }
    bool has_ended() const { return micros() < 0; }
    void revoke() const { check(yonder_lease_revoke(raw_)); }

private:
    int64_t micros() const { return detail::get<int64_t>(yonder_lease_remaining, raw_); }
};

// The terms of a write. One whose condition doesn't hold throws Conflict.
class RecordOptions {
public:
    RecordOptions &if_absent() {
        raw_.flags |= YONDER_IF_ABSENT;
        return *this;
    }
    RecordOptions &if_version(uint64_t version) {
        raw_.flags |= YONDER_IF_VERSION;
        raw_.version = version;
        return *this;
    }
    RecordOptions &lease(const Lease &lease) {
        raw_.flags |= YONDER_LEASED;
        raw_.lease = lease.raw();
        return *this;
    }

    const yonder_record_options_t *raw() const noexcept { return &raw_; }

private:
    yonder_record_options_t raw_ = detail::blank<yonder_record_options_t>();
};

namespace detail {

// The one record that a C function shows, unless it returns `Absent`.
template <yonder_status_t Absent, class Function, class... Arguments>
std::optional<Record> one_record(Function function, Arguments... arguments) {
    const auto lenient = [&](auto... all) {
        const yonder_status_t status = function(all...);
        return status == Absent ? YONDER_OK : status;
    };
    auto found = collect<Record>(lenient, arguments...);
    return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

}  // namespace detail

class RecordWatch : public Handle<yonder_record_watch_t, yonder_record_watch_close> {
public:
    using Handle::Handle;

    // The next change, unless none comes in time.
    std::optional<Record> wait(Timeout timeout = forever) const {
        return detail::one_record<YONDER_NOT_READY>(yonder_record_watch_wait, raw_,
                                                    timeout.micros());
    }
};

// A tenant's records. It has a handle of its own of the client that made it.
class Records : public Handle<yonder_client_t, yonder_client_close> {
public:
    using Handle::Handle;

    std::optional<Record> get(Name name) const {
        return detail::one_record<YONDER_NOT_FOUND>(yonder_record_get, raw_, name.raw());
    }
    std::vector<Record> list(Name prefix = "") const {
        return detail::collect<Record>(yonder_list_records, raw_, prefix.raw());
    }
    // Returns the new version.
    uint64_t put(Name name, Bytes value, const RecordOptions &options = {}) const {
        return detail::get<uint64_t>(yonder_record_put, raw_, name.raw(), value.data(),
                                     value.size(), options.raw());
    }
    // Returns whether there was one.
    bool erase(Name name, const RecordOptions &options = {}) const {
        return detail::get<bool>(yonder_record_delete, raw_, name.raw(), options.raw());
    }
    RecordWatch watch(Name prefix = "") const {
        return RecordWatch(
            detail::get<yonder_record_watch_t>(yonder_record_watch, raw_, prefix.raw()));
    }
    Lease lease(Timeout duration) const {
        return Lease(detail::get<yonder_lease_t>(yonder_lease_new, raw_, duration.micros()));
    }
};

}  // namespace yonder
