/* An old-style program, which never finalizes. Arguments: how it ends, and with what status. */

#include <mpp/shmem.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static long answer, never, leaver;

static int is_running(long pid)
{
    char path[64], state = 0;
    FILE *file;

    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    if (!(file = fopen(path, "r")))
        return 0;
    if (fscanf(file, "%*d %*s %c", &state) != 1)
        state = 0;
    fclose(file);
    return state == 'R';
}

int main(int argc, char **argv)
{
    const char *ending = argv[1];
    int status = atoi(argv[argc - 1]);
    start_pes(0);
    answer = 40 + _my_pe() + 1;
    shmem_barrier_all();
    if (strstr(ending, "exit")) {
        if (_my_pe() != 1)
            shmem_wait(&never, 0);
        printf("last words");
        if (strcmp(ending, "global_exit") == 0)
            shmem_global_exit(status);
        exit(status);
    }
    if (_my_pe() == 0) {
        if (strcmp(ending, "fork") == 0 && fork() == 0)
            exit(0);
        wait(NULL);
        /* PE 1 leaves main, and then it either waits for this one or is gone. */
        shmem_wait(&leaver, 0);
        while (is_running(leaver))
            sched_yield();
        printf("got %ld\n", shmem_long_g(&answer, 1));
    } else if (_my_pe() == 1) {
        shmem_long_p(&leaver, getpid(), 0);
        shmem_quiet();
    }
    return 0;
}
