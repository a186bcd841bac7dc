/* A host with signal handlers of its own, which loads the library late: host LIBRARY CONFIG. */
#include <dlfcn.h>
#include <ferry.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(condition) \
    if (!(condition)) return printf("line %d: %s\n", __LINE__, #condition), 1

static void on_fault(int signal) {
    static const char words[] = "the host's handler ran\n";
    _exit(signal != SIGSEGV || write(1, words, sizeof words - 1) < 0);
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    signal(SIGSEGV, on_fault);
    signal(SIGBUS, on_fault);
    signal(SIGHUP, SIG_IGN);
    struct sigaction before[32], after;
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);

    void *library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library);
    __typeof__(ferry_job_init) *init;
    __typeof__(ferry_job_finalize) *finalize;
    *(void **)&init = dlsym(library, "ferry_job_init");
    *(void **)&finalize = dlsym(library, "ferry_job_finalize");
    ferry_options_t options = {.size = sizeof options, .config = arguments[2]};
    ferry_job_t *job;
    CHECK(init(&options, NULL, &job) == FERRY_OK && finalize(job) == FERRY_OK);
    CHECK(init(&options, NULL, &job) == FERRY_OK);

    for (int number = 1; number < 32; number++) {
        sigaction(number, NULL, &after);
        CHECK(after.sa_handler == before[number].sa_handler);
    }
    fflush(stdout);
    raise(SIGHUP);
    raise(SIGSEGV);
    return 1;
}
