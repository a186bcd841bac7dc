/* The heap's calls, direct pointers, and the variables of the executable. */

#include "check.h"

long initialised = 5, zeroed[1 << 18];
static const long constant = 77;

static void variables(void)
{
    static long in_function;
    long on_stack = 0, *all[] = {&initialised, &zeroed[0], &zeroed[(1 << 18) - 1], &in_function};
    for (int i = 0; i < 4; i++) {
        shmem_long_p(all[i], 100 * i + me, next);
        shmem_barrier_all();
        CHECK(*all[i] == 100 * i + previous && shmem_addr_accessible(all[i], next));
    }
    CHECK(shmem_long_g(&constant, next) == 77 && shmem_ptr(&initialised, me) == &initialised);
    CHECK(!shmem_addr_accessible(&on_stack, next) && !shmem_ptr(&on_stack, me));
    CHECK(!shmem_addr_accessible(&initialised, pes) && !shmem_ptr(&initialised, -1));
    CHECK(shmem_pe_accessible(pes - 1) && !shmem_pe_accessible(pes) && !shmem_pe_accessible(-1));
}

static void pointers(void)
{
    int *word = shmem_malloc_with_hints(sizeof *word, SHMEM_MALLOC_ATOMICS_REMOTE);
    int *theirs = shmem_ptr(word, next);
    int is_shared = shmem_team_translate_pe(SHMEM_TEAM_WORLD, next, SHMEM_TEAM_SHARED) >= 0;
    CHECK((theirs != NULL) == is_shared);
    if (theirs)
        *theirs = 50 + me;
    shmem_sync_all();
    CHECK(!theirs || *word == 50 + previous);
    shmem_free(word);
}

static void heap(void)
{
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_malloc((size_t)1 << 50));
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2) && !shmem_align(24, 8));
    shmem_free(NULL);

    char *block = shmem_realloc(NULL, 100), *neighbour = shmem_malloc(100);
    memset(block, 0xff, 100);
    shmem_putmem(neighbour, "text", 5, next);
    CHECK(shmem_realloc(neighbour, 100000) == neighbour && strcmp(neighbour, "text") == 0);
    CHECK(!shmem_realloc(block, (size_t)1 << 50));
    shmem_char_p(block + 99, 'x', next);
    char *moved = shmem_realloc(block, 1000);
    CHECK(moved != block && moved[99] == 'x' && shmem_char_g(moved + 99, next) == 'x');

    char *zeros = shmem_calloc(10, 10);
    CHECK(zeros == block && shmem_char_g(zeros + 99, next) == 0 && zeros[0] == 0);
    CHECK(!shmem_realloc(moved, 0));

    for (size_t alignment = 8; alignment <= 16 << 20; alignment *= 8) {
        int *aligned = shmem_align(alignment, sizeof *aligned);
        CHECK(aligned && (uintptr_t)aligned % alignment == 0);
        shmem_int_p(aligned, me, next);
        shmem_barrier_all();
        CHECK(*aligned == previous);
    }
}

int main(void)
{
    start(SHMEM_THREAD_FUNNELED);
    variables();
    pointers();
    heap();
    return finish();
}
