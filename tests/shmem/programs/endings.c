/* An old-style program, which never finalizes. Arguments: how it ends, and with what status. */

#include <mpp/shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static long answer, never;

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
        /* The others have left main by now. */
        usleep(50000);
        printf("got %ld\n", shmem_long_g(&answer, 1));
    }
    return 0;
}
