// Records in the directory.
#include "harness.h"

typedef struct {
    int count;
    char name[32], value[32];
    uint64_t version;
} seen;

static void see(void *context, const yonder_record_t *record) {
    seen *last = context;
    snprintf(last->name, sizeof last->name, "%s", record->name);
    snprintf(last->value, sizeof last->value, "%.*s", (int)record->len, (const char *)record->data);
    last->version = record->version;
    last->count++;
}

static void a_record_is_compared_and_set(yonder_client_t client) {
    yonder_record_options_t terms = {.struct_size = sizeof terms, .flags = YONDER_IF_ABSENT};
    seen last = {0};
    uint64_t version;
    bool existed;
    FAILS(yonder_record_get(client, "map/a", see, &last), YONDER_NOT_FOUND, "map/a");
    OK(yonder_record_put(client, "map/a", "one", 3, &terms, &terms.version));
    FAILS(yonder_record_put(client, "map/a", "two", 3, &terms, NULL), YONDER_INVALID_INPUT,
          "YONDER_IF_VERSION");
    terms.flags = YONDER_IF_VERSION;
    OK(yonder_record_put(client, "map/a", "two", 3, &terms, &version));
    FAILS(yonder_record_put(client, "map/a", "three", 5, &terms, NULL), YONDER_CONFLICT, "map/a");
    FAILS(yonder_record_delete(client, "map/a", &terms, NULL), YONDER_CONFLICT, "map/a");
    OK(yonder_record_get(client, "map/a", see, &last));
    OK(yonder_list_records(client, "map/", see, &last));
    CHECK(last.count == 2 && strcmp(last.value, "two") == 0 && last.version == version);
    OK(yonder_record_delete(client, "map/a", NULL, &existed));
    CHECK(existed);
}

static void a_watch_sees_a_leased_record_come_and_go(yonder_client_t client) {
    yonder_record_options_t terms = {.struct_size = sizeof terms, .flags = YONDER_LEASED};
    yonder_record_watch_t watch;
    seen last = {0};
    int64_t remaining;
    OK(yonder_record_watch(client, "owner", &watch));
    FAILS(yonder_record_watch_wait(watch, 0, see, &last), YONDER_NOT_READY, "not ready");
    FAILS(yonder_record_put(client, "owner", "me", 2, &terms, NULL), YONDER_BAD_HANDLE,
          "lease is null");
    FAILS(yonder_lease_new(client, 1000, &terms.lease), YONDER_INVALID_INPUT, "a second");
    OK(yonder_lease_new(client, PATIENCE_US, &terms.lease));
    OK(yonder_record_put(client, "owner", "me", 2, &terms, NULL));
    OK(yonder_record_watch_wait(watch, PATIENCE_US, see, &last));
    OK(yonder_lease_remaining(terms.lease, &remaining));
    CHECK(strcmp(last.value, "me") == 0 && last.version != 0 && remaining > 0);

    OK(yonder_lease_revoke(terms.lease));
    OK(yonder_record_watch_wait(watch, YONDER_FOREVER, see, &last));
    OK(yonder_lease_remaining(terms.lease, &remaining));
    CHECK(strcmp(last.name, "owner") == 0 && last.version == 0 && remaining == -1);
    OK(yonder_lease_close(terms.lease));
    OK(yonder_record_watch_close(watch));
}

const test_case record_cases[] = {
    CASE(a_record_is_compared_and_set),
    CASE(a_watch_sees_a_leased_record_come_and_go),
    {0},
};
