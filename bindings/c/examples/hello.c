// Run inside a cluster: yonder up -- ./hello-c
#include <inttypes.h>

#include "must.h"

int main(void) {
    yonder_client_t client;
    must(yonder_attach(NULL, &client));
    const char *nodes[] = {"n2"};
    yonder_region_options_t options = {
        .struct_size = sizeof options, .nodes = nodes, .node_count = 1};
    yonder_region_t region;
    must(yonder_create(client, "hello", 4096, &options, &region));
    must(yonder_write(region, 8, "hello, yonder", 13));
    must(yonder_fetch_add(region, 0, 1, NULL));

    // Any client of the same user, on any node, can do this.
    yonder_client_t other;
    yonder_region_t opened;
    must(yonder_embed(NULL, &other));
    must(yonder_open(other, "hello", &opened));
    char text[14] = "";
    uint64_t visits;
    must(yonder_read(opened, 8, text, 13));
    must(yonder_fetch_add(opened, 0, 1, &visits));
    printf("%s (%" PRIu64 " visits)\n", text, visits + 1);

    must(yonder_region_close(opened));
    must(yonder_client_close(other));
    must(yonder_region_free(region));
    must(yonder_client_close(client));
}
