// The shared log.
#include "harness.h"

static yonder_log_t new_log(yonder_client_t client, uint32_t flags) {
    const yonder_log_options_t options = {sizeof options, "n2", YONDER_ATOMICS_CPU, flags};
    yonder_log_t log;
    OK(yonder_log_create(client, "log", 4096, &options, &log));
    return log;
}

static yonder_log_entry_t expect_entry(yonder_log_reader_t reader, const char *text) {
    yonder_log_entry_t entry;
    OK(yonder_log_reader_next(reader, YONDER_DEFAULT_TIMEOUT, &entry));
    CHECK(entry.len == strlen(text) && memcmp(entry.data, text, entry.len) == 0);
    return entry;
}

static void transactions_are_read_in_order(yonder_client_t client) {
    const yonder_log_t log = new_log(client, YONDER_DURABLE);
    const yonder_bytes_t entries[] = {{"a", 1}, {"bc", 2}, {NULL, 0}};
    const size_t sizes[] = {2, 1};
    uint64_t first, positions[3], position, tail;
    size_t committed;
    OK(yonder_log_append(log, "first", 5, &first));
    OK(yonder_log_commit_many(log, entries, sizes, 2, positions, &committed));
    OK(yonder_log_commit_many(log, entries, NULL, 1, &positions[2], NULL));
    CHECK(committed == 2);

    yonder_log_t other;
    yonder_log_reader_t reader;
    yonder_log_entry_t entry;
    OK(yonder_log_open(client, "log", &other));
    OK(yonder_log_read(other, YONDER_OLDEST, &reader));
    OK(yonder_log_close(other));
    CHECK(expect_entry(reader, "first").position == first);
    CHECK(!expect_entry(reader, "a").ends_transaction);
    CHECK(expect_entry(reader, "bc").transaction == positions[0]);
    CHECK(expect_entry(reader, "").position == positions[1]);
    CHECK(expect_entry(reader, "a").position == positions[2]);
    CHECK(yonder_log_reader_next(reader, YONDER_DEFAULT_TIMEOUT, &entry) == YONDER_NOT_READY);
    CHECK(yonder_log_reader_next(reader, 1000, &entry) == YONDER_NOT_READY);
    OK(yonder_log_reader_position(reader, &position));
    OK(yonder_log_tail(log, &tail));
    CHECK(position == tail);

    OK(yonder_log_free(client, "log"));
    FAILS(yonder_log_append(log, "late", 4, NULL), YONDER_STALE, "removed");
    OK(yonder_log_reader_close(reader));
    OK(yonder_log_close(log));
}

static void a_full_log_takes_more_after_a_trim(yonder_client_t client) {
    const yonder_log_t log = new_log(client, 0);
    static const char large[1025] = {0};
    const yonder_bytes_t entries[] = {{large, 1024}, {large, 1024}, {large, 1024}, {large, 1024}};
    yonder_log_t hasty;
    yonder_log_reader_t reader;
    uint64_t positions[4], head;
    size_t committed, limit;
    OK(yonder_log_max_entry_len(log, &limit));
    CHECK(limit == 1024);
    FAILS(yonder_log_append(log, large, 1025, NULL), YONDER_TOO_LARGE, "1024");
    OK(yonder_log_with_timeout(log, 1000, &hasty));
    FAILS(yonder_log_commit_many(hasty, entries, NULL, 4, positions, &committed), YONDER_TIMED_OUT,
          "full");
    CHECK(committed == 3);
    OK(yonder_log_trim(log, positions[2], NULL));
    OK(yonder_log_head(log, &head));
    CHECK(head == positions[2]);
    OK(yonder_log_commit(log, entries, 1, NULL));
    FAILS(yonder_log_read(log, positions[0], &reader), YONDER_OUT_OF_RANGE, "trimmed");
    OK(yonder_log_close(hasty));
    OK(yonder_log_close(log));
    OK(yonder_log_free(client, "log"));
}

static void a_log_refuses_bad_input(yonder_client_t client) {
    const yonder_log_options_t options = {sizeof options, NULL, 0, YONDER_TIED_TO_CLIENT};
    const size_t sizes[] = {SIZE_MAX, 2};
    const yonder_bytes_t entry = {"a", 1};
    yonder_log_t log;
    FAILS(yonder_log_create(client, "log", 4096, &options, &log), YONDER_INVALID_INPUT, "flags");
    FAILS(yonder_log_create(client, NULL, 4096, NULL, &log), YONDER_INVALID_INPUT, "`name`");
    FAILS(yonder_log_open(client, "log", &log), YONDER_NOT_FOUND, "log");
    log = new_log(client, YONDER_OVERWRITE);
    FAILS(yonder_log_append(log, NULL, 1, NULL), YONDER_INVALID_INPUT, "`data`");
    FAILS(yonder_log_commit(log, NULL, 0, NULL), YONDER_INVALID_INPUT, "needs an entry");
    FAILS(yonder_log_commit_many(log, &entry, sizes, 2, NULL, NULL), YONDER_OUT_OF_RANGE,
          "entries");
    FAILS(yonder_log_trim(log, 1, NULL), YONDER_INVALID_INPUT, "past the tail");
    OK(yonder_log_close(log));
    FAILS(yonder_log_append(log, "a", 1, NULL), YONDER_BAD_HANDLE, "closed");
    OK(yonder_log_free(client, "log"));
}

const test_case log_cases[] = {
    CASE(transactions_are_read_in_order),
    CASE(a_full_log_takes_more_after_a_trim),
    CASE(a_log_refuses_bad_input),
    {0},
};
