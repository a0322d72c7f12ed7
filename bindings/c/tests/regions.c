// Regions, buffers, batches and pending operations.
#include "harness.h"

static void count_region(void *count, const yonder_region_info_t *region) {
    *(int *)count += region->name && strcmp(region->name, "plain") == 0 && region->size == 4096 &&
                     region->tied_to_client;
}

static void bytes_and_words_reach_another_client(yonder_client_t client) {
    const yonder_client_t peer = new_peer();
    yonder_region_t region = new_region(client, "plain", 4096), opened;
    uint64_t former, size;
    char text[8] = "";
    OK(yonder_open(peer, "plain", &opened));
    OK(yonder_write(region, 16, "hello", 5));
    OK(yonder_fill(region, 21, 1, '!'));
    OK(yonder_copy_to(region, 16, 6, region, 100));
    OK(yonder_done_with(region, 0, 4096));
    OK(yonder_read(opened, 100, text, 7));
    CHECK(strcmp(text, "hello!") == 0);

    OK(yonder_fetch_add(region, 8, 5, NULL));
    OK(yonder_compare_swap(region, 8, 4, 1, &former));
    CHECK(former == 5);
    OK(yonder_compare_swap(region, 8, 5, 9, &former));
    OK(yonder_region_size(opened, &size));
    CHECK(word_at(opened, 8) == 9 && size == 4096);

    int listed = 0;
    OK(yonder_list_regions(peer, count_region, &listed));
    CHECK(listed == 1);
    OK(yonder_free(peer, "plain"));
    FAILS(yonder_read(region, 0, text, 1), YONDER_STALE, "plain");
    OK(yonder_region_close(region));
    OK(yonder_region_close(opened));
    OK(yonder_client_close(peer));
}

static void a_batch_is_checked_whole_and_runs_in_order(yonder_client_t client) {
    const yonder_region_t one = new_region(client, NULL, 64), two = new_region(client, NULL, 64);
    uint64_t seven = 7, added = 0, swapped = 1, seen = 0;
    yonder_op_t ops[] = {
        {YONDER_OP_WRITE, one, 0, &seven, 8, 0, 0},
        {YONDER_OP_FETCH_ADD, one, 0, &added, 0, 3, 0},
        {YONDER_OP_COMPARE_SWAP, two, 8, &swapped, 0, 42, 0},
        {YONDER_OP_READ, one, 60, &seen, 8, 0, 0},
    };
    FAILS(yonder_batch(ops, 4, YONDER_ORDERED), YONDER_OUT_OF_RANGE, "60");
    ops[3] = (yonder_op_t){YONDER_OP_FETCH_ADD, one, 0, NULL, 0, 1, 0};
    FAILS(yonder_batch(ops, 4, YONDER_ORDERED), YONDER_INVALID_INPUT, "uint64_t");
    ops[3] = (yonder_op_t){7, one, 0, &seen, 8, 0, 0};
    FAILS(yonder_batch(ops, 4, YONDER_ORDERED), YONDER_INVALID_INPUT, "`kind`");
    CHECK(word_at(one, 0) == 0);
    ops[3].kind = YONDER_OP_READ;
    OK(yonder_batch(ops, 4, YONDER_ORDERED));
    CHECK(added == 7 && swapped == 0 && seen == 10 && word_at(two, 8) == 42);

    yonder_pending_t pending;
    OK(yonder_batch_async(&ops[1], 3, YONDER_ORDERED, NULL, &pending));
    OK(yonder_wait(pending, NULL));
    CHECK(added == 10 && swapped == 42 && seen == 13);
    OK(yonder_region_close(one));
    OK(yonder_region_close(two));
}

