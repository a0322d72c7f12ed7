// Distributed shared memory.
#include "harness.h"

enum { STRIPE = 1 << 16, SIZE = 4 * STRIPE };

// A list whose nodes are at both homes.
typedef struct node {
    struct node *next;
    uint64_t value;
} node;

static void extend_the_list(yonder_client_t client) {
    yonder_home_t home;
    yonder_space_t space;
    yonder_barrier_t barrier;
    yonder_hold_t hold;
    OK(yonder_home_join(client, "list", 0, &home));
    OK(yonder_space_open(client, "list", NULL, &space));
    OK(yonder_barrier_open(client, "list", 2, &barrier));
    OK(yonder_space_barrier(space, barrier, PATIENCE_US, NULL));
    const node *head = space.base;
    CHECK(home.index == 1 && head->value == 1 && head->next->value == 2);
    OK(yonder_space_acquire(space, STRIPE, sizeof(node), PATIENCE_US, &hold));
    head->next->value = 3;
    OK(yonder_hold_release(hold));
    OK(yonder_space_barrier(space, barrier, PATIENCE_US, NULL));
    OK(yonder_home_wait(home, PATIENCE_US));
    OK(yonder_barrier_close(barrier));
    OK(yonder_space_close(space));
    OK(yonder_home_close(home));
}

static void processes_share_a_list(yonder_client_t client) {
    yonder_home_t home;
    yonder_space_t space;
    yonder_barrier_t barrier;
    yonder_hold_t hold;
    uint64_t round = 0;
    OK(yonder_home_create(client, "list", SIZE,
                          &(yonder_home_options_t){sizeof(yonder_home_options_t), 2, STRIPE},
                          &home));
    const pid_t partner = start_partner(extend_the_list);
    yonder_status_t status;
    UNTIL((status = yonder_space_open(client, "list", NULL, &space)) != YONDER_TIMED_OUT) {}
    OK(status);
    OK(yonder_barrier_open(client, "list", 2, &barrier));
    const yonder_range_t nodes[] = {{STRIPE, sizeof(node)}, {0, sizeof(node)}};
    OK(yonder_space_acquire_all(space, nodes, 2, PATIENCE_US, &hold));
    node *head = space.base, *tail = hold.data;
    CHECK(space.size == SIZE && (char *)tail == (char *)head + STRIPE && hold.len == sizeof(node));
    *head = (node){tail, 1};
    *tail = (node){NULL, 2};
    OK(yonder_hold_release(hold));
    OK(yonder_space_barrier(space, barrier, PATIENCE_US, NULL));
    OK(yonder_space_barrier(space, barrier, PATIENCE_US, &round));
    CHECK(round == 1 && tail->value == 3);

    FAILS(yonder_home_wait(home, 1000), YONDER_NOT_READY, "not ready");
    OK(yonder_space_free(client, "list"));
    OK(yonder_home_wait(home, YONDER_DEFAULT_TIMEOUT));
    await_success(partner);
    FAILS(yonder_space_pull(space, SIZE - 1, 1), YONDER_STALE, "is gone");
    OK(yonder_barrier_close(barrier));
    OK(yonder_space_close(space));
    OK(yonder_home_close(home));
}

static void a_hold_is_released_whole_or_undone(yonder_client_t client) {
    yonder_space_options_t options = {sizeof options, 0, YONDER_EXPLICIT_PULL | YONDER_ANY_ADDRESS,
                                      0};
    yonder_home_t home;
    yonder_space_t space, other;
    yonder_hold_t hold, second;
    char text[4];
    OK(yonder_home_create(client, "text", SIZE, NULL, &home));
    OK(yonder_space_open(client, "text", NULL, &space));
    OK(yonder_space_open(client, "text", &options, &other));
    CHECK(faults(other.base));
    OK(yonder_space_pull(other, 0, 4));

    OK(yonder_space_overwrite(space, 0, 4, YONDER_DEFAULT_TIMEOUT, &hold));
    memcpy(hold.data, "one", 4);
    FAILS(yonder_space_acquire(other, 3, 2, 100000, &second), YONDER_TIMED_OUT, "text");
    OK(yonder_hold_release(hold));
    FAILS(yonder_hold_release(hold), YONDER_BAD_HANDLE, "has been closed");
    OK(yonder_space_acquire(space, 0, 4, YONDER_FOREVER, &hold));
    memcpy(hold.data, "two", 4);
    OK(yonder_hold_abandon(hold));
    OK(yonder_space_acquire(space, 0, 4, YONDER_FOREVER, &hold));
    memcpy(hold.data, "three", 6);
    FAILS(yonder_hold_release(hold), YONDER_NOT_HOLDER, "offset 4");
    OK(yonder_space_refresh(other));
    OK(yonder_space_read(other, 0, text, sizeof text));
    CHECK(!strcmp(space.base, "one") && !strcmp(other.base, "one") && !strcmp(text, "one"));
    OK(yonder_space_evict(other, 0, 4));
    CHECK(faults(other.base));

    FAILS(yonder_space_acquire(space, 1, SIZE_MAX, 0, &hold), YONDER_OUT_OF_RANGE, "range");
    FAILS(yonder_space_acquire_all(space, NULL, 1, 0, &hold), YONDER_INVALID_INPUT, "ranges");
    FAILS(yonder_space_acquire(space, 0, 1, 0, NULL), YONDER_INVALID_INPUT, "hold");
    FAILS(yonder_space_read(space, 0, NULL, 1), YONDER_INVALID_INPUT, "data");
    OK(yonder_space_close(other));
    options.flags = 4;
    FAILS(yonder_space_open(client, "text", &options, &other), YONDER_INVALID_INPUT, "flag");
    FAILS(yonder_space_open(client, "none", NULL, &other), YONDER_NOT_FOUND, "no such space");

    // A hold keeps the mapping.
    OK(yonder_space_acquire(space, 0, 4, YONDER_DEFAULT_TIMEOUT, &hold));
    OK(yonder_space_close(space));
    CHECK(!strcmp(hold.data, "one"));
    OK(yonder_hold_release(hold));
    CHECK(faults(hold.data));
    OK(yonder_home_close(home));
}

const test_case space_cases[] = {
    CASE(processes_share_a_list),
    CASE(a_hold_is_released_whole_or_undone),
    {0},
};
