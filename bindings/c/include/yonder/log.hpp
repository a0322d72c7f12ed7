// A shared, atomic log.
#pragma once

#include <yonder/store.hpp>

namespace yonder {

struct LogOptions {
    // The node that holds it. By default that is the daemon with the most free memory.
    std::string node;
    bool durable = false;
    // When space runs out, the oldest entries are trimmed. Otherwise writers wait.
    bool overwrite = false;
    yonder_atomics_t atomics = YONDER_ATOMICS_CPU;
};

struct Entry {
    std::string bytes;
    std::uint64_t position;
    // The position of the first entry of its transaction.
    std::uint64_t transaction;
    bool ends_transaction;
};

// One thread at a time may use it. It throws OutOfRange once the cleaner has passed it.
class LogReader : public Handle<yonder_log_reader_t, yonder_log_reader_close> {
public:
    using Handle::Handle;

    // Empty once it has given every commit that had returned before the call.
    std::optional<Entry> next() const { return take(YONDER_DEFAULT_TIMEOUT); }
    // Empty if none comes in time.
    std::optional<Entry> wait(Timeout timeout) const { return take(timeout.micros()); }
    std::uint64_t position() const {
        return detail::get<std::uint64_t>(yonder_log_reader_position, raw_);
    }

private:
    std::optional<Entry> take(std::int64_t timeout_us) const {
        yonder_log_entry_t entry;
        const yonder_status_t status = yonder_log_reader_next(raw_, timeout_us, &entry);
        if (status == YONDER_NOT_READY) {
            return std::nullopt;
        }
        check(status);
        return Entry{std::string(static_cast<const char *>(entry.data), entry.len), entry.position,
                     entry.transaction, entry.ends_transaction};
    }
};

class Log : public Handle<yonder_log_t, yonder_log_close> {
public:
    using Handle::Handle;

    // Limits the wait for room, or for a slow writer.
    Log with_timeout(Timeout timeout) const {
        return Log(detail::get<yonder_log_t>(yonder_log_with_timeout, raw_, timeout.micros()));
    }
    std::size_t max_entry_len() const {
        return detail::get<std::size_t>(yonder_log_max_entry_len, raw_);
    }
    std::uint64_t head() const { return detail::get<std::uint64_t>(yonder_log_head, raw_); }
    std::uint64_t tail() const { return detail::get<std::uint64_t>(yonder_log_tail, raw_); }

    // These return the position of the first entry.
    std::uint64_t append(Bytes entry) const {
        return detail::get<std::uint64_t>(yonder_log_append, raw_, entry.data(), entry.size());
    }
    template <class Entries = std::initializer_list<Bytes>>
    std::uint64_t commit(const Entries &entries) const {
        const auto views = detail::views_of(entries);
        return detail::get<std::uint64_t>(yonder_log_commit, raw_, views.data(), views.size());
    }
    // Commits transactions in shared round trips, and adds the position of each to `positions`.
    // After an exception, those that have a position are committed.
    template <class Transactions = std::initializer_list<std::initializer_list<Bytes>>>
    void commit_many(const Transactions &transactions,
                     std::vector<std::uint64_t> &positions) const {
        std::vector<yonder_bytes_t> entries;
        std::vector<std::size_t> sizes;
        for (const auto &transaction : transactions) {
            const auto views = detail::views_of(transaction);
            entries.insert(entries.end(), views.begin(), views.end());
            sizes.push_back(views.size());
        }
        const std::size_t before = positions.size();
        std::size_t committed = 0;
        positions.resize(before + sizes.size());
        const yonder_status_t status =
            yonder_log_commit_many(raw_, entries.data(), sizes.data(), sizes.size(),
                                   positions.data() + before, &committed);
        positions.resize(before + committed);
        check(status);
    }

    LogReader read(std::uint64_t position = YONDER_OLDEST) const {
        return LogReader(detail::get<yonder_log_reader_t>(yonder_log_read, raw_, position));
    }
    // Returns the new head.
    std::uint64_t trim(std::uint64_t position) const {
        return detail::get<std::uint64_t>(yonder_log_trim, raw_, position);
    }
};

}  // namespace yonder
