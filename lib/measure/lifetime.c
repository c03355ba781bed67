#include "measure/lifetime.h"

#include "base/problems.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define HEARTBEAT_SECONDS 0.5

static volatile sig_atomic_t status_so_far;
static double end_time;

double lifetime_left(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return end_time ? end_time - (double)now.tv_sec - ((double)now.tv_nsec * 1e-9) : INFINITY;
}

static void meet_deadline(int number)
{
    (void)number;
    _exit(status_so_far);
}

static void beat(int number)
{
    if (lifetime_left() <= 0)
        meet_deadline(number);
    if (write(STDOUT_FILENO, "\n", 1) != 1)
        _exit(1);
}

static void set_alarm(void (*handler)(int), double seconds, bool repeated)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    struct timeval delay = {(time_t)seconds, (suseconds_t)(fmod(seconds, 1) * 1e6)};
    struct itimerval timer = {.it_value = delay};
    if (repeated)
        timer.it_interval = delay;
    setitimer(ITIMER_REAL, &timer, NULL);
}

void lifetime_begin(double deadline, bool heartbeat)
{
    /* A shell starts a background job with SIGINT ignored. */
    (void)signal(SIGINT, SIG_DFL);
    end_time = deadline;
    double left = lifetime_left();
    if (left < 1e-3)
        meet_deadline(0);
    if (heartbeat) {
        beat(0);
        set_alarm(beat, HEARTBEAT_SECONDS, true);
    } else if (left < 1e8) {
        set_alarm(meet_deadline, left, false);
    }
}

Error write_whole(const json_t *record, bool failing)
{
    sigset_t all;
    sigset_t before;
    poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    Error error = record_write(record);
    if (failing && !problem_was_skipped())
        status_so_far = 1;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return error;
}
