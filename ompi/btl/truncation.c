/* ob1 asks for a get of the whole message even if the receive is shorter. It reports
 * MPI_ERR_TRUNCATE afterwards, but the get would have written past the end of the buffer. */
#include "btl_ferry.h"

#include <stddef.h>

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/base/pml_base_request.h"

/* These are the last fields of ob1's mca_pml_ob1_rdma_frag_t in 4.1 and 5.0, whose header is not
 * installed. ob1 passes the fragment as the callback's data, and its last field as the remote
 * handle. */
typedef struct {
    mca_pml_base_request_t *request;
    uint32_t retries;
    void (*callback)(void);
    uint64_t offset;
    void *local;
    handle_t *local_handle;
    uint64_t address;
} fragment_end_t;

enum { LARGEST_OB1_FRAGMENT = 512 };

size_t room_for_get(void *local, uint64_t address, const handle_t *handle, void *callback_context,
                    void *data)
{
    size_t distance = (uintptr_t)handle - (uintptr_t)data, room;
    const fragment_end_t *end = (const fragment_end_t *)handle - 1;
    const mca_pml_base_request_t *receive;

    /* The gets of other callers are told apart by what a fragment would hold. */
    if (distance <= sizeof(opal_free_list_item_t) + sizeof *end || distance > LARGEST_OB1_FRAGMENT
        || *(void **)((opal_free_list_item_t *)data + 1) != callback_context
        || end->local != local || end->address != address)
        return SIZE_MAX;
    receive = end->request;
    room = receive->req_count * receive->req_datatype->super.size;
    return room > end->offset ? room - end->offset : 0;
}
