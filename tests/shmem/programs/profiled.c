/* Replaces a function as a profiler does. It is C89 and C++ too. */

#include <pshmem.h>
#include <shmemx.h>
#include <stdio.h>

static int calls, value;

void shmem_int_atomic_inc(int *dest, int pe)
{
    calls++;
    pshmem_int_atomic_inc(dest, pe);
}

int main(void)
{
    shmem_init();
    shmem_pcontrol(1, "anything");
    shmem_int_atomic_inc(&value, 0);
    shmem_int_inc(&value, 0);
    shmem_finalize();
    printf("%d call seen, value %d\n", calls, value);
    return 0;
}
