/* A stand-in for NVIDIA's libcuda.so.1 with one GPU, on which UCX's cuda transports run without any.
 *
 * It keeps the rules that a transport could break. The CPU cannot touch an allocation, most calls
 * need a current context, a copy is made only once somebody has asked for its end, and no copy may
 * leave its allocation. Addresses are used again as soon as they are free. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INVALID = 1, NO_MEMORY = 2, NO_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600, UNSUPPORTED = 801 };

static const size_t ARENA = 16ul << 30, GRAIN = 2 << 20;

typedef struct block {
    struct block *next;
    char *start, *view;
    size_t length;
    /* It is -1 in a block that another process has exported. */
    int descriptor;
    uint64_t id;
} block_t;

typedef struct copy {
    struct copy *next;
    char *to;
    const char *from;
    size_t length;
} copy_t;

typedef struct stream {
    struct stream *next;
    copy_t *first, *last;
    uint64_t started, ended;
} stream_t;

typedef struct {
    stream_t *stream;
    uint64_t position;
} event_t;

typedef union {
    char bytes[64];
    struct {
        int process, descriptor;
        size_t length;
        uint64_t id;
    } of;
} handle_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *arena;
/* In the order of their addresses. */
static block_t *blocks;
static stream_t default_stream, *streams = &default_stream;
static uint64_t ids;
/* Its address is the one context, and its value the number of those who retain that. */
static int primary;
static _Thread_local void *contexts[32];
static _Thread_local int depth, capture_mode;

static void unlock(int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)
#define IN_CONTEXT if (!contexts[depth]) return NO_CONTEXT
#define GIVES(name, parameters, effect) int name parameters { effect; return 0; }
#define ANSWERS(name, code) int name(void) { return code; }

static block_t *block_at(const char *address)
{
    block_t *block = blocks;

    while (block && (size_t)(address - block->start) >= block->length)
        block = block->next;
    return block;
}

/* Returns NULL if these bytes are neither the host's nor in one allocation. */
static char *view(const char *address, size_t length)
{
    block_t *block = block_at(address);

    if (!block)
        return arena && (size_t)(address - arena) < ARENA ? NULL : (char *)address;
    return address + length <= block->start + block->length ? block->view + (address - block->start) : NULL;
}

static void make_one_copy(stream_t *stream)
{
    copy_t *copy = stream->first;

    /* If memory has been unmapped meanwhile, this crashes. */
    memmove(view(copy->to, copy->length), view(copy->from, copy->length), copy->length);
    stream->first = copy->next;
    stream->ended++;
    free(copy);
}

static void drain(stream_t *stream)
{
    while (stream->first)
        make_one_copy(stream);
}

static stream_t *named(stream_t *stream)
{
    return (uintptr_t)stream < 3 ? &default_stream : stream;
}

static int add_block(char **start, size_t length, int descriptor, bool is_own)
{
    block_t **link = &blocks, *block;
    char *mapped;

    if (!arena)
        arena = mmap(NULL, ARENA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (*start = arena; *link && (size_t)((*link)->start - *start) < length; link = &(*link)->next)
        *start = (*link)->start + ((*link)->length + GRAIN - 1) / GRAIN * GRAIN;
    if (length > (size_t)(arena + ARENA - *start)
        || (mapped = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)) == MAP_FAILED) {
        close(descriptor);
        return NO_MEMORY;
    }
    if (!is_own)
        close(descriptor);
    block = malloc(sizeof *block);
    *block = (block_t){*link, *start, mapped, length, is_own ? descriptor : -1, ++ids};
    *link = block;
    return 0;
}

static int remove_block(char *start, bool is_own)
{
    LOCKED;
    block_t **link = &blocks, *block;

    while (*link && (*link)->start != start)
        link = &(*link)->next;
    if (!(block = *link) || is_own != (block->descriptor >= 0))
        return INVALID;
    for (stream_t *stream = streams; is_own && stream; stream = stream->next)
        drain(stream);
    *link = block->next;
    munmap(block->view, block->length);
    if (is_own)
        close(block->descriptor);
    free(block);
    return 0;
}

/* UCX does not hook this one. */
int cuMemAllocAsync_ptsz(char **start, size_t length)
{
    IN_CONTEXT;
    LOCKED;
    int descriptor = memfd_create("gpu", MFD_CLOEXEC);

    return length == 0 || ftruncate(descriptor, length) ? INVALID : add_block(start, length, descriptor, true);
}

