/* Every rank draws a ticket from a counter on rank 0, and tells its neighbour.
 *
 *   cc ticket_counter.c -o ticket_counter $(pkg-config --cflags --libs ferry)
 *   ferry run -n 3 -- ./ticket_counter
 */
#include <ferry.h>
#include <stdio.h>
#include <stdlib.h>

enum { TICKET = 0 };

static void check(ferry_status_t status)
{
    if (status != FERRY_OK) {
        fprintf(stderr, "%s\n", ferry_last_error());
        exit(1);
    }
}

int main(void)
{
    const ferry_datatype_t *word = ferry_datatype_scalar(FERRY_I32);
    ferry_job_t *job;
    ferry_window_t *counter;
    ferry_message_t *message;
    int32_t one = 1, ticket;

    check(ferry_job_init(NULL, NULL, &job));
    const ferry_context_t *context = ferry_context_bound(ferry_job_engine(job));
    size_t rank = ferry_job_rank(job);
    ferry_port_t neighbour = {(rank + 1) % ferry_job_size(job), 0};

    check(ferry_window_new(ferry_job_world(job), context, FERRY_FLAVOR_ALLOCATE, NULL,
                           sizeof ticket, sizeof ticket, NULL, &counter));
    check(ferry_window_lock(counter, context, 0, FERRY_LOCK_SHARED, 0));
    check(ferry_window_accumulate_one(counter, context, &one, &ticket, word, 0, 0, FERRY_OP_SUM, NULL));
    check(ferry_window_unlock(counter, context, 0));

    check(ferry_send(context, neighbour, TICKET, NULL, 0, &ticket, sizeof ticket));
    check(ferry_recv(context, TICKET, &message));
    printf("rank %zu drew ticket %d, and its neighbour %d\n", rank, ticket,
           *(const int32_t *)ferry_message_payload(message, NULL));
    ferry_message_free(message);

    check(ferry_window_free(counter, context));
    check(ferry_job_finalize(job));
    return 0;
}
