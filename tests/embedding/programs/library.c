/* Every part of ferry.h, on two ranks. The argument is the transport that must carry the data. */
#include <ferry.h>

#define EXPLAIN fprintf(stderr, "last error: %s\n", ferry_last_error())
#include "check.h"
#define OK(call) CHECK((call) == FERRY_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(ferry_last_error(), words))

static ferry_job_t *job;
static const ferry_engine_t *engine;
static const ferry_group_t *world;
static ferry_context_t *context;
static size_t rank, other;
static int hook_calls;

static int hook(void *calls)
{
    ++*(int *)calls;
    return 0;
}

static void echo(void *kept, const ferry_context_t *lent, ferry_message_t *message)
{
    size_t length;
    const void *payload = ferry_message_payload(message, &length);

    FAILS(ferry_progress(context, NULL), FERRY_ERROR_IN_USE, "in use");
    OK(ferry_send(lent, ferry_message_source(message), 2, NULL, 0, payload, length));
    OK(ferry_message_keep(lent, message, kept));
}

static void messages(void)
{
    static char text[100000] = "hello";
    ferry_message_t *kept = NULL, *reply = NULL;
    ferry_port_t to = {other, 0};
    size_t length;
    bool taken;

    OK(ferry_set_handler(engine, 1, echo, &kept));
    FAILS(ferry_set_handler(engine, 1, echo, NULL), FERRY_ERROR_IN_USE, "tag 1");
    OK(ferry_post(context, to, 1, "head", 4, text, sizeof text, &taken));
    CHECK(taken);
    while (!reply)
        OK(ferry_try_recv(context, 2, &reply));
    while (!kept)
        OK(ferry_progress(context, NULL));
    CHECK(memcmp(ferry_message_payload(reply, &length), text, sizeof text) == 0);
    CHECK(length == sizeof text && ferry_message_source(kept).rank == other);
    CHECK(memcmp(ferry_message_header(kept, &length), "head", 4) == 0 && length == 4);
    ferry_message_free(kept);
    ferry_message_free(reply);
    OK(ferry_set_handler(engine, 1, NULL, NULL));
    FAILS(ferry_send(context, to, 1, text, 257, NULL, 0), FERRY_ERROR_INVALID, "257");
    FAILS(ferry_send(context, to, 1, NULL, 0, NULL, 1), FERRY_ERROR_INVALID, "`payload` is NULL");
    to.rank = 2;
    FAILS(ferry_send(context, to, 1, NULL, 0, NULL, 0), FERRY_ERROR_RANK, "no rank 2");
}

static void regions(ferry_region_t *region)
{
    uint64_t words[2] = {5, 6}, old = 0;
    uint32_t half = 0;
    ferry_key_t keys[2];
    ferry_remote_t *remote;
    ferry_completion_t *done;
    bool is_done;

    OK(ferry_region_key(region, &keys[rank]));
    OK(ferry_allgather(context, world, &keys[rank], sizeof *keys, keys));
    OK(ferry_remote_open(engine, &keys[other], &remote));
    OK(ferry_completion_new(&done));
    OK(ferry_put(context, remote, 0, words, 16, NULL));
    OK(ferry_fence(context));
    OK(ferry_atomic(context, remote, 0, 8, FERRY_ATOMIC_ADD, 10, NULL, NULL));
    OK(ferry_compare_swap(context, remote, 0, 8, 15, 1, &old, done));
    OK(ferry_atomic(context, remote, 8, 4, FERRY_ATOMIC_OR, 1, &half, done));
    OK(ferry_start_flush(context, other, done));
    OK(ferry_wait(context, done));
    OK(ferry_completion_test(done, &is_done));
    OK(ferry_get(context, remote, 0, words, 16, NULL));
    OK(ferry_flush_local(context, FERRY_ALL_RANKS));
    CHECK(is_done && old == 15 && half == 6 && words[0] == 1 && words[1] == 7);
    FAILS(ferry_put(context, remote, 9, words, 8, NULL), FERRY_ERROR_RANGE, "outside");
    FAILS(ferry_atomic(context, remote, 0, 2, 0, 0, NULL, NULL), FERRY_ERROR_INVALID, "4 or 8");
    FAILS(ferry_atomic(context, remote, 0, 8, 99, 0, NULL, NULL), FERRY_ERROR_INVALID, "`op`");
    OK(ferry_flush(context, other));
    OK(ferry_barrier(context, world));
    CHECK(memcmp(ferry_region_base(region), words, 16) == 0);
    ferry_completion_free(done);
    ferry_remote_free(remote);
    ferry_region_free(region);
}

