/* A whole program: a hash table that counts keys, spread over any number of ranks. An operation is
 * the insertion or the look-up of one key, while all other ranks do the same.
 *
 * A slot is a key and its count. A key takes the first free slot from its hash on, by compare-and-swap. */
#include "common.h"

#include <stdint.h>

enum { SLOTS = 1 << 17, KEYS = 8000, SAMPLES = 5 };

static uint64_t key_of(uint64_t number)
{
    number = (number + 1) * 0x9e3779b97f4a7c15;
    return (number ^ number >> 29) * 0xbf58476d1ce4e5b9 | 1;
}

static int owner_of(uint64_t key)
{
    return (key >> 48) % ranks;
}

static MPI_Aint slot_of(uint64_t key, int try)
{
    return starts[owner_of(key)] + ((key >> 8) + try) % SLOTS * 2 * sizeof key;
}

static void insert(uint64_t key)
{
    static const uint64_t nobody = 0, one = 1;
    uint64_t found;
    int try = -1;

    do {
        MPI_Compare_and_swap(&key, &nobody, &found, MPI_UINT64_T, owner_of(key), slot_of(key, ++try), window);
        MPI_Win_flush(owner_of(key), window);
    } while (found != nobody && found != key);
    MPI_Accumulate(&one, 1, MPI_UINT64_T, owner_of(key), slot_of(key, try) + sizeof key, 1, MPI_UINT64_T,
                   MPI_SUM, window);
}

static void look_up(uint64_t key)
{
    uint64_t slot[2];
    int try = 0;

    do {
        MPI_Get(slot, 2, MPI_UINT64_T, owner_of(key), slot_of(key, try++), 2, MPI_UINT64_T, window);
        MPI_Win_flush(owner_of(key), window);
    } while (slot[0] != 0 && slot[0] != key);
    check(slot[0] == key && slot[1] == (uint64_t)ranks, "every rank has counted the key once");
}

/* Each sample has keys of its own, which each rank takes in another order. */
static void measure(const char *row, void (*operate)(uint64_t key))
{
    double times[SAMPLES];

    for (int sample = 0; sample < SAMPLES; sample++) {
        MPI_Barrier(MPI_COMM_WORLD);
        times[sample] = now();
        for (int i = 0; i < KEYS; i++)
            operate(key_of(sample * KEYS + (i + me * KEYS / ranks) % KEYS));
        MPI_Win_flush_all(window);
        MPI_Barrier(MPI_COMM_WORLD);
        times[sample] = (now() - times[sample]) / KEYS;
    }
    report(row, times, SAMPLES);
}

int main(int argc, char **argv)
{
    start(argv[argc > 0], SLOTS * 2 * sizeof(uint64_t), MPI_THREAD_SINGLE);
    MPI_Win_lock_all(0, window);
    measure("hash_insert", insert);
    measure("hash_look_up", look_up);
    MPI_Win_unlock_all(window);
    return finish();
}
