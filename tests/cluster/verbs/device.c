/* Device memory through the C API, on two ranks. device.rs says what stands in for a device. */
#define _GNU_SOURCE
#include <ferry.h>
#include <sys/mman.h>

#define EXPLAIN fprintf(stderr, "last error: %s\n", ferry_last_error())
#include "../../embedding/programs/check.h"
#define OK(call) CHECK((call) == FERRY_OK)
#define REFUSED(call, kind) CHECK((call) == FERRY_ERROR_INVALID && strstr(ferry_last_error(), kind))

enum { PAGE = 4096 };

int main(void)
{
    char *device = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char back[PAGE];
    ferry_options_t options = {.size = sizeof options, .config = "transports=self,rc_verbs,ud_verbs"};
    ferry_job_t *job;
    ferry_context_t *context;
    ferry_region_t *region;
    ferry_remote_t *remote;
    ferry_key_t ours, all[2];

    OK(ferry_job_init(&options, NULL, &job));
    const ferry_engine_t *engine = ferry_job_engine(job);
    int rank = ferry_job_rank(job);
    ferry_port_t other = {.rank = 1 - rank};
    ferry_envelope_t envelope = {.size = sizeof envelope, .to = &other, .to_count = 1};

    CHECK(device != MAP_FAILED);
    memset(device, 'a' + rank, PAGE);
    REFUSED(ferry_region_register_kind(engine, device, PAGE, FERRY_MEMORY_ROCM, &region), "rocm");
    OK(ferry_region_register_kind(engine, device, 2 * PAGE, FERRY_MEMORY_CUDA, &region));
    CHECK(mprotect(device, 2 * PAGE, PROT_NONE) == 0);
    OK(ferry_context_new(engine, 0, &context));
    OK(ferry_region_key(region, &ours));
    OK(ferry_allgather(context, ferry_job_world(job), &ours, sizeof ours, all));
    OK(ferry_remote_open(engine, &all[other.rank], &remote));

    OK(ferry_put(context, remote, PAGE, device, PAGE, NULL));
    OK(ferry_flush(context, other.rank));
    OK(ferry_get(context, remote, PAGE, back, PAGE, NULL));
    OK(ferry_flush(context, other.rank));
    CHECK(back[0] == 'a' + rank && back[PAGE - 1] == back[0]);
    REFUSED(ferry_send_message(context, &envelope, device, 8), "cuda");
    REFUSED(ferry_send_lines(context, &envelope, device, 2, 4, 3), "cuda");
    REFUSED(ferry_atomic(context, remote, 0, 8, FERRY_ATOMIC_ADD, 1, NULL, NULL), "cuda");

    OK(ferry_barrier(context, ferry_job_world(job)));
    ferry_remote_free(remote);
    ferry_region_free(region);
    ferry_context_free(context);
    OK(ferry_job_finalize(job));
    puts("the device's bytes have arrived");
    return 0;
}
