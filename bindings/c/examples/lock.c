// Four clients add to a counter with plain reads and writes, under a lock.
// Run inside a cluster: yonder up -- ./lock-c
#include <inttypes.h>
#include <pthread.h>

#include "must.h"

enum { CLIENTS = 4, TURNS = 250 };

// This could run in any process, on any node.
static void *work(void *unused) {
    yonder_client_t client;
    yonder_lock_t lock;
    yonder_region_t total;
    must(yonder_attach(NULL, &client));
    must(yonder_lock_open(client, "total", &lock));
    must(yonder_open(client, "total", &total));
    for (int turn = 0; turn < TURNS; turn++) {
        yonder_guard_t guard;
        must(yonder_lock_acquire(lock, YONDER_DEFAULT_TIMEOUT, &guard));
        if (guard.holder_died) {
            // It can write no more, so this is the place to mend what it left half done.
            fputs("a client died with the lock\n", stderr);
        }
        uint64_t value;
        must(yonder_read(total, 0, &value, sizeof value));
        value++;
        must(yonder_write(total, 0, &value, sizeof value));
        must(yonder_guard_release(guard));
    }
    must(yonder_region_close(total));
    must(yonder_lock_close(lock));
    must(yonder_client_close(client));
    return unused;
}

int main(void) {
    yonder_client_t client;
    yonder_region_t total;
    yonder_region_options_t tied = {.struct_size = sizeof tied, .flags = YONDER_TIED_TO_CLIENT};
    must(yonder_attach(NULL, &client));
    must(yonder_create(client, "total", 8, &tied, &total));

    pthread_t workers[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        pthread_create(&workers[i], NULL, work, NULL);
    }
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(workers[i], NULL);
    }

    uint64_t value;
    must(yonder_read(total, 0, &value, sizeof value));
    printf("%d clients counted to %" PRIu64 "\n", CLIENTS, value);
    must(yonder_region_free(total));
    must(yonder_client_close(client));
}
