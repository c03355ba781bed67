#include "record/replacement.h"

#include "base/integer.h"
#include "base/text.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A writer gets PATIENCE pauses in which to finish. */
enum { PAUSE_MICROSECONDS = 5000, PATIENCE = 400, LARGEST_ACL = 4096 };

static Error left_alone(const Replacement *replacement, const char *cause)
{
    return failure("cannot rewrite %s, so it is left as it was: %s", replacement->path, cause);
}

/* The old file's size, taken at a moment when nobody has it open for writing; or -1 if there is no
 * such moment within `pauses`. Linux grants a read lease only then. */
static int64_t settled_size(Replacement *replacement, int64_t pauses)
{
    /* The holder of a lease is signalled when someone opens the file. This one is ignored. */
    fcntl(replacement->old, F_SETSIG, SIGURG);
    while (fcntl(replacement->old, F_SETLEASE, F_RDLCK) != 0) {
        replacement->unwatched |= errno != EAGAIN;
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

/* Only root can give a file away, so another user's file keeps just its group. */
static Error copy_permissions(const Replacement *replacement)
{
    static const char acl_name[] = "system.posix_acl_access";
    struct stat status;
    if (fstat(replacement->old, &status) != 0)
        return left_alone(replacement, strerror(errno));
    if (fchown(replacement->fresh, status.st_uid, status.st_gid) != 0 &&
        fchown(replacement->fresh, (uid_t)-1, status.st_gid) != 0 && status.st_uid != geteuid())
        return left_alone(replacement, "the new file could have neither its owner nor its group");
    char acl[LARGEST_ACL];
    ssize_t length = fgetxattr(replacement->old, acl_name, acl, sizeof acl);
    if (length > 0 && fsetxattr(replacement->fresh, acl_name, acl, (size_t)length, 0) != 0)
        return left_alone(replacement, strerror(errno));
    /* A file system without modes refuses this, and then there is nothing to keep. */
    fchmod(replacement->fresh, status.st_mode & ALLPERMS);
    return success();
}

/* The name is fixed, so that the next attempt removes what a killed one left. The lock guards it.
 */
static Error create_fresh(Arena *arena, Replacement *replacement)
{
    const char *name = strrchr(replacement->real_path, '/') + 1;
    const char *temporary = arena_format(arena, "%.*s.%s.new", (int)(name - replacement->real_path),
                                         replacement->real_path, name);
    unlink(temporary);
    replacement->fresh = open(temporary, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (replacement->fresh < 0)
        return left_alone(replacement, failure("%s: %s", temporary, strerror(errno)).message);
    replacement->temporary = temporary;
    return copy_permissions(replacement);
}

static Error copy_encoding(Replacement *replacement)
{
    char first[2] = {0};
    if (pread(replacement->old, first, sizeof first, 0) == sizeof first)
        replacement->encoding = encoding_of(first);
    if (replacement->encoding == ENCODING_UTF8)
        return success();
    const char *mark = replacement->encoding == ENCODING_UTF16_BIG ? "\xfe\xff" : "\xff\xfe";
    int problem = write_encoded(replacement->fresh, ENCODING_UTF8, mark, 2);
    return problem ? left_alone(replacement, strerror(problem)) : success();
}

Error replacement_open(Arena *arena, const char *path, Replacement *replacement)
{
    *replacement = (Replacement){.path = path, .old = -1, .fresh = -1};
    struct stat status;
    replacement->real_path = realpath(path, arena_alloc(arena, PATH_MAX));
    if (!replacement->real_path || stat(path, &status) != 0 || access(path, W_OK) != 0)
        return failure("cannot rewrite %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return failure("cannot rewrite %s: it is not a regular file", path);
    replacement->old = database_lock(replacement->real_path, 0);
    if (replacement->old < 0)
        return left_alone(replacement, strerror(errno));
    replacement->size = settled_size(replacement, PATIENCE);
    if (replacement->size < 0)
        return in_use(replacement);
    TRY(create_fresh(arena, replacement));
    return copy_encoding(replacement);
}

Error replacement_add(const Replacement *replacement, const char *text, size_t length)
{
    for (size_t i = 0; replacement->encoding != ENCODING_UTF8 && i < length; i++)
        if ((unsigned char)text[i] >= 0x80)
            return left_alone(replacement, "it is UTF-16, with damaged lines that would not "
                                           "survive; convert it to UTF-8 with iconv first");
    int problem = write_encoded(replacement->fresh, replacement->encoding, text, length);
    if (problem == 0 && (length == 0 || text[length - 1] != '\n'))
        problem = write_encoded(replacement->fresh, replacement->encoding, "\n", 1);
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
    int problem = write_encoded(replacement->fresh, ENCODING_UTF8, bytes, length);
    return problem == 0 && fsync(replacement->fresh) != 0 ? errno : problem;
}

Error replacement_commit(Arena *arena, Replacement *replacement)
{
    if (fsync(replacement->fresh) != 0)
        return left_alone(replacement, strerror(errno));
    int64_t size = settled_size(replacement, PATIENCE);
    if (size < 0)
        return in_use(replacement);
    if (size < replacement->size || !is_file_at(replacement->old, replacement->real_path))
        return left_alone(replacement, "another process has rewritten it meanwhile");
    int problem = carry_over(arena, replacement, size);
    if (problem == 0 && rename(replacement->temporary, replacement->real_path) != 0)
        problem = errno;
    if (problem)
        return left_alone(replacement, strerror(problem));
    replacement->temporary = NULL;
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
    if (replacement->temporary)
        unlink(replacement->temporary);
    if (replacement->fresh >= 0)
        close(replacement->fresh);
    if (replacement->old >= 0)
        close(replacement->old);
}
