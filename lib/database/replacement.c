#include "database/replacement.h"

#include "base/integer.h"
#include "base/lock.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A writer gets PATIENCE pauses in which to finish. */
enum { PAUSE_MICROSECONDS = 5000, PATIENCE = 400 };

/* NFS remembers for up to a minute what a name stands for, unless it sees the folder change. And it
 * renames over an open file in two steps, between which the name is missing; a compaction holds its
 * draft's lock meanwhile. */
static void catch_up_with_compaction(const char *path, bool missing)
{
    SCOPED_ARENA(arena);
    const char *draft = locked_draft_path(&arena, path);
    struct statx status;
    statx(AT_FDCWD, arena_format(&arena, "%.*s.", (int)(basename(draft) - draft), draft),
          AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
    int descriptor = missing ? open(draft, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        file_lock(descriptor, draft, true);
        close(descriptor);
    }
}

/* It is not opened for writing, so that a compaction can tell those who wait from those who write.
 * NFS, though, locks only a file that is. Where there are no locks, O_APPEND must do. */
int database_lock(const char *path, int flags)
{
    for (int mode = O_RDONLY;;) {
        int descriptor = open(path, mode | O_CLOEXEC);
        if (descriptor < 0 && errno == ENOENT) {
            catch_up_with_compaction(path, true);
            descriptor = open(path, mode | flags | O_CLOEXEC, 0666);
        }
        if (descriptor < 0)
            return -1;
        int problem = file_lock(descriptor, path, false);
        if (problem == EBUSY) {
            close(descriptor);
            errno = problem;
            return -1;
        }
        if (mode == O_RDWR)
            catch_up_with_compaction(path, false);
        if (problem == EBADF && mode == O_RDONLY)
            mode = O_RDWR;
        else if (is_file_at(descriptor, path))
            return descriptor;
        close(descriptor);
    }
}

static Error left_alone(const Replacement *replacement, const char *cause)
{
    return failure("cannot rewrite %s, so it is left as it was: %s", replacement->path, cause);
}

/* Whether a lease was refused for the file system's own reasons, which says nothing of writers.
 * NFSv4 grants one only under a delegation from the server, and SMB only under an oplock. */
static bool refuses_leases(const Replacement *replacement)
{
    struct statfs system;
    if (fstatfs(replacement->old, &system) == 0 && system.f_type == NFS_SUPER_MAGIC)
        return true;
    /* If it took a descriptor for writing to lock the file, the writer is this process. */
    if ((fcntl(replacement->old, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return true;
    if (!replacement->fresh.temporary)
        return false;
    int alone = replacement->fresh.descriptor; /* nobody else opens it until it is in place */
    fcntl(alone, F_SETSIG, SIGURG);
    bool refused = fcntl(alone, F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN;
    fcntl(alone, F_SETLEASE, F_UNLCK);
    return refused;
}

/* The old file's size, taken at a moment when nobody has it open for writing; or -1 if there is no
 * such moment within `pauses`. Linux grants a read lease only then. */
static int64_t settled_size(Replacement *replacement, int64_t pauses)
{
    /* The holder of a lease is signalled when someone opens the file. This one is ignored. */
    fcntl(replacement->old, F_SETSIG, SIGURG);
    while (fcntl(replacement->old, F_SETLEASE, F_RDLCK) != 0) {
        replacement->unwatched |= errno != EAGAIN || refuses_leases(replacement);
        if (replacement->unwatched)
            break;
        if (pauses-- == 0)
            return -1;
        usleep(PAUSE_MICROSECONDS);
    }
    int64_t size = lseek(replacement->old, 0, SEEK_END);
    fcntl(replacement->old, F_SETLEASE, F_UNLCK);
    return size;
}

static Error in_use(const Replacement *replacement)
{
    return left_alone(replacement, "another process has it open for writing, as with >>; wait for "
                                   "that to end, or have it write through 'kiln append'");
}

static Error create_fresh(Arena *arena, Replacement *replacement, const struct stat *old)
{
    int problem = draft_open(arena, replacement->real_path, 0600, true, &replacement->fresh);
    if (problem)
        return left_alone(replacement,
                          failure("cannot make a file beside it: %s", strerror(problem)).message);
    struct stat fresh;
    if (fstat(replacement->fresh.descriptor, &fresh) == 0 && fresh.st_uid != old->st_uid &&
        fresh.st_gid != old->st_gid)
        return left_alone(replacement, "the new file could have neither its owner nor its group");
    return success();
}

static Error copy_encoding(Replacement *replacement)
{
    char first[2] = {0};
    if (pread(replacement->old, first, sizeof first, 0) == sizeof first)
        replacement->encoding = encoding_of(first);
    if (replacement->encoding == ENCODING_UTF8)
        return success();
    const char *mark = replacement->encoding == ENCODING_UTF16_BIG ? "\xfe\xff" : "\xff\xfe";
    int problem = write_all(replacement->fresh.descriptor, mark, 2);
    return problem ? left_alone(replacement, strerror(problem)) : success();
}

Error replacement_open(Arena *arena, const char *path, Replacement *replacement)
{
    *replacement = (Replacement){.path = path, .old = -1, .fresh.descriptor = -1};
    struct stat status;
    replacement->real_path = realpath(path, arena_alloc(arena, PATH_MAX));
    if (!replacement->real_path || stat(path, &status) != 0 || access(path, W_OK) != 0)
        return failure("cannot rewrite %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return failure("cannot rewrite %s: it is not a regular file", path);
    replacement->old = database_lock(replacement->real_path, 0);
    if (replacement->old < 0)
        return left_alone(replacement,
                          errno == EBUSY ? "no time is left to get its lock" : strerror(errno));
    TRY(create_fresh(arena, replacement, &status));
    replacement->size = settled_size(replacement, PATIENCE);
    if (replacement->size < 0)
        return in_use(replacement);
    /* Unseen, writers are kept out by locks alone. The new file's covers what is carried over. */
    if (replacement->unwatched && flock(replacement->fresh.descriptor, LOCK_EX) != 0)
        return left_alone(replacement, "its file system has no locks, so a 'kiln append' could be "
                                       "lost; compact a copy on another");
    return copy_encoding(replacement);
}

Error replacement_add(const Replacement *replacement, const char *text, size_t length)
{
    for (size_t i = 0; replacement->encoding != ENCODING_UTF8 && i < length; i++)
        if ((unsigned char)text[i] >= 0x80)
            return left_alone(replacement, "it is UTF-16, with damaged lines that would not "
                                           "survive; convert it to UTF-8 with iconv first");
    int problem = write_encoded(replacement->fresh.descriptor, replacement->encoding, text, length);
    if (problem == 0 && (length == 0 || text[length - 1] != '\n'))
        problem = write_encoded(replacement->fresh.descriptor, replacement->encoding, "\n", 1);
    return problem ? left_alone(replacement, strerror(problem)) : success();
}

/* Copies what the old file has gained, in one write. Returns 0 or an errno. */
static int carry_over(Arena *arena, Replacement *replacement, int64_t size)
{
    int64_t start = round_up(replacement->size, replacement->encoding == ENCODING_UTF8 ? 1 : 2);
    replacement->size = size;
    if (size <= start)
        return 0;
    size_t length = (size_t)(size - start);
    char *bytes = arena_alloc(arena, length);
    if (pread(replacement->old, bytes, length, start) != (ssize_t)length)
        return EIO;
    int problem = write_all(replacement->fresh.descriptor, bytes, length);
    return problem == 0 && fsync(replacement->fresh.descriptor) != 0 ? errno : problem;
}

Error replacement_commit(Arena *arena, Replacement *replacement)
{
    if (fsync(replacement->fresh.descriptor) != 0)
        return left_alone(replacement, strerror(errno));
    int64_t size = settled_size(replacement, PATIENCE);
    if (size < 0)
        return in_use(replacement);
    if (size < replacement->size || !is_file_at(replacement->old, replacement->real_path))
        return left_alone(replacement, "another process has rewritten it meanwhile");
    int problem = carry_over(arena, replacement, size);
    if (problem == 0)
        problem = draft_commit(&replacement->fresh);
    if (problem)
        return left_alone(replacement, strerror(problem));
    flock(replacement->old, LOCK_UN);

    /* Someone may have opened the old file just before the rename, or be doing so now. */
    usleep(4 * PAUSE_MICROSECONDS);
    problem = carry_over(arena, replacement, settled_size(replacement, INT64_MAX));
    if (problem)
        return failure("cannot append to %s what was written while it was being replaced: %s",
                       replacement->path, strerror(problem));
    return success();
}

void replacement_close(Replacement *replacement)
{
    draft_close(&replacement->fresh);
    if (replacement->old >= 0)
        close(replacement->old);
}
