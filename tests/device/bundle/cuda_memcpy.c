/* Prints the nanoseconds that cudaMemcpy takes for the given number of bytes within a GPU. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* These spare the build CUDA's headers. */
int cudaMalloc(void **memory, size_t length);
int cudaMemcpy(void *to, const void *from, size_t length, int kind);
int cudaDeviceSynchronize(void);
const char *cudaGetErrorString(int code);

enum { DEVICE_TO_DEVICE = 3, COPIES = 500 };

static void check(int code)
{
    if (code != 0) {
        fprintf(stderr, "cuda-memcpy: %s\n", cudaGetErrorString(code));
        exit(1);
    }
}

static double nanoseconds(void *to, void *from, size_t length)
{
    struct timespec start, end;

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < COPIES; i++)
        check(cudaMemcpy(to, from, length, DEVICE_TO_DEVICE));
    check(cudaDeviceSynchronize());
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / COPIES;
}

int main(int argc, char **argv)
{
    size_t length = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    void *from, *to;

    check(cudaMalloc(&from, length));
    check(cudaMalloc(&to, length));
    nanoseconds(to, from, length);
    printf("%.0f\n", nanoseconds(to, from, length));
    return 0;
}
