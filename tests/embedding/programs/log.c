/* Where the lines go of another user of UCX in the process, and ferry's own. */
#include <ferry.h>
#include <uct/api/uct.h>

#define EXPLAIN fprintf(stderr, "%s\n", ferry_last_error())
#include "check.h"

static void count(uint32_t level, const char *source, const char *text, void *lines)
{
    printf("the callback has %u from %s: %s\n", level, source, text);
    ++*(int *)lines;
}

/* UCX logs an error for a value that it cannot read. */
static void misconfigure_ucx(const char *value)
{
    uct_component_h *components;
    uct_md_config_t *config;
    unsigned components_count;

    CHECK(uct_query_components(&components, &components_count) == UCS_OK);
    for (unsigned place = 0; place < components_count; place++) {
        if (uct_md_config_read(components[place], NULL, NULL, &config) != UCS_OK)
            continue;
        uct_config_modify(config, "HUGETLB_MODE", value);
        uct_config_release(config);
    }
    uct_release_component_list(components);
}

int main(void)
{
    ferry_job_t *job;
    int lines = 0;

    CHECK(ferry_job_init(NULL, NULL, &job) == FERRY_OK);
    misconfigure_ucx("first");
    CHECK(ferry_set_log(9, count, &lines) == FERRY_ERROR_INVALID);
    CHECK(ferry_set_log(FERRY_LOG_WARNING, count, &lines) == FERRY_OK);
    misconfigure_ucx("second");
    CHECK(lines > 0 && ferry_set_log(0, NULL, NULL) == FERRY_OK);
    misconfigure_ucx("third");
    return 0;
}
