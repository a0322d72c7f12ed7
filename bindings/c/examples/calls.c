// A service that answers calls, and a caller that finds it by name.
// Run inside a cluster: yonder up -- ./calls-c
#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "must.h"

enum { LONGEST = 64 };

static void *shout(void *argument) {
    const yonder_service_t service = *(yonder_service_t *)argument;
    yonder_request_t request;
    yonder_status_t status = yonder_receive(service, YONDER_FOREVER, &request);
    while (status == YONDER_OK) {
        unsigned char louder[LONGEST];
        for (size_t i = 0; i < request.len; i++) {
            louder[i] = (unsigned char)toupper(((const unsigned char *)request.data)[i]);
        }
        status = yonder_reply_and_receive(service, &request, louder, request.len, YONDER_FOREVER);
    }
    must(status == YONDER_INTERRUPTED ? YONDER_OK : status);
    return NULL;
}

int main(void) {
    yonder_client_t server;
    yonder_service_t service;
    yonder_service_options_t options = {.struct_size = sizeof options, .max_len = LONGEST};
    must(yonder_embed(NULL, &server));
    must(yonder_serve(server, "shout", &options, &service));
    pthread_t thread;
    pthread_create(&thread, NULL, shout, &service);

    // Any client of the same user, on any node, can do this.
    yonder_client_t client;
    yonder_target_t target;
    must(yonder_attach(NULL, &client));
    must(yonder_connect(client, "shout", &target));
    const char *words[] = {"hello", "yonder"};
    for (int i = 0; i < 2; i++) {
        yonder_reply_t reply;
        must(yonder_call(target, words[i], strlen(words[i]), &reply));
        printf("%s -> %.*s\n", words[i], (int)reply.len, (const char *)reply.data);
        must(yonder_reply_close(reply));
    }
    must(yonder_target_close(target));
    must(yonder_client_close(client));

    must(yonder_interrupt(service));
    pthread_join(thread, NULL);
    must(yonder_service_close(service));
    must(yonder_client_close(server));
}