static void many_operations_share_one_buffer(yonder_client_t client) {
    enum { COUNT = 1500 };
    const yonder_region_t region = new_region(client, NULL, sizeof(uint64_t[COUNT]));
    yonder_buffer_t buffer;
    OK(yonder_buffer_new(client, sizeof(uint64_t[COUNT]), &buffer));
    uint64_t *words = buffer.data;
    yonder_pending_t pending[COUNT];
    for (uint64_t i = 0; i < COUNT; i++) {
        words[i] = i * i;
        OK(yonder_write_async(region, 8 * i, &words[i], 8, &buffer, &pending[i]));
    }
    for (int i = 0; i < COUNT; i++) {
        OK(yonder_wait(pending[i], NULL));
    }
    FAILS(yonder_wait(pending[0], NULL), YONDER_BAD_HANDLE, "has been closed");
    FAILS(yonder_read_async(region, 0, &words[COUNT - 1], 9, &buffer, pending), YONDER_OUT_OF_RANGE,
          "not inside");

    const yonder_op_t ops[] = {{YONDER_OP_READ, region, 72, &words[0], 8, 0, 0},
                               {YONDER_OP_FETCH_ADD, region, 80, &words[1], 0, 1, 0}};
    OK(yonder_batch_async(ops, 2, 0, &buffer, &pending[0]));
    OK(yonder_read_async(region, 88, &words[2], 8, &buffer, &pending[1]));
    OK(yonder_wait(pending[1], NULL));
    OK(yonder_wait(pending[0], NULL));
    CHECK(words[0] == 81 && words[1] == 100 && words[2] == 121);

    // The work outlives its handle and its buffer's.
    OK(yonder_write_async(region, 0, &words[2], 8, &buffer, &pending[0]));
    OK(yonder_pending_close(pending[0]));
    OK(yonder_buffer_close(buffer));
    OK(yonder_settle(client));
    CHECK(word_at(region, 0) == 121);
    OK(yonder_region_close(region));
}

static void closing_a_pending_read_gives_the_memory_back(yonder_client_t client) {
    enum { LEN = 4 << 20 };
    const yonder_region_t region = new_region(client, NULL, LEN);
    char *memory = calloc(1, LEN);
    yonder_pending_t pending;
    OK(yonder_fill(region, 0, LEN, 1));
    OK(yonder_read_async(region, 0, memory, LEN, NULL, &pending));
    OK(yonder_pending_close(pending));
    memset(memory, 2, LEN);
    OK(yonder_settle(client));
    CHECK(!memchr(memory, 1, LEN));

    OK(yonder_write_async(region, 0, memory, LEN, NULL, &pending));
    OK(yonder_wait(pending, NULL));
    free(memory);
    CHECK(word_at(region, LEN - 8) == 0x0202020202020202);
    OK(yonder_region_close(region));
}

static void an_event_loop_learns_of_an_atomics_end(yonder_client_t client) {
    const yonder_region_t region = new_region(client, NULL, 8);
    yonder_notifier_t notifier;
    yonder_pending_t pending;
    yonder_result_t result;
    OK(yonder_notifier_new(&notifier));
    OK(yonder_compare_swap_async(region, 0, 0, 6, &pending));
    OK(yonder_wait(pending, &result));
    OK(yonder_fetch_add_async(region, 0, 1, &pending));
    while (yonder_test(pending, &notifier, &result) == YONDER_NOT_READY) {
        await_readable(notifier.fd);
        OK(yonder_notifier_clear(notifier));
    }
    CHECK(result.former == 6 && result.reply.id == 0 && word_at(region, 0) == 7);
    FAILS(yonder_pending_close(pending), YONDER_BAD_HANDLE, "has been closed");
    OK(yonder_notifier_close(notifier));
    OK(yonder_region_close(region));
}

static void local_memory_becomes_a_region(yonder_client_t client) {
    const yonder_region_t taken = new_region(client, "taken", 8);
    yonder_region_t region;
    yonder_buffer_t buffer;
    yonder_pending_t pending;
    OK(yonder_buffer_new(client, 64, &buffer));
    *(uint64_t *)buffer.data = 77;
    OK(yonder_write_async(taken, 0, buffer.data, 8, &buffer, &pending));
    FAILS(yonder_publish(client, &buffer, NULL, NULL, &region), YONDER_BUSY, "still using");
    OK(yonder_wait(pending, NULL));
    FAILS(yonder_publish(client, &buffer, "taken", NULL, &region), YONDER_ALREADY_EXISTS, "taken");
    OK(yonder_publish(client, &buffer, NULL, NULL, &region));
    CHECK(buffer.id == 0 && word_at(region, 0) == 77);
    OK(yonder_region_close(region));
    OK(yonder_region_free(taken));

    uint64_t own[2] = {1, 2};
    if (!is_embedded) {
        FAILS(yonder_expose(client, own, 16, NULL, NULL, &region), YONDER_UNSUPPORTED, "embedded");
        return;
    }
    OK(yonder_expose(client, own, 16, NULL, NULL, &region));
    OK(yonder_fetch_add(region, 8, 40, NULL));
    OK(yonder_region_close(region));
    CHECK(own[1] == 42);
}

