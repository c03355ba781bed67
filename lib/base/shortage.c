#include "base/shortage.h"

#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SMALL_BYTES = 1 << 20, HANDLER_STACK_BYTES = 64 << 10, USUAL_STACK_BYTES = 8 << 20 };

static uintptr_t stack_start;

bool memory_ran_out(void)
{
    if (errno == ENOMEM)
        return true;
    void *probe =
        mmap(NULL, SMALL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe == MAP_FAILED || munmap(probe, SMALL_BYTES) != 0;
}

bool stack_is_small(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < USUAL_STACK_BYTES;
}

bool stack_ran_out(const siginfo_t *crash)
{
    return crash->si_code > 0 && stack_start - (uintptr_t)crash->si_addr < USUAL_STACK_BYTES &&
           stack_is_small();
}

void become_expendable(CrashHandler *at_crash, void (*at_exit)(void))
{
    stack_start = (uintptr_t)__builtin_frame_address(0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        write_all(score, "1000", 4);
        close(score);
    }
    static char stack[HANDLER_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = at_crash,
                               .sa_flags = SA_SIGINFO | SA_RESETHAND | SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    (void)atexit(at_exit);
}
