// Calls, messages, groups and callbacks.
#include "harness.h"

typedef struct {
    yonder_client_t server;
    yonder_service_t service;
    yonder_target_t target;
} pair;

#define TEXT(text) \
    (&(yonder_message_t){&(yonder_item_t){.data = (text), .len = strlen(text)}, 1, 0})

static pair connect_pair(yonder_client_t client) {
    pair made = {.server = new_peer()};
    yonder_address_t address;
    OK(yonder_serve(made.server, NULL, NULL, &made.service));
    OK(yonder_service_address(made.service, &address));
    OK(yonder_connect_to(client, address, &made.target));
    return made;
}

static void close_pair(pair made) {
    OK(yonder_target_close(made.target));
    OK(yonder_service_close(made.service));
    OK(yonder_client_close(made.server));
}

static void a_call_says_whether_it_happened(yonder_client_t client) {
    const pair both = connect_pair(client);
    yonder_pending_t refused, dropped;
    yonder_request_t request;
    FAILS(yonder_receive(both.service, 1000, &request), YONDER_TIMED_OUT, "no request");
    FAILS(yonder_try_receive(both.service, &request), YONDER_NOT_READY, "not ready");
    OK(yonder_call_async(both.target, TEXT("one"), &refused));
    OK(yonder_call_async(both.target, TEXT("two"), &dropped));
    OK(yonder_receive(both.service, PATIENCE_US, &request));
    OK(yonder_refuse(request, "too odd"));
    OK(yonder_request_close(request));
    OK(yonder_receive(both.service, PATIENCE_US, &request));
    OK(yonder_request_close(request));
    FAILS(yonder_reply(request, "late", 4), YONDER_BAD_HANDLE, "has been closed");
    FAILS(yonder_wait(refused, NULL), YONDER_REFUSED, "too odd");
    CHECK(!yonder_error_may_have_happened());
    FAILS(yonder_wait(dropped, NULL), YONDER_REFUSED, "no reply");
    CHECK(yonder_error_may_have_happened());

    yonder_target_t hasty;
    yonder_reply_t reply;
    OK(yonder_target_with_timeout(both.target, 1000, &hasty));
    FAILS(yonder_callv(hasty, TEXT("three"), &reply), YONDER_TIMED_OUT, "");
    OK(yonder_target_close(hasty));
    close_pair(both);
}

static void one_thread_serves_and_calls_by_descriptors(yonder_client_t client) {
    const pair both = connect_pair(client);
    yonder_notifier_t notifier;
    yonder_pending_t call;
    yonder_result_t result;
    yonder_request_t request;
    int fd;
    OK(yonder_notifier_new(&notifier));
    OK(yonder_service_fd(both.service, &fd));
    OK(yonder_call_async(both.target, TEXT("ping"), &call));
    FAILS(yonder_test(call, &notifier, &result), YONDER_NOT_READY, "not ready");
    do {
        await_readable(fd);
    } while (yonder_try_receive(both.service, &request) == YONDER_NOT_READY);

    yonder_client_id_t sender, id;
    OK(yonder_request_sender(request, &sender));
    OK(yonder_client_id(client, &id));
    CHECK(request.is_call && request.len == 4 && memcmp(&sender, &id, sizeof id) == 0);
    const yonder_item_t items[] = {{.data = request.data, .len = 4}, {.data = "!", .len = 1}};
    OK(yonder_replyv(request, &(yonder_message_t){items, 2, YONDER_FORM_SHORT}));
    OK(yonder_request_close(request));
    do {
        await_readable(notifier.fd);
        OK(yonder_notifier_clear(notifier));
    } while (yonder_test(call, &notifier, &result) == YONDER_NOT_READY);

    yonder_bytes_t first;
    size_t count;
    OK(yonder_reply_items(result.reply, &first, 1, &count));
    CHECK(count == 2 && first.len == 4 && memcmp(result.reply.data, "ping!", 5) == 0);
    OK(yonder_reply_close(result.reply));
    OK(yonder_notifier_close(notifier));
    close_pair(both);
}

static void a_receiver_chooses_where_a_long_message_lands(yonder_client_t client) {
    enum { LEN = 1 << 20 };
    const pair both = connect_pair(client);
    yonder_buffer_t from, into;
    OK(yonder_buffer_new(client, LEN, &from));
    OK(yonder_buffer_new(both.server, LEN + 8, &into));
    memset(from.data, 'x', LEN);
    const yonder_item_t items[] = {{.data = "head", .len = 4}, {from.data, LEN, from}};
    yonder_pending_t sent[3];
    FAILS(yonder_sendv(both.target, &(yonder_message_t){items, 2, YONDER_FORM_SHORT}),
          YONDER_TOO_LARGE, "short");
    for (int i = 0; i < 3; i++) {
        OK(yonder_send_async(both.target, &(yonder_message_t){items, 2, YONDER_FORM_ANY},
                             &sent[i]));
    }

    yonder_offer_t offer;
    yonder_request_t request;
    yonder_bytes_t found[2];
    size_t count;
    OK(yonder_receive_offer(both.service, PATIENCE_US, &offer));
    OK(yonder_offer_items(offer, found, 2, &count));
    CHECK(count == 2 && memcmp(found[0].data, "head", 4) == 0 && !found[1].data &&
          found[1].len == LEN);
    const yonder_window_t windows[] = {{into.data, 8}, {(char *)into.data + 8, LEN}};
    OK(yonder_pull_into(offer, windows, 2, &into, &request));
    CHECK(!request.is_call && memcmp(windows[1].data, from.data, LEN) == 0);
    OK(yonder_request_close(request));
    OK(yonder_receive_offer(both.service, PATIENCE_US, &offer));
    OK(yonder_pull(offer, &request));
    CHECK(request.len == LEN + 4 && memcmp(request.data, "headx", 5) == 0);
    OK(yonder_request_close(request));
    OK(yonder_receive_offer(both.service, PATIENCE_US, &offer));
    OK(yonder_offer_close(offer));

    OK(yonder_wait(sent[0], NULL));
    OK(yonder_wait(sent[1], NULL));
    FAILS(yonder_wait(sent[2], NULL), YONDER_REFUSED, "declined");
    OK(yonder_buffer_close(from));
    OK(yonder_buffer_close(into));
    close_pair(both);
}

