/* The lock that keeps timings honest: $KILN_LOCK, by default one for the machine. Timing holds it
 * alone and compiling shares it. Neither starves the other.
 *
 * A wait for it, or for a file's lock, is announced on stderr after a second, with the holder's
 * name. It has no end unless a pipeline sets one, in the folder $KILN_WAITS that its stages share:
 *   until    the Unix time in milliseconds after which they give up
 *   gave-up  what the last to do so was waiting for
 *   said.*   what has been announced, so that it is not said by each of them */
#pragma once

#include "base/error.h"

typedef enum { LOCK_TO_COMPILE, LOCK_TO_TIME } LockMode;

Error machine_lock(LockMode mode);
void machine_unlock(void);
/* For a command that times nothing, and whose work must not be lost: where it would give up on the
 * machine's lock, it says so and goes on without. */
void machine_lock_make_optional(void);

/* Takes flock's lock. Returns 0 or an errno, which is EBUSY on giving up. */
int file_lock(int descriptor, const char *path, bool shared);
