/* Rank 1 finalizes with a lock that rank 0 waits for. */
#include <ferry.h>

#define EXPLAIN fprintf(stderr, "%s\n", ferry_last_error())
#include "../embedding/programs/check.h"

int main(void) {
    ferry_job_t *job;
    ferry_window_t *window;
    ferry_message_t *message;
    CHECK(ferry_job_init(NULL, NULL, &job) == FERRY_OK);
    const ferry_context_t *context = ferry_context_bound(ferry_job_engine(job));
    CHECK(ferry_window_new(ferry_job_world(job), NULL, FERRY_FLAVOR_ALLOCATE, NULL, 8, 1, NULL,
                           &window) == FERRY_OK);
    if (ferry_job_rank(job) == 1) {
        CHECK(ferry_window_lock(window, NULL, 1, FERRY_LOCK_EXCLUSIVE, 0) == FERRY_OK);
        CHECK(ferry_send(context, (ferry_port_t){0, 0}, 0, NULL, 0, NULL, 0) == FERRY_OK);
        CHECK(ferry_recv(context, 0, &message) == FERRY_OK);
        CHECK(ferry_job_finalize(job) == FERRY_ERROR_EPOCH);
    } else {
        CHECK(ferry_recv(context, 0, &message) == FERRY_OK);
        CHECK(ferry_send(context, (ferry_port_t){1, 0}, 0, NULL, 0, NULL, 0) == FERRY_OK);
        const ferry_datatype_t *byte = ferry_datatype_scalar(FERRY_U8);
        char got;
        ferry_status_t status = ferry_window_lock(window, NULL, 1, FERRY_LOCK_EXCLUSIVE, 0);
        if (!status) status = ferry_window_get(window, NULL, &got, 1, byte, 1, 0, 1, byte, NULL);
        if (!status) status = ferry_window_flush(window, NULL, 1);
        CHECK(status == FERRY_ERROR_PEER_LOST);
    }
    EXPLAIN;
    return 0;
}
