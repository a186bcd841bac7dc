/* A GPU's memory through the C API, on two ranks. */
#include <ferry.h>

#define EXPLAIN fprintf(stderr, "last error: %s\n", ferry_last_error())
#include "../../embedding/programs/check.h"
#define OK(call) CHECK((call) == FERRY_OK)
#define REFUSED(call, words) CHECK((call) == FERRY_ERROR_INVALID && strstr(ferry_last_error(), words))

enum { LENGTH = 100000, PLAIN = 0, PLACED };

static ferry_context_t *context;
static ferry_port_t other;
/* The first third is this rank's data, and the others take what arrives. */
static char *device;
static char ours[LENGTH], theirs[LENGTH];

static void expect(const void *on_gpu, const void *bytes, size_t length)
{
    static char copy[LENGTH];

    CHECK(ferry_memory_kind(on_gpu) == FERRY_MEMORY_CUDA);
    OK(ferry_copy(copy, on_gpu, length));
    CHECK(memcmp(copy, bytes, length) == 0);
}

static void *place(void *memory, ferry_port_t source, const void *header, size_t header_length,
                   size_t length)
{
    (void)source, (void)header, (void)header_length, (void)length;
    return memory;
}

static void receive(uint16_t tag, const void *bytes, size_t length)
{
    ferry_message_t *message;
    const void *payload;
    size_t arrived;

    OK(ferry_recv(context, tag, &message));
    payload = ferry_message_payload(message, &arrived);
    CHECK(arrived == length);
    if (tag == PLACED)
        expect(payload, bytes, length);
    else
        CHECK(memcmp(payload, bytes, length) == 0);
    ferry_message_free(message);
}

static void messages(void)
{
    ferry_envelope_t envelope = {.size = sizeof envelope, .to = &other, .to_count = 1};
    ferry_piece_t pieces[] = {{device, 5}, {ours + 5, 4}};
    bool is_taken = false;

    OK(ferry_send(context, other, PLACED, NULL, 0, device, LENGTH));
    receive(PLACED, theirs, LENGTH);
    OK(ferry_send_message(context, &envelope, device, 8));
    receive(PLAIN, theirs, 8);
    OK(ferry_send_pieces(context, &envelope, pieces, 2));
    receive(PLAIN, theirs, 9);
    OK(ferry_send_lines(context, &envelope, device, 1, 4, 3));
    receive(PLAIN, (char[]){theirs[0], theirs[4], theirs[8]}, 3);
    while (!is_taken)
        OK(ferry_post(context, other, PLAIN, NULL, 0, device, 20, &is_taken));
    receive(PLAIN, theirs, 20);
    REFUSED(ferry_send(context, other, PLAIN, device, 8, NULL, 0), "GPU's");
}

static void window(const ferry_group_t *world)
{
    ferry_window_t *window;

    OK(ferry_window_new(world, context, FERRY_FLAVOR_ALLOCATE, NULL, LENGTH, 1, "window_memory=cuda",
                        &window));
    OK(ferry_window_fence(window, context, 0));
    OK(ferry_window_put_bytes(window, context, device, LENGTH, other.rank, 0));
    OK(ferry_window_fence(window, context, 0));
    expect(ferry_window_base(window), theirs, LENGTH);
    OK(ferry_window_free(window, context));
}

int main(void)
{
    ferry_job_t *job;
    ferry_region_t *region, *part;
    ferry_remote_t *remote;
    ferry_key_t key, keys[2];

    CHECK(ferry_gpu_count() == 0);
    OK(ferry_job_init(NULL, NULL, &job));
    const ferry_engine_t *engine = ferry_job_engine(job);
    const ferry_group_t *world = ferry_job_world(job);

    other.rank = 1 - ferry_job_rank(job);
    for (size_t at = 0; at < LENGTH; at++) {
        ours[at] = (char)(at % 251 + 1 - other.rank);
        theirs[at] = (char)(at % 251 + other.rank);
    }
    CHECK(ferry_gpu_count() == 2 && ferry_memory_kind(ours) == FERRY_MEMORY_HOST);
    OK(ferry_context_new(engine, 0, &context));
    OK(ferry_context_set_gpu(context, 0));
    REFUSED(ferry_region_allocate_on_gpu(engine, 2, 8, &region), "no GPU 2");
    OK(ferry_region_allocate_on_gpu(engine, 0, 3 * LENGTH, &region));
    device = ferry_region_base(region);
    OK(ferry_copy(device, ours, LENGTH));
    OK(ferry_set_placer(engine, PLACED, place, device + 2 * LENGTH));
    OK(ferry_region_register_kind(engine, device + LENGTH, LENGTH, FERRY_MEMORY_CUDA, &part));
    OK(ferry_region_key(part, &key));
    REFUSED(ferry_allgather(context, world, device, sizeof key, keys), "GPU's");
    OK(ferry_allgather(context, world, &key, sizeof key, keys));
    OK(ferry_remote_open(engine, &keys[other.rank], &remote));

    OK(ferry_put(context, remote, 0, device, LENGTH, NULL));
    OK(ferry_flush(context, other.rank));
    OK(ferry_barrier(context, world));
    expect(device + LENGTH, theirs, LENGTH);
    messages();
    window(world);

    ferry_remote_free(remote);
    ferry_region_free(part);
    ferry_region_free(region);
    ferry_context_free(context);
    OK(ferry_job_finalize(job));
    puts("the GPU's bytes have arrived");
    return 0;
}
