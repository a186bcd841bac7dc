/* OpenSHMEM's puts and gets from and to the memory of NVIDIA's driver, on two PEs. */
#include <shmem.h>

#define EXPLAIN
#include "../../embedding/programs/check.h"
#include "cuda.h"

enum { LENGTH = 300000 };

static char ours[LENGTH], back[LENGTH], global[LENGTH];

int main(void)
{
    shmem_init();
    /* No hook tells of this call. */
    char *device = cuda_allocate("cuMemAllocAsync_ptsz", 2 * LENGTH);
    char *symmetric[] = {shmem_malloc(LENGTH), global};
    int other = 1 - shmem_my_pe();

    for (size_t round = 0; round < 4; round++) {
        size_t length = round < 2 ? 8 : LENGTH;

        for (size_t at = 0; at < LENGTH; at++)
            ours[at] = (char)(at % 251 + round + other);
        cuda_copy(device, ours, length);
        shmem_putmem(symmetric[round % 2], device, length, other);
        shmem_barrier_all();
        shmem_getmem_nbi(device + LENGTH, symmetric[round % 2], length, other);
        shmem_barrier_all();
        cuda_copy(back, device + LENGTH, length);
        CHECK(memcmp(back, ours, length) == 0);
    }
    shmem_finalize();
    puts("the GPU's bytes have arrived");
    return 0;
}