int cuMemAlloc_v2(char **start, size_t length)
{
    return cuMemAllocAsync_ptsz(start, length);
}

int cuMemFree_v2(char *start)
{
    return remove_block(start, true);
}

int cuIpcGetMemHandle(handle_t *handle, char *address)
{
    IN_CONTEXT;
    LOCKED;
    block_t *block = block_at(address);

    if (!block || block->descriptor < 0)
        return INVALID;
    *handle = (handle_t){.of = {getpid(), block->descriptor, block->length, block->id}};
    return 0;
}

int cuIpcOpenMemHandle_v2(char **start, handle_t handle)
{
    IN_CONTEXT;
    LOCKED;
    char path[64];
    int descriptor;

    if (handle.of.process == getpid())
        return NO_CONTEXT;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.of.process, handle.of.descriptor);
    descriptor = open(path, O_RDWR | O_CLOEXEC);
    return descriptor < 0 ? INVALID : add_block(start, handle.of.length, descriptor, false);
}

int cuIpcCloseMemHandle(char *start)
{
    IN_CONTEXT;
    return remove_block(start, false);
}

int cuMemGetAddressRange_v2(char **start, size_t *length, char *address)
{
    IN_CONTEXT;
    LOCKED;
    block_t *block = block_at(address);

    if (block && start)
        *start = block->start;
    if (block && length)
        *length = block->length;
    return block ? 0 : NOT_FOUND;
}

/* Returns whether the address is the GPU's. */
static bool describe(void *result, int attribute, char *address)
{
    LOCKED;
    block_t *block = block_at(address);

    switch (attribute) {
    case 1: *(void **)result = block ? &primary : NULL; break;
    case 2: *(int *)result = block ? 2 : 0; break;
    case 7: *(uint64_t *)result = block ? block->id : 0; break;
    case 8: *(int *)result = 0; break;
    case 9: *(int *)result = block ? 0 : -2; break;
    case 10: *(int *)result = block != NULL; break;
    case 11: *(void **)result = block ? block->start : NULL; break;
    case 12: *(size_t *)result = block ? block->length : 0; break;
    case 14:
    case 17: *(uint64_t *)result = 0; break;
    default: fprintf(stderr, "the mock driver lacks the attribute %d\n", attribute), abort();
    }
    return block;
}

int cuPointerGetAttribute(void *result, int attribute, char *address)
{
    return describe(result, attribute, address) ? 0 : INVALID;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **results, char *address)
{
    while (count-- > 0)
        describe(results[count], attributes[count], address);
    return 0;
}

int cuMemcpyAsync(char *to, const char *from, size_t length, stream_t *stream)
{
    IN_CONTEXT;
    LOCKED;
    copy_t *copy;

    if (!view(to, length) || !view(from, length))
        return INVALID;
    stream = named(stream);
    copy = malloc(sizeof *copy);
    *copy = (copy_t){NULL, to, from, length};
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->started++;
    return 0;
}

int cuMemcpy2DAsync_v2(const size_t shape[16], stream_t *stream)
{
    int code = shape[14] > shape[6] || shape[14] > shape[13] ? INVALID : 0;

    for (size_t line = 0; line < shape[15] && code == 0; line++)
        code = cuMemcpyAsync((char *)shape[11] + line * shape[13], (char *)shape[4] + line * shape[6],
                             shape[14], stream);
    return code;
}

int cuStreamCreate(stream_t **stream)
{
    IN_CONTEXT;
    LOCKED;
    *stream = calloc(1, sizeof **stream);
    (*stream)->next = streams;
    streams = *stream;
    return 0;
}

int cuStreamSynchronize(stream_t *stream)
{
    LOCKED;
    drain(named(stream));
    return 0;
}

int cuEventQuery(event_t *event)
{
    LOCKED;
    if (!event->stream || event->stream->ended >= event->position)
        return 0;
    make_one_copy(event->stream);
    return NOT_READY;
}

int cuMemcpy(char *to, const char *from, size_t length)
{
    int code = cuMemcpyAsync(to, from, length, NULL);

    return code ? code : cuStreamSynchronize(NULL);
}

int cuMemcpyDtoDAsync_v2(char *to, const char *from, size_t length, stream_t *stream)
{
    return cuMemcpyAsync(to, from, length, stream);
}

int cuStreamQuery(stream_t *stream)
{
    LOCKED;
    return named(stream)->first ? NOT_READY : 0;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status)
{
    (void)version, (void)flags;
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    if (status)
        *status = *function ? 0 : 1;
    return *function ? 0 : NOT_FOUND;
}

