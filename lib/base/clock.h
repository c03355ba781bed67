/* The clock that every --deadline is read against. */
#pragma once

#include <time.h>

/* Since 1970. It is safe in a signal's handler. */
static inline double unix_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec * 1e-9);
}