static void windows(uint32_t flavor, const ferry_context_t *via)
{
    const ferry_datatype_t *word = ferry_datatype_scalar(FERRY_I64);
    int64_t own[6] = {0}, items[3] = {1, 2, 3}, got[3], expected = 3, value = 9;
    size_t starts[2] = {0, 0}, unit = flavor == FERRY_FLAVOR_DYNAMIC ? 8 : 1;
    ferry_extent_t part = {own, sizeof own, 8};
    ferry_datatype_t *every_second;
    ferry_window_t *window;
    ferry_completion_t *done;
    uint64_t seen;
    char hint[8];

    FAILS(ferry_window_new(world, via, flavor, own, sizeof own, 8, rank ? "no_lox=1" : NULL, &window),
          rank ? FERRY_ERROR_CONFIG : FERRY_ERROR_REMOTE, "no_lox");
    OK(ferry_window_new(world, via, flavor, own, sizeof own, 8, "no_locks=yes", &window));
    if (flavor == FERRY_FLAVOR_DYNAMIC) {
        OK(ferry_window_attach(window, own, sizeof own));
        starts[rank] = (size_t)own;
        OK(ferry_allgather(context, world, &starts[rank], sizeof *starts, starts));
    } else {
        OK(ferry_window_extent(window, rank, &part));
    }
    size_t at = starts[other];
    OK(ferry_datatype_hvector(3, 1, 16, word, &every_second));
    OK(ferry_window_fence(window, via, FERRY_NO_PRECEDE));
    OK(ferry_window_put(window, via, items, 3, word, other, at, 1, every_second, NULL));
    OK(ferry_window_fence(window, via, FERRY_NO_SUCCEED));
    OK(ferry_window_post(window, via, &other, 1, 0));
    OK(ferry_window_start(window, via, &other, 1, 0));
    OK(ferry_window_accumulate(window, via, items, 1, word, other, at + unit, 1, word, FERRY_OP_MAX));
    OK(ferry_window_complete(window, via));
    OK(ferry_window_wait(window, via));

    FAILS(ferry_window_lock_all(window, via, 0), FERRY_ERROR_EPOCH, "no_locks");
    OK(ferry_window_set_no_locks(window, false));
    OK(ferry_window_hint(window, "no_locks", hint, sizeof hint));
    CHECK(strcmp(hint, "off") == 0);
    OK(ferry_barrier(context, world));
    OK(ferry_window_lock_all(window, via, 0));
    OK(ferry_window_get(window, via, got, 3, word, other, at, 1, every_second, NULL));
    OK(ferry_window_flush_own(window, via, other));
    CHECK(memcmp(got, items, sizeof got) == 0);
    OK(ferry_window_compare_swap(window, via, &expected, &value, got, word, other, at + 4 * unit, NULL));
    OK(ferry_window_signal(window, via, other, 63, 2));
    OK(ferry_window_wait_signal(window, via, 63, 1, &seen));
    OK(ferry_window_sync(window, via));
    CHECK(seen == 2 && memcmp(part.base, (int64_t[]){1, 1, 2, 0, 9, 0}, sizeof own) == 0);
    OK(ferry_window_flush(window, via, other));
    CHECK(got[0] == 3);
    OK(ferry_barrier(context, world));
    OK(ferry_window_put_bytes(window, via, items, 16, other, at + 3 * unit));
    OK(ferry_window_put_bytes(window, via, NULL, 0, other, at));
    OK(ferry_window_flush(window, via, other));
    OK(ferry_window_accumulate_one(window, via, &value, NULL, word, other, at + 3 * unit, FERRY_OP_SUM, NULL));
    OK(ferry_window_accumulate_one(window, via, &value, &got[0], word, other, at + 3 * unit, FERRY_OP_SUM, NULL));
    OK(ferry_window_accumulate_one(window, via, &value, &got[1], word, other, at + 4 * unit, FERRY_OP_PRODUCT, NULL));
    OK(ferry_completion_new(&done));
    OK(ferry_window_accumulate_one(window, via, NULL, &got[2], word, other, at + 4 * unit, FERRY_OP_NO_OP, done));
    OK(ferry_wait(via ? via : ferry_context_bound(engine), done));
    CHECK(got[2] == 18);
    ferry_completion_free(done);
    OK(ferry_window_flush(window, via, other));
    CHECK(memcmp(got, (int64_t[]){10, 2, 18}, sizeof got) == 0);
    OK(ferry_window_get_bytes(window, via, got, sizeof got, other, at + 2 * unit));
    FAILS(ferry_window_put_bytes(window, via, NULL, 8, other, at), FERRY_ERROR_INVALID, "`source`");
    FAILS(ferry_window_get_bytes(window, via, NULL, 8, other, at), FERRY_ERROR_INVALID, "`result`");
    FAILS(ferry_window_get_bytes(window, via, got, 8, 2, at), FERRY_ERROR_RANK, "rank 2");
    FAILS(ferry_window_accumulate_one(window, via, NULL, got, word, other, at, FERRY_OP_SUM, NULL), FERRY_ERROR_INVALID, "`source`");
    if (flavor != FERRY_FLAVOR_DYNAMIC)
        FAILS(ferry_window_put_bytes(window, via, items, 9, other, 5), FERRY_ERROR_RANGE, "48");
    FAILS(ferry_window_put(window, via, NULL, 1, word, other, at, 1, word, NULL), FERRY_ERROR_INVALID, "`source`");
    FAILS(ferry_window_put(window, via, items, 3, word, other, at, 2, word, NULL), FERRY_ERROR_TYPE, "longer");
    FAILS(ferry_window_free(window, via), FERRY_ERROR_EPOCH, "unlock_all");
    OK(ferry_window_unlock_all(window, via));
    CHECK(memcmp(got, (int64_t[]){2, 19, 18}, sizeof got) == 0);
    ferry_datatype_free(every_second);
    OK(ferry_window_free(window, via));
}

