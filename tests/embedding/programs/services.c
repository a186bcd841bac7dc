/* A server and its client in one process, and the collectives of a job. */
#include <ferry.h>

#define EXPLAIN fprintf(stderr, "%s\n", ferry_last_error())
#include "check.h"

#define OK(call) CHECK((call) == FERRY_OK)
#define SECRET "only for tests on loopback"

typedef struct {
    ferry_engine_t *engine;
    ferry_context_t *context;
} side_t;

static side_t server, client;
static ferry_message_t *deferred;

static void progress(void)
{
    OK(ferry_progress(server.context, NULL));
    OK(ferry_progress(client.context, NULL));
}

static void open_side(side_t *side)
{
    OK(ferry_engine_open(NULL, &side->engine));
    OK(ferry_context_new(side->engine, 0, &side->context));
}

static bool accept_client(void *accepted, size_t rank, const char *from)
{
    *(size_t *)accepted = rank;
    return strncmp(from, "127.0.0.1:", 10) == 0;
}

static void defer(void *unused, const ferry_context_t *context, ferry_message_t *message)
{
    (void)unused;
    OK(ferry_message_defer(context, message, &deferred));
}

static void count(void *calls, const ferry_context_t *context, ferry_status_t status)
{
    (void)context;
    *(int *)calls += status == FERRY_OK;
}

static void check_left_payload(void)
{
    char text[] = "left with the client", got[6] = "";
    ferry_block_t blocks[] = {{0, 14, 2}, {2, 0, 3}};
    ferry_operation_t get = {sizeof get, FERRY_VERB_GET, 0, got, sizeof got, blocks, 2, 0, 0};
    int calls = 0;
    ferry_listener_t handled = {.stage = FERRY_STAGE_REMOTE, .callback = count, .data = &calls};
    ferry_envelope_t envelope = {.size = sizeof envelope, .to = &(ferry_port_t){1, 0}, .to_count = 1, .tag = 77,
                                 .flags = FERRY_SEND_LEAVE_PAYLOAD, .listeners = &handled, .listener_count = 1};
    ferry_completion_t *done;
    ferry_remote_t *payload;
    ferry_queue_t *queue;
    ferry_posted_t posted;
    bool found = false;
    uint64_t value;
    size_t length;

    OK(ferry_set_handler(server.engine, FERRY_ANY_TAG, defer, NULL));
    OK(ferry_send_in_place(client.context, &envelope, text, sizeof text));
    while (!deferred)
        progress();
    OK(ferry_message_left_payload(deferred, &payload, &length));
    OK(ferry_completion_new(&done));
    OK(ferry_queue_new(&queue));
    OK(ferry_post_operation(server.context, payload, &get, done, &posted));
    OK(ferry_queue_watch(queue, done, 42));
    for (; !found; progress())
        OK(ferry_queue_pop(queue, &found, &value));
    CHECK(length == sizeof text && value == 42 && calls == 0 && strcmp(got, "cllef") == 0);
    get.verb = FERRY_VERB_PUT;
    CHECK(ferry_post_operation(server.context, payload, &get, done, &posted) == FERRY_ERROR_READ_ONLY);
    OK(ferry_then(server.context, done, count, &calls));
    ferry_message_free(deferred);
    while (calls < 2)
        progress();
    OK(ferry_set_handler(server.engine, FERRY_ANY_TAG, NULL, NULL));
    ferry_queue_free(queue);
    ferry_completion_free(done);
    ferry_remote_free(payload);
}

static int add_lengths(void *unused, const ferry_call_t *call)
{
    (void)unused;
    if (call->code != 1)
        return 9;
    if (++*call->memo < 3)
        return FERRY_CALL_AGAIN;
    *(char *)call->reply = (char)(call->argument + call->body_length + call->length);
    return FERRY_CALL_DONE;
}

