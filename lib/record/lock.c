/* Two bytes of one file, under fcntl's locks: those belong to a process, so a forked child never
 * holds them and they go when it dies. Everyone passes a turnstile before taking the lock itself,
 * and holds it while waiting, so a stream of sharers cannot keep a timer out, nor the reverse. */
#include "record/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BYTE_TURNSTILE, BYTE_LOCK };

static int lock_file = -1;

static const char *lock_path(void)
{
    const char *path = getenv("KILN_LOCK");
    /* Not under $TMPDIR, which differs between users. */
    return path && *path ? path : "/tmp/kiln.lock";
}

/* In a sticky folder O_CREAT is refused on another user's file, so it is tried only second. */
static int open_for_everyone(const char *path)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0 || errno != ENOENT)
        return file;
    mode_t mask = umask(0);
    file = open(path, O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    umask(mask);
    return file < 0 && errno == EEXIST ? open(path, O_RDWR | O_CLOEXEC) : file;
}

static bool set_byte(int byte, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    while (fcntl(lock_file, F_SETLKW, &range) != 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}

Error machine_lock(LockMode mode)
{
    if (lock_file < 0)
        lock_file = open_for_everyone(lock_path());
    if (lock_file < 0)
        return failure("cannot open the lock %s: %s; set KILN_LOCK to a file that you can write",
                       lock_path(), strerror(errno));
    bool taken = set_byte(BYTE_TURNSTILE, F_WRLCK) &&
                 set_byte(BYTE_LOCK, mode == LOCK_TO_TIME ? F_WRLCK : F_RDLCK);
    int cause = errno;
    set_byte(BYTE_TURNSTILE, F_UNLCK);
    return taken ? success() : failure("cannot lock %s: %s", lock_path(), strerror(cause));
}

void machine_unlock(void)
{
    if (lock_file >= 0)
        set_byte(BYTE_LOCK, F_UNLCK);
}
