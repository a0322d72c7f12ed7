// A linked list that moves to another process with its pointers intact.
// Run inside a cluster: yonder up -- sh -c './migrate-c receive & ./migrate-c send; wait'
#include <string.h>
#include <unistd.h>

#include "must.h"

typedef struct stop {
    struct stop *next;
    char town[16];
} stop_t;

static void send_route(yonder_arena_t arena) {
    yonder_segment_t segment;
    yonder_heap_t *heap;
    must(yonder_segment_allocate(arena, "route", 1 << 20, &segment));
    must(yonder_segment_set_layout(segment, "stops 1"));
    must(yonder_segment_heap(segment, &heap));
    const char *towns[] = {"Oslo", "Bergen", "Bodø"};
    stop_t *first = NULL;
    for (int i = 2; i >= 0; i--) {
        void *memory;
        must(yonder_heap_allocate(heap, sizeof(stop_t), 0, &memory));
        stop_t *stop = memory;
        stop->next = first;
        snprintf(stop->town, sizeof stop->town, "%s", towns[i]);
        first = stop;
    }
    must(yonder_heap_set_root(heap, first));

    // The receiver may have yet to start.
    yonder_status_t status = yonder_segment_connect(segment, "driver");
    for (int tries = 0; status == YONDER_NOT_FOUND && tries < 3000; tries++) {
        usleep(10000);
        status = yonder_segment_connect(segment, "driver");
    }
    must(status);
    yonder_departure_t departure;
    must(yonder_segment_transfer(&segment, &departure));
    must(yonder_departure_wait(departure));
    must(yonder_departure_close(departure));
}

static void receive_route(yonder_arena_t arena) {
    yonder_inbox_t inbox;
    yonder_segment_t segment;
    yonder_heap_t *heap;
    void *first;
    must(yonder_inbox_open(arena, "driver", NULL, &inbox));
    must(yonder_inbox_receive(inbox, "stops 1", 30000000, &segment));
    must(yonder_segment_heap(segment, &heap));
    must(yonder_heap_root(heap, &first));
    for (const stop_t *stop = first; stop; stop = stop->next) {
        printf("%s%s", stop->town, stop->next ? " -> " : "\n");
    }
    must(yonder_segment_close(segment));
    must(yonder_inbox_close(inbox));
}

int main(int count, char **arguments) {
    if (count != 2 || (strcmp(arguments[1], "send") != 0 && strcmp(arguments[1], "receive") != 0)) {
        fprintf(stderr, "usage: %s send|receive\n", arguments[0]);
        return 2;
    }
    yonder_client_t client;
    yonder_arena_t arena;
    must(yonder_attach(NULL, &client));
    must(yonder_arena_open(client, NULL, &arena));
    (strcmp(arguments[1], "send") == 0 ? send_route : receive_route)(arena);
    must(yonder_arena_close(arena));
    must(yonder_client_close(client));
}
