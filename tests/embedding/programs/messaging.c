/* Messaging for task runtimes, on two ranks. The argument is the transport that must carry it. */
#define _POSIX_C_SOURCE 200809L
#include <ferry.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#define EXPLAIN fprintf(stderr, "last error: %s\n", ferry_last_error())
#include "check.h"
#define OK(call) CHECK((call) == FERRY_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(ferry_last_error(), words))

enum { PLAIN, PLACED, COUNTED };
enum { LENGTH = 300000 };

static ferry_job_t *job;
static const ferry_engine_t *engine;
static ferry_context_t *context;
static ferry_port_t other;
static unsigned char data[LENGTH], landing[LENGTH];
static atomic_int handled;

static ferry_envelope_t envelope(uint16_t tag)
{
    return (ferry_envelope_t){.size = sizeof(ferry_envelope_t), .to = &other, .to_count = 1, .tag = tag};
}

static void expect(const void *bytes, size_t length, uint16_t priority)
{
    ferry_message_t *message;
    size_t got;

    OK(ferry_recv(context, PLAIN, &message));
    const void *payload = ferry_message_payload(message, &got);
    CHECK(got == length && !memcmp(payload, bytes, length));
    CHECK(ferry_message_priority(message) == priority && !ferry_message_address(message, NULL, NULL));
    ferry_message_free(message);
}

static void note(void *statuses, const ferry_context_t *lent, ferry_status_t status)
{
    CHECK(lent);
    ++((int *)statuses)[status];
}

