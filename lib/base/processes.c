#include "base/processes.h"

#include "base/integer.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CHILDREN = 255 };

typedef struct {
    atomic_int next;
    bool results[];
} Queue;

static void work_off(Queue *queue, int count, Piece *piece, void *context)
{
    for (int index; (index = queue->next++) < count;)
        queue->results[index] = piece(index, context);
}

Error share_among_processes(int64_t jobs, int count, Piece *piece, void *context, bool *results)
{
    size_t bytes = sizeof(Queue) + (size_t)count;
    Queue *queue = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (queue == MAP_FAILED)
        return failure("out of memory");
    pid_t children[MOST_CHILDREN];
    int started = 0;
    /* If no more processes can be had, the others do the work. */
    while (started < smaller(smaller(jobs, count) - 1, MOST_CHILDREN) &&
           (children[started] = fork()) >= 0) {
        if (children[started++] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            work_off(queue, count, piece, context);
            _exit(0);
        }
    }
    work_off(queue, count, piece, context);
    while (started > 0)
        started -= waitpid(children[started - 1], NULL, 0) >= 0 || errno != EINTR;
    memcpy(results, queue->results, (size_t)count);
    munmap(queue, bytes);
    return success();
}

Error run_isolated(IsolatedJob *job, void *context)
{
    Error *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return failure("out of memory");
    *shared = failure("a process of kiln's died");
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        Error error = job(context, shared);
        *shared = error;
        _exit(0);
    }
    if (child < 0)
        *shared = failure("cannot start a process: %s", strerror(errno));
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    Error error = WIFSIGNALED(status)
                      ? failure("%s: %s", shared->message, strsignal(WTERMSIG(status)))
                      : *shared;
    munmap(shared, sizeof *shared);
    return error;
}
