// Four clients work in steps. In each, all write their own byte, and then all read every byte.
// Run inside a cluster: yonder up -- ./barrier-c
#include <assert.h>
#include <pthread.h>

#include "must.h"

enum { PARTIES = 4, STEPS = 10 };

// This could run in any process, on any node.
static void *work(void *place) {
    yonder_client_t client;
    yonder_barrier_t barrier;
    yonder_region_t board;
    must(yonder_attach(NULL, &client));
    must(yonder_barrier_open(client, "step", PARTIES, &barrier));
    must(yonder_open(client, "board", &board));
    for (int step = 1; step <= STEPS; step++) {
        uint8_t mine = (uint8_t)step, seen[PARTIES];
        must(yonder_write(board, *(uint64_t *)place, &mine, 1));
        must(yonder_barrier_wait(barrier, YONDER_DEFAULT_TIMEOUT, NULL));  // All have written.
        must(yonder_read(board, 0, seen, sizeof seen));
        for (int i = 0; i < PARTIES; i++) {
            assert(seen[i] == step);
        }
        must(yonder_barrier_wait(barrier, YONDER_DEFAULT_TIMEOUT, NULL));  // All have read.
    }
    must(yonder_region_close(board));
    must(yonder_barrier_close(barrier));
    must(yonder_client_close(client));
    return NULL;
}

int main(void) {
    yonder_client_t client;
    yonder_region_t board;
    yonder_region_options_t tied = {.struct_size = sizeof tied, .flags = YONDER_TIED_TO_CLIENT};
    must(yonder_attach(NULL, &client));
    must(yonder_create(client, "board", PARTIES, &tied, &board));

    pthread_t workers[PARTIES];
    uint64_t places[PARTIES] = {0, 1, 2, 3};
    for (int i = 0; i < PARTIES; i++) {
        pthread_create(&workers[i], NULL, work, &places[i]);
    }
    for (int i = 0; i < PARTIES; i++) {
        pthread_join(workers[i], NULL);
    }

    printf("%d clients kept in step %d times\n", PARTIES, STEPS);
    must(yonder_region_free(board));
    must(yonder_client_close(client));
}
