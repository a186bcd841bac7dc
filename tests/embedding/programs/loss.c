/* Rank 1 dies, and rank 0 is told. */
#include <ferry.h>
#include <signal.h>

#define EXPLAIN fprintf(stderr, "last error: %s\n", ferry_last_error())
#include "check.h"
#define OK(call) CHECK((call) == FERRY_OK)

static void note(void *calls, const ferry_context_t *lent, size_t rank, const char *cause)
{
    CHECK(lent && rank == 1 && strstr(cause, "rank 1 is lost"));
    ++*(int *)calls;
}

int main(void)
{
    ferry_job_t *job;
    ferry_loss_listener_t *kept, *removed;
    ferry_message_t *message;
    int calls = 0;

    OK(ferry_job_init(NULL, NULL, &job));
    const ferry_engine_t *engine = ferry_job_engine(job);
    const ferry_context_t *context = ferry_context_bound(engine);
    if (ferry_job_rank(job) == 1) {
        OK(ferry_recv(context, 0, &message));
        raise(SIGKILL);
    }
    OK(ferry_on_loss(engine, note, &calls, &kept));
    OK(ferry_on_loss(engine, note, &calls, &removed));
    ferry_loss_listener_free(removed);
    OK(ferry_check_peer(engine, 1));
    OK(ferry_send(context, (ferry_port_t){.rank = 1}, 0, NULL, 0, NULL, 0));
    CHECK(ferry_recv(context, 0, &message) == FERRY_ERROR_PEER_LOST);
    CHECK(calls == 1 && ferry_check_peer(engine, 1) == FERRY_ERROR_PEER_LOST);
    ferry_loss_listener_free(kept);
    ferry_job_free(job);
    puts("the callback has run once");
    return 0;
}
