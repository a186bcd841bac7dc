/* Puts, gets and atomics of every type, on the heap and on a variable, with and without a context. */

#include "check.h"

static _Alignas(16) char variable[256];
static uint64_t signal_word;
static shmem_ctx_t context;

static void clear(void *memory)
{
    shmem_ctx_quiet(context);
    shmem_barrier_all();
    memset(memory, 0, sizeof variable);
    signal_word = 0;
    shmem_barrier_all();
}

#define TRANSFERS(T)                                                                       \
    {                                                                                      \
        T *at = memory, out[3] = {1, 2, (T)(me + 3)}, in[6] = {0};                         \
        clear(memory);                                                                     \
        shmem_put(at, out, 3, next);                                                       \
        shmem_p(context, at + 3, (T)7, next);                                              \
        shmem_iput(at + 4, out, 3, 2, 2, next);                                            \
        shmem_put_nbi(context, at + 8, out, 1, next);                                      \
        shmem_put_signal(at + 9, out, 2, &signal_word, 5, SHMEM_SIGNAL_SET, next);         \
        shmem_fence();                                                                     \
        shmem_put_signal_nbi(at + 11, out, 1, &signal_word, 2, SHMEM_SIGNAL_ADD, next);    \
        shmem_ctx_quiet(context);                                                          \
        CHECK(shmem_signal_wait_until(&signal_word, SHMEM_CMP_GT, 5) == 7);                \
        shmem_barrier_all();                                                               \
        T last = (T)(previous + 3), all[] = {1, 2, last, 7, 1, 0, 0, last, 1, 1, 2, 1, 0}; \
        for (int i = 0; i < 13; i++)                                                       \
            CHECK(at[i] == all[i]);                                                        \
        shmem_get(in, at + 1, 2, next);                                                    \
        shmem_iget(context, in + 2, at + 3, 2, 4, 2, next);                                \
        shmem_get_nbi(in + 5, (const T *)at, 1, next);                                     \
        shmem_quiet();                                                                     \
        CHECK(in[0] == 2 && in[1] == out[2] && in[2] == 7 && in[3] == 0);                  \
        CHECK(in[4] == out[2] && in[5] == 1 && shmem_g(at + 3, next) == 7);                \
    }

#define SWAPS(T)                                                        \
    {                                                                   \
        T *at = (T *)memory + 1, old;                                   \
        clear(memory);                                                  \
        shmem_atomic_set(at, (T)-3, next);                              \
        shmem_fence();                                                  \
        CHECK(shmem_atomic_swap(at, (T)4, next) == (T)-3);              \
        shmem_atomic_swap_nbi(context, &old, at, (T)5, next);           \
        shmem_ctx_quiet(context);                                       \
        CHECK(old == 4 && shmem_atomic_fetch(context, at, next) == 5);  \
        CHECK(shmem_g(at - 1, next) == 0 && shmem_g(at + 1, next) == 0); \
    }

#define ARITHMETIC(T)                                                   \
    SWAPS(T)                                                            \
    {                                                                   \
        T *at = memory, old;                                            \
        CHECK(shmem_atomic_compare_swap(at, (T)1, (T)9, next) == 0);    \
        CHECK(shmem_atomic_compare_swap(at, (T)0, (T)-1, next) == 0);   \
        CHECK(shmem_atomic_fetch_inc(at, next) == (T)-1);               \
        CHECK(shmem_atomic_fetch_add(context, at, (T)10, next) == 0);   \
        shmem_atomic_inc(at, next);                                     \
        shmem_atomic_add(at, (T)100, next);                             \
        shmem_fence();                                                  \
        shmem_atomic_compare_swap_nbi(&old, at, (T)111, (T)2, next);    \
        shmem_quiet();                                                  \
        CHECK(old == 111 && shmem_atomic_fetch(at, next) == 2);         \
    }

#define BITWISE(T)                                                      \
    ARITHMETIC(T)                                                       \
    {                                                                   \
        T *at = (T *)memory + 3, old;                                   \
        shmem_atomic_or(at, (T)0x3c, next);                             \
        shmem_fence();                                                  \
        CHECK(shmem_atomic_fetch_and(at, (T)0x0f, next) == 0x3c);       \
        CHECK(shmem_atomic_fetch_xor(at, (T)0x06, next) == 0x0c);       \
        shmem_atomic_fetch_or_nbi(&old, at, (T)0x03, next);             \
        shmem_quiet();                                                  \
        CHECK(old == 0x0a && shmem_atomic_fetch(at, next) == 0x0b);     \
    }

static void typed(void *memory)
{
    TRANSFERS(char) TRANSFERS(signed char) TRANSFERS(unsigned char) TRANSFERS(short)
    TRANSFERS(unsigned short) TRANSFERS(int) TRANSFERS(unsigned) TRANSFERS(long)
    TRANSFERS(size_t) TRANSFERS(long long) TRANSFERS(unsigned long long) TRANSFERS(float)
    TRANSFERS(double) TRANSFERS(long double)
    SWAPS(float) SWAPS(double) ARITHMETIC(long long)
    BITWISE(int32_t) BITWISE(uint32_t) BITWISE(int64_t) BITWISE(uint64_t)
    BITWISE(unsigned long long)
}

static void sized_and_deprecated(char *memory)
{
    void (*puts[])(void *, const void *, size_t, int) =
        {shmem_putmem, shmem_put8, shmem_put16, shmem_put32, shmem_put64, shmem_put128};
    const size_t widths[] = {1, 1, 2, 4, 8, 16};
    char ones[64];
    memset(ones, 1, sizeof ones);
    for (int i = 0; i < 6; i++) {
        clear(memory);
        puts[i](memory, ones, 3, next);
        puts[i](NULL, NULL, 0, next);
        shmem_barrier_all();
        CHECK(strlen(memory) == 3 * widths[i]);
    }
    clear(memory);
    int *at = (int *)memory;
    CHECK(shmem_int_finc(at, next) == 0 && shmem_fadd(at, 2, next) == 1);
    CHECK(shmem_int_cswap(at, 3, 8, next) == 3 && shmem_swap(at, 1, next) == 8);
    shmem_int_wait(at, 0);

    /* The older names are used with the newer types too. */
    size_t *wide = (size_t *)memory + 1;
    shmem_set(wide, 4, next);
    shmem_fence();
    CHECK(shmem_size_fadd(wide, 2, next) == 4 && shmem_fetch(wide, next) == 6);
}

int main(void)
{
    start(SHMEM_THREAD_SINGLE);
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) == 0);
    void *memories[] = {shmem_malloc(sizeof variable), variable};
    for (int i = 0; i < 2; i++) {
        typed(memories[i]);
        sized_and_deprecated(memories[i]);
    }
    return finish();
}
