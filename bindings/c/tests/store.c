// The key-value store. Its server is running.
#include "harness.h"

static yonder_store_t open_store(yonder_client_t client) {
    const yonder_store_options_t options = {sizeof options, PATIENCE_US, 64};
    yonder_store_t store;
    OK(yonder_store_open(client, NULL, &options, &store));
    return store;
}

// Closes the reply.
static bool says(yonder_reply_t reply, const char *text) {
    const bool is_same = reply.len == strlen(text) && memcmp(reply.data, text, reply.len) == 0;
    OK(yonder_reply_close(reply));
    return is_same;
}

static void a_key_is_created_replaced_and_deleted(yonder_client_t client) {
    const yonder_store_t store = open_store(client);
    yonder_reply_t value;
    yonder_bytes_t item;
    size_t count;
    bool existed;
    OK(yonder_store_create(store, "a\0b", 3, "one", 3));
    FAILS(yonder_store_create(store, "a\0b", 3, "two", 3), YONDER_ALREADY_EXISTS, "has a value");
    FAILS(yonder_store_get(store, "a", 1, &value), YONDER_NOT_FOUND, "no value");
    OK(yonder_store_get(store, "a\0b", 3, &value));
    OK(yonder_reply_items(value, &item, 1, &count));
    CHECK(count == 1 && item.data == value.data && item.len == 3 && says(value, "one"));

    OK(yonder_store_put(store, "a\0b", 3, NULL, 0));
    OK(yonder_store_get(store, "a\0b", 3, &value));
    OK(yonder_store_delete(store, "a\0b", 3, &existed));
    CHECK(existed);
    OK(yonder_store_delete(store, "a\0b", 3, &existed));
    OK(yonder_store_close(store));
    CHECK(!existed && says(value, ""));
}

static void a_store_takes_many_keys_at_once(yonder_client_t client) {
    const yonder_store_t store = open_store(client);
    const yonder_bytes_t keys[] = {{"x", 1}, {"y", 1}, {"x", 1}, {"z", 1}};
    const yonder_bytes_t values[] = {{"early", 5}, {"", 0}, {"late", 4}};
    yonder_reply_t found[4];
    size_t existed;
    OK(yonder_store_put_many(store, keys, values, 3));
    OK(yonder_store_get_many(store, keys, 4, found));
    CHECK(says(found[0], "late") && says(found[1], "") && says(found[2], "late") && !found[3].id);
    OK(yonder_store_delete_many(store, keys, 4, &existed));
    CHECK(existed == 2);
    OK(yonder_store_get_many(store, NULL, 0, NULL));
    OK(yonder_store_close(store));
}

static void a_stores_operations_keep_their_order(yonder_client_t client) {
    const yonder_store_t store = open_store(client);
    yonder_pending_t created, refused, put, got, deleted, missed;
    yonder_notifier_t notifier;
    yonder_result_t result;
    yonder_status_t status;
    char text[] = "two";
    OK(yonder_store_create_async(store, "k", 1, "one", 3, &created));
    OK(yonder_store_create_async(store, "k", 1, "one", 3, &refused));
    OK(yonder_store_put_async(store, "k", 1, text, 3, &put));
    text[0] = '?';
    OK(yonder_pending_close(put));
    OK(yonder_store_get_async(store, "k", 1, &got));
    OK(yonder_store_delete_async(store, "k", 1, &deleted));
    OK(yonder_store_get_async(store, "k", 1, &missed));

    OK(yonder_notifier_new(&notifier));
    while ((status = yonder_test(got, &notifier, &result)) == YONDER_NOT_READY) {
        await_readable(notifier.fd);
        OK(yonder_notifier_clear(notifier));
    }
    OK(status);
    CHECK(says(result.reply, "two"));
    OK(yonder_notifier_close(notifier));
    OK(yonder_wait(created, NULL));
    FAILS(yonder_wait(refused, NULL), YONDER_ALREADY_EXISTS, "has a value");

    // Closing waits for the rest.
    OK(yonder_store_close(store));
    OK(yonder_test(deleted, NULL, &result));
    CHECK(result.former == 1);
    FAILS(yonder_test(missed, NULL, &result), YONDER_NOT_FOUND, "no value");
}

static void a_store_refuses_bad_input(yonder_client_t client) {
    yonder_store_options_t options = {sizeof options, -3, 0};
    yonder_store_t store;
    FAILS(yonder_store_open(client, "absent", NULL, &store), YONDER_NOT_FOUND, "absent");
    FAILS(yonder_store_open(client, NULL, &options, &store), YONDER_INVALID_INPUT, "timeout");
    options = (yonder_store_options_t){sizeof options, YONDER_FOREVER, SIZE_MAX};
    FAILS(yonder_store_open(client, NULL, &options, &store), YONDER_INVALID_INPUT, "cursors");

    store = open_store(client);
    static const char long_key[YONDER_MAX_KEY_LEN + 1];
    const yonder_bytes_t keys[] = {{"fine", 4}, {long_key, sizeof long_key}};
    yonder_reply_t found[2] = {{1, NULL, 0}, {1, NULL, 0}};
    yonder_pending_t pending;
    FAILS(yonder_store_put(store, "", 0, "v", 1), YONDER_INVALID_INPUT, "empty");
    FAILS(yonder_store_put(store, "k", 1, NULL, 1), YONDER_INVALID_INPUT, "`value`");
    FAILS(yonder_store_get(store, "k", 1, NULL), YONDER_INVALID_INPUT, "`value`");
    FAILS(yonder_store_delete(store, long_key, sizeof long_key, NULL), YONDER_TOO_LARGE, "1024");
    FAILS(yonder_store_put_async(store, "k", 1, "v", SIZE_MAX / 4, &pending), YONDER_TOO_LARGE,
          "67108864");
    FAILS(yonder_store_put_many(store, keys, NULL, 1), YONDER_INVALID_INPUT, "`values`");
    FAILS(yonder_store_put_many(store, keys, keys, 2), YONDER_TOO_LARGE, "1024");
    FAILS(yonder_store_get(store, "fine", 4, &(yonder_reply_t){0}), YONDER_NOT_FOUND, "no value");
    FAILS(yonder_store_get_many(store, keys, 1, NULL), YONDER_INVALID_INPUT, "`values`");
    FAILS(yonder_store_get_many(store, keys, 2, found), YONDER_TOO_LARGE, "1024");
    CHECK(!found[0].id && !found[1].id);

    OK(yonder_store_close(store));
    FAILS(yonder_store_put(store, "k", 1, "v", 1), YONDER_BAD_HANDLE, "closed");
    FAILS(yonder_store_get_async(store, "k", 1, &pending), YONDER_BAD_HANDLE, "closed");
    FAILS(yonder_store_close((yonder_store_t){client.id}), YONDER_BAD_HANDLE, "a store");
}

const test_case store_cases[] = {
    CASE(a_key_is_created_replaced_and_deleted),
    CASE(a_store_takes_many_keys_at_once),
    CASE(a_stores_operations_keep_their_order),
    CASE(a_store_refuses_bad_input),
    {0},
};
