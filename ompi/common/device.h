/* This header is for memory that the host takes for a GPU's while ferry does not, as when UCX was
 * built without CUDA. ferry would touch it with the CPU. */
#ifndef FERRY_OMPI_DEVICE_H
#define FERRY_OMPI_DEVICE_H

#include "host.h"

#include <string.h>

#include "opal/datatype/opal_convertor.h"

#if OMPI_MAJOR_VERSION >= 5

#include "opal/mca/accelerator/base/base.h"

#define HOST_KNOWS_GPUS true
#define GETS_FROM_GPUS MCA_BTL_FLAGS_ACCELERATOR_GET

static inline bool host_has_gpus(void)
{
    return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name, "null");
}

static inline bool host_sees_gpu_at(const void *address)
{
    uint64_t flags = 0;
    int gpu;

    return opal_accelerator.check_addr(address, &gpu, &flags) > 0
           && !(flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY);
}

static inline bool host_copies(void *to, const void *from, size_t length)
{
    return opal_accelerator.mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID, MCA_ACCELERATOR_NO_DEVICE_ID, to,
                                     from, length, MCA_ACCELERATOR_TRANSFER_UNSPEC)
           == OPAL_SUCCESS;
}

/* Tells whether the CPU can read the data where it lies, in one piece. */
static inline bool is_in_place(const opal_convertor_t *convertor)
{
    return !opal_convertor_need_buffers(convertor) && !opal_convertor_on_device(convertor);
}

#else

#define HOST_KNOWS_GPUS OPAL_CUDA_SUPPORT
#define GETS_FROM_GPUS MCA_BTL_FLAGS_CUDA_GET
#define host_has_gpus() OPAL_CUDA_SUPPORT
#define is_in_place(convertor) (!opal_convertor_need_buffers(convertor))

#if OPAL_CUDA_SUPPORT
#include "opal/datatype/opal_datatype_cuda.h"
#define host_sees_gpu_at(address) opal_cuda_check_bufs((char *)(address), NULL)
#define host_copies(to, from, length) (opal_cuda_memcpy_sync(to, from, length) != NULL)
#else
#define host_sees_gpu_at(address) false
#define host_copies(to, from, length) false
#endif

#endif

static inline bool is_unknown_to_ferry(const void *address)
{
    return host_sees_gpu_at(address) && ferry_memory_kind(address) == FERRY_MEMORY_HOST;
}

#endif
