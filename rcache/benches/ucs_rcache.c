/* The rows of rcache.rs on UCX's ucs_rcache, with the same addresses in the same order.
 * Usage: ucs_rcache ENTRIES LOOKUPS ROUNDS SMALL_SET. Prints the version, then ns for each row. */

#include <stdint.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
#include <uct/api/version.h>

#define BASE (1UL << 44)
#define STEP 7919

static ucs_rcache_t *cache;
static size_t page, entries, lookups, rounds;

static ucs_status_t reg(void *context, ucs_rcache_t *rcache, void *arg,
                        ucs_rcache_region_t *region, uint16_t flags)
{
    return UCS_OK;
}

static void dereg(void *context, ucs_rcache_t *rcache, ucs_rcache_region_t *region) {}

static void dump(void *context, ucs_rcache_t *rcache, ucs_rcache_region_t *region, char *text,
                 size_t max)
{
    snprintf(text, max, "-");
}

static void check(ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "ucs_rcache: %s\n", ucs_status_string(status));
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void *buffer(size_t index)
{
    return (void *)(BASE + index * 4 * page);
}

static void touch(void *address)
{
    ucs_rcache_region_t *region;
#if UCT_API >= UCT_VERSION(1, 17)
    check(ucs_rcache_get(cache, address, page, page, PROT_READ, NULL, &region));
#else
    check(ucs_rcache_get(cache, address, page, PROT_READ, NULL, &region));
#endif
    ucs_rcache_region_put(cache, region);
}

struct job {
    size_t set;
    double ns;
};

static void *hits(void *argument)
{
    struct job *job = argument;
    void **set = malloc(job->set * sizeof *set);
    if (set == NULL)
        check(UCS_ERR_NO_MEMORY);
    for (size_t i = 0; i < job->set; i++)
        set[i] = buffer(i * STEP % entries);
    size_t passes = (lookups + job->set - 1) / job->set;
    double start = now();
    for (size_t pass = 0; pass < passes; pass++)
        for (size_t i = 0; i < job->set; i++)
            touch(set[i]);
    job->ns = (now() - start) / (passes * job->set);
    free(set);
    return NULL;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times)
{
    qsort(times, rounds, sizeof *times, ascending);
    return times[rounds / 2];
}

static double median_hits(size_t set, int threads)
{
    double times[rounds];
    for (size_t round = 0; round < rounds; round++) {
        struct job jobs[2] = {{set, 0}, {set, 0}};
        pthread_t other;
        if (threads == 2 && pthread_create(&other, NULL, hits, &jobs[1]) != 0)
            check(UCS_ERR_NO_RESOURCE);
        hits(&jobs[0]);
        if (threads == 2)
            pthread_join(other, NULL);
        times[round] = jobs[0].ns > jobs[1].ns ? jobs[0].ns : jobs[1].ns;
    }
    return median(times);
}

static double median_misses(void)
{
    double times[rounds];
    size_t count = lookups / 20, next = entries;
    for (size_t round = 0; round < rounds; round++) {
        double start = now();
        for (size_t i = 0; i < count; i++)
            touch(buffer(next++));
        times[round] = (now() - start) / count;
    }
    return median(times);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        check(UCS_ERR_INVALID_PARAM);
    page = sysconf(_SC_PAGESIZE);
    entries = atol(argv[1]);
    lookups = atol(argv[2]);
    rounds = atol(argv[3]);
    size_t small = atol(argv[4]);

    /* No two buffers overlap, so the merge callback of newer versions is never called. */
    static const ucs_rcache_ops_t ops = {.mem_reg = reg, .mem_dereg = dereg, .dump_region = dump};
    ucs_rcache_params_t params = {
        .region_struct_size = sizeof(ucs_rcache_region_t),
#if UCT_API < UCT_VERSION(1, 17)
        .alignment = page,
        .max_alignment = page,
#endif
        .ucm_events = UCM_EVENT_VM_UNMAPPED,
        .ucm_event_priority = 1000,
        .ops = &ops,
        .flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
        .max_regions = entries,
        .max_size = SIZE_MAX,
        .max_unreleased = SIZE_MAX,
    };
#if UCT_API >= UCT_VERSION(1, 21)
    params.flags |= UCS_RCACHE_FLAG_NEED_LRU_LOCK;
#endif
    check(ucs_rcache_create(&params, "bench", NULL, &cache));
    for (size_t i = 0; i < entries; i++)
        touch(buffer(i));

    printf("%s\n", UCT_VERNO_STRING);
    printf("%f\n", median_hits(1, 1));
    printf("%f\n", median_hits(small, 1));
    printf("%f\n", median_hits(small, 2));
    /* UCX has no fronts, so two of the rows are the same for it. */
    for (int row = 0; row < 2; row++)
        printf("%f\n", median_hits(entries, 1));
    printf("%f\n", median_misses());
    ucs_rcache_destroy(cache);
    return 0;
}