/* clang-format off */
GIVES(cuCtxGetCurrent, (void **context), *context = contexts[depth])
GIVES(cuCtxGetDevice, (int *gpu), IN_CONTEXT; *gpu = 0)
GIVES(cuCtxGetId, (void *context, uint64_t *id), if (!context) IN_CONTEXT; *id = 1)
GIVES(cuCtxPopCurrent_v2, (void **context), IN_CONTEXT; if (context) *context = contexts[depth]; depth--)
GIVES(cuCtxPushCurrent_v2, (void *context), if (context != &primary) return NO_CONTEXT; contexts[++depth] = context)
GIVES(cuCtxSetCurrent, (void *context), depth += depth == 0; contexts[depth] = context)
GIVES(cuCtxSynchronize, (void), IN_CONTEXT; cuStreamSynchronize(NULL))
GIVES(cuDeviceGet, (int *gpu, int number), if (number) return INVALID; *gpu = 0)
GIVES(cuDeviceGetAttribute, (int *value), *value = 0)
GIVES(cuDeviceGetCount, (int *count), *count = 1)
GIVES(cuDeviceGetName, (char *name, int room), snprintf(name, room, "mock GPU"))
GIVES(cuDeviceGetPCIBusId, (char *name, int room), snprintf(name, room, "0000:FE:00.0"))
GIVES(cuDeviceGetUuid_v2, (char *uuid), memset(uuid, 7, 16))
GIVES(cuDevicePrimaryCtxGetState, (int gpu, unsigned *flags, int *is_active), *flags = gpu; *is_active = primary > 0)
GIVES(cuDevicePrimaryCtxRelease_v2, (void), LOCKED; if (primary-- == 0) abort())
GIVES(cuDevicePrimaryCtxRetain, (void **context), LOCKED; primary++; *context = &primary)
GIVES(cuDeviceTotalMem_v2, (size_t *length), *length = ARENA)
GIVES(cuEventCreate, (event_t **event), IN_CONTEXT; *event = calloc(1, sizeof **event))
GIVES(cuEventDestroy_v2, (event_t *event), free(event))
GIVES(cuEventRecord, (event_t *event, stream_t *stream), LOCKED; event->stream = named(stream); event->position = event->stream->started)
GIVES(cuGetErrorString, (int code, const char **text), *text = code == NO_MEMORY ? "out of memory" : "refused by the mock")
GIVES(cuMemHostRegister_v2, (void), IN_CONTEXT)
GIVES(cuMemHostUnregister, (void), IN_CONTEXT)
GIVES(cuStreamDestroy_v2, (stream_t *stream), cuStreamSynchronize(stream))
GIVES(cuThreadExchangeStreamCaptureMode, (int *mode), int old = capture_mode; capture_mode = *mode; *mode = old)

ANSWERS(cuInit, 0) ANSWERS(cuPointerSetAttribute, 0) ANSWERS(cuMemRetainAllocationHandle, INVALID)

/* Libraries import these, but need them only for other kinds of memory. */
#define LACKS(name) ANSWERS(name, UNSUPPORTED)
LACKS(cuDeviceCanAccessPeer) LACKS(cuMemAddressFree) LACKS(cuMemAddressReserve) LACKS(cuMemAllocManaged)
LACKS(cuMemCreate) LACKS(cuMemExportToShareableHandle) LACKS(cuMemGetAccess)
LACKS(cuMemGetAllocationGranularity) LACKS(cuMemGetAllocationPropertiesFromHandle)
LACKS(cuMemImportFromShareableHandle) LACKS(cuMemMap) LACKS(cuMemPoolDestroy) LACKS(cuMemPoolExportPointer)
LACKS(cuMemPoolExportToShareableHandle) LACKS(cuMemPoolGetAccess) LACKS(cuMemPoolImportFromShareableHandle)
LACKS(cuMemPoolImportPointer) LACKS(cuMemPoolSetAccess) LACKS(cuMemRangeGetAttribute) LACKS(cuMemRelease)
LACKS(cuMemSetAccess) LACKS(cuMemUnmap) LACKS(cuMemcpyHtoD_v2) LACKS(cuStreamAddCallback)

/* It also stands in for libnvidia-ml.so.1, without which UCX's module does not load. */
const char *nvmlErrorString(void) { return "refused by the mock"; }