static int gather_by_job(void *data, const void *mine, size_t length, void *all)
{
    return data ? 7 : (int)ferry_allgather(context, world, mine, length, all);
}

/* A second job, and an engine without one, beside the first. */
static void embedders_bootstrap(void)
{
    ferry_bootstrap_t ranks = {sizeof ranks, (uint32_t)rank, 2, gather_by_job, NULL};
    ferry_options_t options = {.size = sizeof options, .name = "ours", .spread = FERRY_SPREAD_LOOPBACK};
    ferry_engine_t *first, *second;
    ferry_group_t *group;
    ferry_job_t *inner;
    int value = rank == 1 ? 42 : 0;

    OK(ferry_job_init(NULL, &ranks, &inner));
    CHECK(ferry_job_rank(inner) == rank && ferry_job_size(inner) == 2);
    OK(ferry_job_finalize(inner));
    OK(ferry_engine_open(&options, &first));
    OK(ferry_engine_open(&options, &second));
    CHECK(first == second);
    OK(ferry_engine_close(second));
    OK(ferry_group_join(first, &ranks, &group));
    OK(ferry_broadcast(ferry_context_bound(first), group, 1, &value, sizeof value));
    CHECK(value == 42);
    OK(ferry_barrier(context, world));
    ferry_group_free(group);
    ranks.data = &ranks;
    FAILS(ferry_group_join(first, &ranks, &group), FERRY_ERROR_BOOTSTRAP, "returned 7");
    OK(ferry_engine_close(first));
    FAILS(ferry_engine_close(first), FERRY_ERROR_INVALID, "closed");
}

static void options_grow(void)
{
    struct {
        ferry_options_t known;
        int newer;
    } later = {{.size = sizeof later}, 1};
    ferry_options_t options = {.config = "contxts=1", .spread = 99};
    ferry_engine_t *unused;

    FAILS(ferry_engine_open(&later.known, &unused), FERRY_ERROR_INVALID, "newer");
    FAILS(ferry_engine_open(&options, &unused), FERRY_ERROR_INVALID, "size");
    /* An older caller has no `spread`. */
    options.size = offsetof(ferry_options_t, progress_hook);
    FAILS(ferry_engine_open(&options, &unused), FERRY_ERROR_CONFIG, "contexts");
    FAILS(ferry_config_check("stats=perhaps"), FERRY_ERROR_CONFIG, "perhaps");
}

int main(int argc, char **argv)
{
    static uint64_t own[2];
    ferry_options_t options = {.size = sizeof options, .progress_hook = hook, .hook_data = &hook_calls};
    ferry_region_t *region;
    uint64_t on_lane, on_all;

    CHECK(argc == 2);
    options_grow();
    OK(ferry_job_init(&options, NULL, &job));
    engine = ferry_job_engine(job), world = ferry_job_world(job);
    rank = ferry_job_rank(job), other = 1 - rank;
    OK(ferry_context_new(engine, FERRY_ANY_CONTEXT, &context));
    messages();
    OK(ferry_engine_counter(engine, argv[1], "messages", &on_lane));
    OK(ferry_engine_counter(engine, NULL, "messages", &on_all));
    CHECK(on_lane > 0 && on_lane == on_all);
    OK(ferry_region_allocate(engine, 16, &region));
    regions(region);
    OK(ferry_region_register(engine, own, sizeof own, &region));
    regions(region);
    for (uint32_t flavor = 0; flavor < 4; flavor++) {
        windows(flavor, NULL);
        windows(flavor, context);
    }
    embedders_bootstrap();
    CHECK(hook_calls > 0);
    ferry_context_free(context);
    OK(ferry_job_finalize(job));
    printf("rank %zu is content with ferry %s\n", rank, ferry_version());
    return 0;
}
