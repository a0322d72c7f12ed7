// A service that answers each call with its bytes, and its caller. Any language's can call any
// other's. Inside a cluster, run `echo-c serve NAME` and then `echo-c call NAME TEXT`.
#include <string.h>

#include "must.h"

static void serve(yonder_client_t client, const char *name) {
    yonder_service_t service;
    must(yonder_serve(client, name, NULL, &service));
    puts("ready");
    fflush(stdout);
    for (;;) {
        yonder_request_t request;
        must(yonder_receive(service, YONDER_FOREVER, &request));
        // A message takes no reply and a caller may have gone, and neither ends the service.
        yonder_reply(request, request.data, request.len);
        must(yonder_request_close(request));
    }
}

static void call(yonder_client_t client, const char *name, const char *text) {
    yonder_target_t target;
    yonder_reply_t reply;
    must(yonder_connect(client, name, &target));
    must(yonder_call(target, text, strlen(text), &reply));
    printf("%.*s\n", (int)reply.len, (const char *)reply.data);
    must(yonder_reply_close(reply));
    must(yonder_target_close(target));
}

int main(int count, char **arguments) {
    const bool serves = count == 3 && strcmp(arguments[1], "serve") == 0;
    if (!serves && (count != 4 || strcmp(arguments[1], "call") != 0)) {
        fputs("usage: echo serve NAME | echo call NAME TEXT\n", stderr);
        return 2;
    }
    yonder_client_t client;
    must(yonder_attach(NULL, &client));
    if (serves) {
        serve(client, arguments[2]);
    } else {
        call(client, arguments[2], arguments[3]);
    }
    must(yonder_client_close(client));
}
