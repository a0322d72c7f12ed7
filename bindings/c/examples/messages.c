// A short message of two items, then a long one whose items land where the receiver wants them.
// Run inside a cluster: yonder up -- ./messages-c
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "must.h"

enum { FRAME_LEN = 4 << 20 };

static void *send_both(void *unused) {
    yonder_client_t client;
    yonder_target_t target;
    must(yonder_attach(NULL, &client));
    must(yonder_connect(client, "frames", &target));
    const yonder_item_t note[] = {{.data = "camera", .len = 6}, {.data = "north gate", .len = 10}};
    must(yonder_sendv(target, &(yonder_message_t){note, 2, YONDER_FORM_SHORT}));

    // The receiver pulls straight from a buffer, which is ours alone again when the send returns.
    yonder_buffer_t frame;
    must(yonder_buffer_new(client, FRAME_LEN, &frame));
    memset(frame.data, 0x7f, frame.len);
    const yonder_item_t items[] = {{.data = "frame 1", .len = 7}, {frame.data, frame.len, frame}};
    must(yonder_sendv(target, &(yonder_message_t){items, 2, YONDER_FORM_LONG}));

    must(yonder_buffer_close(frame));
    must(yonder_target_close(target));
    must(yonder_client_close(client));
    return unused;
}

int main(void) {
    yonder_client_t client;
    yonder_service_t service;
    must(yonder_embed(NULL, &client));
    must(yonder_serve(client, "frames", NULL, &service));
    pthread_t sender;
    pthread_create(&sender, NULL, send_both, NULL);

    // One sender's messages arrive in order, each of them whole.
    yonder_request_t request;
    yonder_bytes_t items[2];
    size_t count;
    must(yonder_receive(service, YONDER_FOREVER, &request));
    must(yonder_request_items(request, items, 2, &count));
    assert(count == 2 && items[1].len == 10 && memcmp(items[1].data, "north gate", 10) == 0);
    must(yonder_request_close(request));

    // Item i lands at the start of window i.
    static char title[64], frame[FRAME_LEN];
    const yonder_window_t windows[] = {{title, sizeof title}, {frame, sizeof frame}};
    char tenant[YONDER_NAME_SIZE];
    must(yonder_receive_into(service, windows, 2, YONDER_FOREVER, &request));
    must(yonder_request_items(request, items, 2, &count));
    must(yonder_request_tenant(request, tenant, sizeof tenant));
    assert(strcmp(title, "frame 1") == 0 && frame[0] == 0x7f && frame[FRAME_LEN - 1] == 0x7f);
    printf("%s sent a short message, then a long one with items of [%zu, %zu] bytes\n", tenant,
           items[0].len, items[1].len);
    must(yonder_request_close(request));

    pthread_join(sender, NULL);
    must(yonder_service_close(service));
    must(yonder_client_close(client));
}