static void check_region(void)
{
    static char bytes[1 << 20];
    ferry_block_t all = {0, 0, sizeof bytes};
    ferry_operation_t put = {sizeof put, FERRY_VERB_PUT, 0, bytes, sizeof bytes, &all, 1, 0, 0};
    ferry_remote_t *whole, *part;
    ferry_completion_t *done;
    ferry_region_t *region;
    ferry_posted_t posted;
    ferry_key_t key;
    size_t limit;
    char reply;

    OK(ferry_region_allocate(server.engine, sizeof bytes, &region));
    OK(ferry_region_set_service(region, add_lengths, NULL));
    OK(ferry_region_key(region, &key));
    OK(ferry_remote_open(client.engine, &key, &whole));
    OK(ferry_completion_new(&done));
    OK(ferry_call_limit(client.context, whole, &limit));
    OK(ferry_call(client.context, whole, 1, 30, FERRY_CALL_FENCE, "body", 4, &reply, 1, done));
    OK(ferry_wait(client.context, done));
    OK(ferry_call(client.context, whole, 2, 0, 0, NULL, 0, NULL, 0, done));
    CHECK(limit >= 800 && reply == 34 && ferry_wait(client.context, done) == FERRY_ERROR_REFUSED);

    OK(ferry_post_operation(client.context, whole, &put, done, &posted));
    OK(ferry_cancel(client.context, done));
    CHECK(posted == FERRY_POSTED_QUEUED && ferry_wait(client.context, done) == FERRY_ERROR_CANCELLED);

    OK(ferry_region_share(region, 8, 8, true, &key));
    OK(ferry_remote_open(client.engine, &key, &part));
    CHECK(ferry_put(client.context, part, 0, bytes, 8, NULL) == FERRY_ERROR_READ_ONLY);
    OK(ferry_region_revoke(region, &key));
    CHECK(ferry_region_revoke(region, &key) == FERRY_ERROR_INVALID);
    ferry_remote_free(part);
    ferry_remote_free(whole);
    ferry_completion_free(done);
    ferry_region_free(region);
}

static void check_server(void)
{
    ferry_message_t *message;
    ferry_server_t *listening;
    ferry_waker_t *waker;
    size_t accepted = 0, rank;
    bool is_near = false;
    char address[32];

    open_side(&server);
    open_side(&client);
    OK(ferry_listen(server.engine, "127.0.0.1:0", SECRET, accept_client, &accepted, &listening));
    sprintf(address, "127.0.0.1:%d", ferry_server_port(listening));
    CHECK(ferry_connect(client.engine, address, "a guess", &rank) == FERRY_ERROR_BOOTSTRAP);
    OK(ferry_connect(client.engine, address, SECRET, &rank));
    ferry_server_free(listening);
    OK(ferry_peer_shares_host(client.engine, rank, &is_near));
    CHECK(accepted == 1 && rank == 1 && is_near);
    check_left_payload();
    check_region();

    OK(ferry_recv_from(server.context, 1, 0, 1000, &message));
    CHECK(!message);
    OK(ferry_waker_new(server.context, &waker));
    ferry_wake(waker);
    OK(ferry_recv_from(server.context, FERRY_ALL_RANKS, 0, UINT64_MAX, &message));
    OK(ferry_engine_remove_peer(server.engine, 1));
    CHECK(!message && ferry_recv_from(server.context, 1, 0, UINT64_MAX, &message) == FERRY_ERROR_PEER_LOST);
    ferry_waker_free(waker);
    ferry_context_free(client.context);
    ferry_context_free(server.context);
    OK(ferry_engine_close(client.engine));
    OK(ferry_engine_close(server.engine));
}

static void add(void *unused, void *into, const void *from, size_t length)
{
    (void)unused;
    for (size_t i = 0; i < length / sizeof(double); i++)
        ((double *)into)[i] += ((const double *)from)[i];
}

static void check_collectives(void)
{
    ferry_context_t *context;
    ferry_parts_t *parts;
    ferry_job_t *job;
    size_t me, size, length;

    OK(ferry_job_init(NULL, NULL, &job));
    OK(ferry_context_new(ferry_job_engine(job), 0, &context));
    me = ferry_job_rank(job), size = ferry_job_size(job);
    double sums[] = {1, (double)me};
    OK(ferry_allreduce(context, ferry_job_world(job), sums, sizeof sums, add, NULL));
    CHECK(sums[0] == size && sums[1] == size * (size - 1) / 2);
    for (int64_t root = FERRY_ALL_RANKS; root < 1; root++) {
        OK(ferry_gather(context, ferry_job_world(job), root, "abcdefgh" + me, me, &parts));
        CHECK(!parts == (root == 0 && me != 0) && !ferry_part(parts, size, NULL));
        for (size_t place = 0; parts && place < size; place++)
            CHECK(memcmp(ferry_part(parts, place, &length), "abcdefgh" + place, place) == 0 && length == place);
        ferry_parts_free(parts);
    }
    ferry_context_free(context);
    OK(ferry_job_finalize(job));
}

int main(void)
{
    check_server();
    check_collectives();
    puts("the server has served");
    return 0;
}
