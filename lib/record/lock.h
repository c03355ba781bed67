/* The lock that keeps timings honest: $KILN_LOCK, by default one for the machine. Timing holds it
 * alone and compiling shares it. Neither starves the other. */
#pragma once

#include "base/error.h"

typedef enum { LOCK_TO_COMPILE, LOCK_TO_TIME } LockMode;

Error machine_lock(LockMode mode);
void machine_unlock(void);