static void a_reply_lands_in_its_return_buffer(yonder_client_t client) {
    const pair both = connect_pair(client);
    yonder_buffer_t buffer;
    yonder_pending_t call, replied;
    yonder_request_t request;
    yonder_result_t result;
    size_t room;
    OK(yonder_buffer_new(client, 4096, &buffer));
    const void *memory = buffer.data;
    OK(yonder_call_into(both.target, TEXT("get"), &buffer, &call));
    OK(yonder_receive(both.service, PATIENCE_US, &request));
    OK(yonder_request_return_buffer_len(request, &room));
    CHECK(buffer.id == 0 && room == 4096);
    OK(yonder_reply_async(request, TEXT("page"), &replied));
    OK(yonder_request_close(request));
    OK(yonder_wait(call, &result));
    OK(yonder_wait(replied, NULL));
    OK(yonder_reply_into_buffer(result.reply, &buffer));
    CHECK(buffer.data == memory && strcmp(buffer.data, "page") == 0);
    OK(yonder_buffer_close(buffer));
    close_pair(both);
}

static void count_and_answer(void *count, const yonder_request_t *request) {
    __atomic_add_fetch((int *)count, 1, __ATOMIC_SEQ_CST);
    if (request->is_call) {
        OK(yonder_reply(*request, request->data, request->len));
    }
    OK(yonder_request_close(*request));
}

static void tally(void *counts, const yonder_outcome_t *outcome) {
    CHECK((outcome->status == YONDER_OK) == (outcome->message == NULL));
    ((int *)counts)[outcome->status != YONDER_OK]++;
    if (outcome->reply.id != 0) {
        CHECK(outcome->reply.len == 3);
        OK(yonder_reply_close(outcome->reply));
    }
}

static void a_callback_serves_any_tenant(yonder_client_t client) {
    const yonder_client_t stranger = new_stranger();
    yonder_callback_t callback;
    yonder_address_t address;
    yonder_target_t target;
    int handled = 0, outcomes[2] = {0};
    OK(yonder_callback_new(client, count_and_answer, &handled, &callback));
    OK(yonder_callback_address(callback, &address));
    OK(yonder_connect_to(stranger, address, &target));
    OK(yonder_send(target, "note", 4));
    OK(yonder_flush(target));
    OK(yonder_multicast((yonder_target_t[]){target, target}, 2, TEXT("all"), tally, outcomes));
    OK(yonder_callback_close(callback));
    CHECK(handled == 3 && outcomes[0] == 2);
    OK(yonder_target_close(target));
    OK(yonder_client_close(stranger));
}

static void count_member(void *count, const yonder_target_t *member) {
    yonder_link_t link;
    OK(yonder_target_link(*member, &link));
    *(int *)count += link != YONDER_LINK_AUTO;
    OK(yonder_target_close(*member));
}

static void count_entry(void *count, const yonder_service_info_t *service) {
    *(int *)count += service->group && strcmp(service->name, "picky") == 0;
}

static void each_member_of_a_group_has_its_outcome(yonder_client_t client) {
    const yonder_service_options_t options = {.struct_size = sizeof options, .flags = YONDER_GROUP};
    yonder_service_t members[2];
    yonder_target_t group, hasty;
    FAILS(yonder_serve(client, NULL, &options, members), YONDER_INVALID_INPUT, "needs a name");
    OK(yonder_serve(client, "picky", &options, &members[0]));
    OK(yonder_serve(client, "picky", &options, &members[1]));
    OK(yonder_connect(client, "picky", &group));
    int connected = 0, listed = 0, outcomes[2] = {0};
    OK(yonder_members(group, count_member, &connected));
    OK(yonder_list_services(client, count_entry, &listed));
    CHECK(connected == 2 && listed == 2);

    // Nobody receives, so each member's deadline passes.
    OK(yonder_target_with_timeout(group, 20000, &hasty));
    OK(yonder_call_all(hasty, TEXT("all"), tally, outcomes));
    OK(yonder_send_all(hasty, TEXT("all"), tally, outcomes));
    CHECK(outcomes[0] == 0 && outcomes[1] == 4);
    OK(yonder_service_close(members[0]));
    OK(yonder_service_close(members[1]));
    OK(yonder_target_close(hasty));
    OK(yonder_target_close(group));
}

const test_case service_cases[] = {
    CASE(a_call_says_whether_it_happened),
    CASE(one_thread_serves_and_calls_by_descriptors),
    CASE(a_receiver_chooses_where_a_long_message_lands),
    CASE(a_reply_lands_in_its_return_buffer),
    CASE(a_callback_serves_any_tenant),
    CASE(each_member_of_a_group_has_its_outcome),
    {0},
};
