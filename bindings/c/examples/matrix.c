// Three processes multiply two matrices in a shared space. Each is a home of the space, too.
// Run inside a cluster: yonder up -- ./matrix-c
#include <assert.h>
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

#include "must.h"

enum { WORKERS = 3, N = 120, ROWS = N / WORKERS };

typedef struct {
    double a[N][N], b[N][N], product[N][N];
} matrices;

static void work(yonder_client_t client, size_t worker) {
    yonder_space_t space;
    yonder_barrier_t barrier;
    yonder_hold_t hold;
    must(yonder_space_open(client, "matrix", NULL, &space));
    must(yonder_barrier_open(client, "matrix", WORKERS, &barrier));
    matrices *m = space.base;
    const size_t first = worker * ROWS, len = ROWS * sizeof m->a[0], own = worker * len;

    const yonder_range_t inputs[] = {{offsetof(matrices, a) + own, len},
                                     {offsetof(matrices, b) + own, len}};
    must(yonder_space_acquire_all(space, inputs, 2, YONDER_DEFAULT_TIMEOUT, &hold));
    for (size_t i = first; i < first + ROWS; i++) {
        for (size_t j = 0; j < N; j++) {
            m->a[i][j] = (double)i;
            m->b[i][j] = (double)j;
        }
    }
    must(yonder_hold_release(hold));
    must(yonder_space_barrier(space, barrier, YONDER_DEFAULT_TIMEOUT, NULL));

    must(yonder_space_overwrite(space, offsetof(matrices, product) + own, len,
                                YONDER_DEFAULT_TIMEOUT, &hold));
    for (size_t i = first; i < first + ROWS; i++) {
        for (size_t k = 0; k < N; k++) {
            for (size_t j = 0; j < N; j++) {
                m->product[i][j] += m->a[i][k] * m->b[k][j];
            }
        }
    }
    must(yonder_hold_release(hold));
    must(yonder_space_barrier(space, barrier, YONDER_DEFAULT_TIMEOUT, NULL));

    for (size_t i = 0; i < N; i++) {
        for (size_t j = 0; j < N; j++) {
            assert(m->product[i][j] == (double)(N * i * j));
        }
    }
    // A home's pages go with it, so all stay until the product has been read.
    must(yonder_barrier_wait(barrier, YONDER_DEFAULT_TIMEOUT, NULL));
    must(yonder_barrier_close(barrier));
    must(yonder_space_close(space));
}

int main(void) {
    // Each process starts the next, before it has any threads.
    size_t worker = 0;
    while (worker + 1 < WORKERS && fork() == 0) {
        worker++;
    }
    yonder_client_t client;
    yonder_home_t home;
    const yonder_home_options_t shape = {.struct_size = sizeof shape, .homes = WORKERS};
    must(yonder_attach(NULL, &client));
    must(worker == 0 ? yonder_home_create(client, "matrix", sizeof(matrices), &shape, &home)
                     : yonder_home_join(client, "matrix", worker, &home));
    work(client, worker);
    must(yonder_home_close(home));
    must(yonder_client_close(client));

    int status = 0;
    wait(&status);
    if (worker == 0 && status == 0) {
        printf("%d processes multiplied matrices of %d by %d\n", WORKERS, N, N);
    }
    return status != 0;
}