static void payloads(void)
{
    ferry_envelope_t plain = envelope(PLAIN);
    ferry_piece_t pieces[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
    ferry_buffer_t *buffer;
    size_t lent, frame;
    bool congested;

    plain.flags = FERRY_SEND_MORE;
    OK(ferry_send_message(context, &plain, "one", 3));
    OK(ferry_send_pieces(context, &plain, pieces, 3));
    OK(ferry_send_lines(context, &plain, "12..34..56", 2, 4, 3));
    OK(ferry_buffer_new(context, 100, &buffer));
    FAILS(ferry_check_leaks(engine), FERRY_ERROR_INVALID, "1 of context 0");
    memcpy(ferry_buffer_base(buffer), "four", 4);
    OK(ferry_send_buffer(context, &plain, buffer, 4));
    OK(ferry_send_queued(context));
    expect("one", 3, FERRY_PRIORITY_NORMAL);
    expect("abcde", 5, FERRY_PRIORITY_NORMAL);
    expect("123456", 6, FERRY_PRIORITY_NORMAL);
    expect("four", 4, FERRY_PRIORITY_NORMAL);

    OK(ferry_buffer_new(context, 100, &buffer));
    ferry_buffer_free(buffer);
    OK(ferry_buffer_new(context, 100, &buffer));
    FAILS(ferry_send_buffer(context, &plain, buffer, 101), FERRY_ERROR_INVALID, "101 bytes");
    OK(ferry_context_pool(context, NULL, NULL, &lent));
    CHECK(lent == 0);

    OK(ferry_is_congested(context, &plain, &congested));
    OK(ferry_recommended_payload(context, &plain, false, true, &frame));
    CHECK(!congested && frame > 8000 && frame < 65 << 10);
    FAILS(ferry_send_lines(context, &plain, data, 2, SIZE_MAX, 3), FERRY_ERROR_INVALID, "past the end");
    plain.priority = 4;
    FAILS(ferry_send_message(context, &plain, NULL, 0), FERRY_ERROR_INVALID, "priority");
}

static void *place(void *memory, ferry_port_t source, const void *header, size_t header_length, size_t length)
{
    CHECK(source.rank == other.rank && header_length == 2 && !memcmp(header, "hi", 2));
    CHECK(length == LENGTH);
    return memory;
}

static void landings(void)
{
    int statuses[FERRY_ERROR_CORRUPT + 1] = {0};
    ferry_envelope_t placed = envelope(PLACED), addressed = envelope(PLAIN);
    ferry_completion_t *done;
    ferry_message_t *message;
    ferry_region_t *region;
    ferry_address_t ours, all[2], found;
    size_t length;

    OK(ferry_completion_new(&done));
    ferry_listener_t listeners[] = {{FERRY_STAGE_LOCAL, 0, NULL, note, statuses},
                                    {FERRY_STAGE_REMOTE, 0, done, note, statuses}};
    placed.listeners = addressed.listeners = listeners;
    placed.listener_count = addressed.listener_count = 2;
    placed.header = "hi";
    placed.header_length = 2;
    OK(ferry_set_placer(engine, PLACED, place, landing));
    OK(ferry_barrier(context, ferry_job_world(job)));
    OK(ferry_send_in_place(context, &placed, data, LENGTH));
    OK(ferry_recv(context, PLACED, &message));
    CHECK(ferry_message_payload(message, NULL) == landing && !memcmp(landing, data, LENGTH));
    ferry_message_free(message);
    OK(ferry_wait(context, done));

    FAILS(ferry_region_register_kind(engine, (void *)4096, 8, FERRY_MEMORY_CUDA, &region), FERRY_ERROR_INVALID, "cuda");
    memset(landing, 0, LENGTH);
    OK(ferry_region_register_kind(engine, landing, LENGTH, FERRY_MEMORY_HOST, &region));
    OK(ferry_region_address(region, 1, &ours));
    OK(ferry_allgather(context, ferry_job_world(job), &ours, sizeof ours, all));
    all[other.rank].offset += 9;
    addressed.address = &all[other.rank];
    FAILS(ferry_send_message(context, &addressed, data, LENGTH), FERRY_ERROR_RANGE, "outside");
    OK(ferry_send_message(context, &addressed, data, LENGTH - 10));
    OK(ferry_recv(context, PLAIN, &message));
    CHECK(ferry_message_address(message, &found, &length) && found.offset == 10);
    CHECK(length == LENGTH - 10 && !memcmp(landing + 10, data, length));
    ferry_message_free(message);
    OK(ferry_wait(context, done));

    ferry_region_free(region);
    OK(ferry_barrier(context, ferry_job_world(job)));
    OK(ferry_send_message(context, &addressed, data, 8));
    FAILS(ferry_wait(context, done), FERRY_ERROR_STALE, "no longer");
    OK(ferry_job_quiesce(job, context));
    CHECK(statuses[FERRY_OK] == 5 && statuses[FERRY_ERROR_STALE] == 1);
    ferry_completion_free(done);
}

static void count(void *unused, const ferry_context_t *lent, ferry_message_t *message)
{
    CHECK(!unused && lent && ferry_message_priority(message) == FERRY_PRIORITY_URGENT);
    ++handled;
}

static void progress(void)
{
    uint32_t ids[] = {1, 2};
    ferry_port_t all[] = {{other.rank, 1}, {other.rank, 2}, other};
    ferry_envelope_t urgent = envelope(COUNTED);
    ferry_pollers_t *pollers;
    ferry_activity_t *activity = NULL;
    struct pollfd readable = {.events = POLLIN};
    uint64_t nanoseconds;
    bool quiescent;

    OK(ferry_set_handler(engine, COUNTED, count, NULL));
    OK(ferry_pollers_start(engine, 2, ids, 2, &pollers));
    urgent.to = all;
    urgent.to_count = 3;
    urgent.priority = FERRY_PRIORITY_URGENT;
    OK(ferry_send_message(context, &urgent, data, LENGTH));
    OK(ferry_context_descriptor(context, &readable.fd));
    while (handled < 3) {
        OK(ferry_prepare_to_sleep(context, &nanoseconds));
        CHECK(poll(&readable, 1, (int)(nanoseconds / 1000000)) >= 0);
        OK(ferry_progress_for(context, 100000, NULL));
    }
    CHECK(close(readable.fd) == 0);

    if (other.rank == 0)
        OK(ferry_activity_begin(engine, &activity));
    OK(ferry_job_is_quiescent(job, context, &quiescent));
    CHECK(!quiescent);
    ferry_activity_end(activity);
    OK(ferry_job_quiesce(job, context));
    OK(ferry_pollers_check(pollers));
    OK(ferry_pollers_stop(pollers));
    CHECK(handled == 3);
}

int main(int count, char **arguments)
{
    uint64_t batched;

    CHECK(count == 2);
    OK(ferry_job_init(NULL, NULL, &job));
    engine = ferry_job_engine(job);
    other.rank = 1 - ferry_job_rank(job);
    OK(ferry_context_new(engine, 0, &context));
    for (size_t place = 0; place < LENGTH; place++)
        data[place] = (unsigned char)(place % 251);

    payloads();
    landings();
    progress();

    OK(ferry_context_counter(context, arguments[1], "batched", &batched));
    CHECK(batched >= 4);
    OK(ferry_check_leaks(engine));
    ferry_context_free(context);
    OK(ferry_job_finalize(job));
    puts("every message has arrived");
    return 0;
}
