// Run inside a cluster, once `yonder store serve` is ready: ./store-c
#include "must.h"

int main(void) {
    yonder_client_t client;
    yonder_store_t store;
    must(yonder_attach(NULL, &client));
    must(yonder_store_open(client, NULL, NULL, &store));
    must(yonder_store_put(store, "norway", 6, "Oslo", 4));

    // These share their round trips and their wait for the disk.
    const yonder_bytes_t countries[] = {{"peru", 4}, {"kenya", 5}};
    const yonder_bytes_t capitals[] = {{"Lima", 4}, {"Nairobi", 7}};
    must(yonder_store_put_many(store, countries, capitals, 2));

    yonder_reply_t capital;
    size_t deleted;
    must(yonder_store_get(store, "norway", 6, &capital));
    must(yonder_store_delete_many(store, countries, 2, &deleted));
    printf("%.*s, and %zu deleted\n", (int)capital.len, (const char *)capital.data, deleted);

    must(yonder_reply_close(capital));
    must(yonder_store_close(store));
    must(yonder_client_close(client));
}