static void note_grant(void *access, const yonder_region_info_t *region) {
    CHECK(region->grant_count == 1 && strcmp(region->grants[0].tenant, "other") == 0);
    CHECK(region->node_count == 1 && strcmp(region->nodes[0], "n2") == 0);
    *(yonder_access_t *)access = region->grants[0].access;
}

static void another_tenant_has_what_it_is_granted(yonder_client_t client) {
    const yonder_client_t stranger = new_stranger();
    yonder_region_t region = new_region(client, "granted", 8), theirs;
    char tenant[YONDER_NAME_SIZE], name[2 * YONDER_NAME_SIZE];
    OK(yonder_client_tenant(client, tenant, sizeof tenant));
    snprintf(name, sizeof name, "%s/granted", tenant);
    yonder_access_t access = YONDER_ACCESS_MASTER;
    OK(yonder_grant(region, "other", YONDER_ACCESS_READ));
    OK(yonder_region_info(region, note_grant, &access));
    OK(yonder_open(stranger, name, &theirs));
    CHECK(access == YONDER_ACCESS_READ && word_at(theirs, 0) == 0);
    FAILS(yonder_write(theirs, 0, "x", 1), YONDER_PERMISSION_DENIED, "granted");
    OK(yonder_grant(region, "other", YONDER_ACCESS_WRITE));
    OK(yonder_write(theirs, 0, "x", 1));
    OK(yonder_revoke(region, "other"));
    FAILS(yonder_write(theirs, 0, "y", 1), YONDER_PERMISSION_DENIED, "granted");
    CHECK(word_at(region, 0) == 'x');
    OK(yonder_region_close(theirs));
    OK(yonder_region_free(region));
    OK(yonder_client_close(stranger));
}

static void add_bytes_on_n1(void *sum, const yonder_placement_t *run) {
    CHECK(run->link != YONDER_LINK_AUTO);
    *(uint64_t *)sum += strcmp(run->node, "n1") == 0 ? run->len : 0;
}

static void count_daemon(void *count, const yonder_node_info_t *node) {
    *(int *)count += node->up && !node->guest && node->pid != 0 && node->memory_limit != 0;
}

static void a_region_moves_under_its_handle(yonder_client_t client) {
    const yonder_region_t region = new_region(client, NULL, 8192);
    uint64_t part = 0, whole = 0;
    OK(yonder_fetch_add(region, 4096, 3, NULL));
    OK(yonder_move_range_to(region, 4096, 1024, "n1"));
    OK(yonder_region_placement(region, add_bytes_on_n1, &part));
    OK(yonder_move_to(region, "n1"));
    OK(yonder_region_placement(region, add_bytes_on_n1, &whole));
    CHECK(part == 1024 && whole == 8192 && word_at(region, 4096) == 3);
    OK(yonder_region_close(region));

    int daemons = 0;
    OK(yonder_list_nodes(client, count_daemon, &daemons));
    CHECK(daemons == 2);
    FAILS(yonder_drain(client, "n9"), YONDER_NOT_FOUND, "n9");
}

const test_case region_cases[] = {
    CASE(bytes_and_words_reach_another_client),
    CASE(a_batch_is_checked_whole_and_runs_in_order),
    CASE(many_operations_share_one_buffer),
    CASE(closing_a_pending_read_gives_the_memory_back),
    CASE(an_event_loop_learns_of_an_atomics_end),
    CASE(local_memory_becomes_a_region),
    CASE(another_tenant_has_what_it_is_granted),
    CASE(a_region_moves_under_its_handle),
    {0},
};
