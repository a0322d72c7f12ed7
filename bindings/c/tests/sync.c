// Locks, barriers, deaths and fences.
#include <pthread.h>

#include "harness.h"

static void a_fenced_holders_lock_passes_on(yonder_client_t client) {
    const yonder_client_t peer = new_peer();
    const yonder_region_t region = new_region(peer, NULL, 8);
    yonder_lock_t theirs, ours;
    yonder_guard_t first, second;
    size_t waiting = 1;
    OK(yonder_lock_open(peer, "turn", &theirs));
    OK(yonder_lock_open(client, "turn", &ours));
    OK(yonder_lock_try_acquire(theirs, &first));
    FAILS(yonder_lock_try_acquire(ours, &second), YONDER_NOT_READY, "not ready");
    FAILS(yonder_lock_acquire(ours, 1000, &second), YONDER_TIMED_OUT, "turn");
    OK(yonder_lock_waiting(ours, &waiting));
    CHECK(waiting == 0 && !first.holder_died);

    yonder_client_id_t id;
    yonder_pending_t death;
    OK(yonder_client_id(peer, &id));
    OK(yonder_watch(client, id, &death));
    FAILS(yonder_test(death, NULL, NULL), YONDER_NOT_READY, "not ready");
    OK(yonder_fence(client, id));
    OK(yonder_wait(death, NULL));
    CHECK(yonder_write(region, 0, "x", 1) == YONDER_FENCED);
    OK(yonder_lock_acquire(ours, YONDER_FOREVER, &second));
    CHECK(second.holder_died && memcmp(&second.dead_holder, &id, sizeof id) == 0);
    CHECK(second.fencing_number > first.fencing_number);

    CHECK(yonder_guard_release(first) == YONDER_FENCED);
    OK(yonder_lock_close(ours));
    OK(yonder_guard_release(second));
    FAILS(yonder_guard_release(second), YONDER_BAD_HANDLE, "has been closed");
    OK(yonder_lock_close(theirs));
    OK(yonder_region_close(region));
    OK(yonder_client_close(peer));
}

static void a_fenced_client_reconnects(yonder_client_t client) {
    yonder_client_t old, fresh;
    yonder_client_id_t old_id, fresh_id;
    yonder_region_t region;
    OK(is_embedded ? yonder_embed(NULL, &old) : yonder_attach(NULL, &old));
    OK(yonder_client_id(old, &old_id));
    OK(yonder_fence(client, old_id));
    CHECK(yonder_create(old, NULL, 8, NULL, &region) == YONDER_FENCED);
    OK(yonder_reconnect(old, &fresh));
    OK(yonder_client_close(old));
    OK(yonder_client_id(fresh, &fresh_id));
    region = new_region(fresh, NULL, 8);
    CHECK(word_at(region, 0) == 0 && memcmp(&old_id, &fresh_id, sizeof old_id) != 0);
    OK(yonder_region_close(region));
    OK(yonder_client_close(fresh));
}

static void *wait_twice(void *barrier) {
    OK(yonder_barrier_wait(*(yonder_barrier_t *)barrier, PATIENCE_US, NULL));
    FAILS(yonder_barrier_wait(*(yonder_barrier_t *)barrier, PATIENCE_US, NULL), YONDER_MEMBER_LOST,
          "pair");
    return NULL;
}

static void a_barrier_tells_of_a_party_that_leaves(yonder_client_t client) {
    yonder_barrier_t one, two;
    pthread_t other;
    size_t waiting = 0;
    uint64_t round = 9;
    OK(yonder_barrier_open(client, "pair", 2, &one));
    OK(yonder_barrier_open(client, "pair", 2, &two));
    FAILS(yonder_barrier_wait(one, 1000, NULL), YONDER_TIMED_OUT, "pair");
    CHECK(pthread_create(&other, NULL, wait_twice, &two) == 0);
    UNTIL(waiting == 1) { OK(yonder_barrier_waiting(one, &waiting)); }
    OK(yonder_barrier_wait(one, YONDER_DEFAULT_TIMEOUT, &round));
    CHECK(round == 0);
    OK(yonder_barrier_close(one));
    pthread_join(other, NULL);
    OK(yonder_barrier_close(two));
}

const test_case sync_cases[] = {
    CASE(a_fenced_holders_lock_passes_on),
    CASE(a_fenced_client_reconnects),
    CASE(a_barrier_tells_of_a_party_that_leaves),
    {0},
};
