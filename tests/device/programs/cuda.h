/* Memory from NVIDIA's driver, for programs that are built without CUDA. It needs check.h. */
#include <dlfcn.h>
#include <stdint.h>

/* Each argument of these calls fits a register. */
static void call_driver(const char *name, uintptr_t first, uintptr_t second, uintptr_t third)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    int (*function)(uintptr_t, uintptr_t, uintptr_t);

    CHECK(library && (*(void **)&function = dlsym(library, name)));
    CHECK(function(first, second, third) == 0);
}

static void *cuda_allocate(const char *call, size_t length)
{
    void *context, *memory;

    call_driver("cuInit", 0, 0, 0);
    call_driver("cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0, 0);
    call_driver("cuCtxSetCurrent", (uintptr_t)context, 0, 0);
    call_driver(call, (uintptr_t)&memory, length, 0);
    return memory;
}

static void cuda_copy(void *to, const void *from, size_t length)
{
    call_driver("cuMemcpy", (uintptr_t)to, (uintptr_t)from, length);
    call_driver("cuCtxSynchronize", 0, 0, 0);
}
