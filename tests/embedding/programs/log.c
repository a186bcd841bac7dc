/* Where the lines go of another user of UCX in the process, and ferry's own. */
#include <ferry.h>
#include <ucs/debug/log_def.h>

#define EXPLAIN fprintf(stderr, "%s\n", ferry_last_error())
#include "check.h"

static void count(uint32_t level, const char *source, const char *text, void *lines)
{
    printf("the callback has %u from %s: %s\n", level, source, text);
    ++*(int *)lines;
}

int main(void)
{
    ferry_job_t *job;
    int lines = 0;

    CHECK(ferry_job_init(NULL, NULL, &job) == FERRY_OK);
    ucs_error("first");
    CHECK(ferry_set_log(9, count, &lines) == FERRY_ERROR_INVALID);
    CHECK(ferry_set_log(FERRY_LOG_WARNING, count, &lines) == FERRY_OK);
    ucs_error("second");
    CHECK(lines > 0 && ferry_set_log(0, NULL, NULL) == FERRY_OK);
    ucs_error("third");
    return 0;
}
