#include "database/writer.h"

#include "base/draft.h"
#include "base/lock.h"
#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* NFS remembers for up to a minute what a name stands for, unless it sees the folder change. And it
 * renames over an open file in two steps, between which the name is missing; a compaction holds its
 * draft's lock meanwhile. */
static void catch_up_with_compaction(const char *path, bool missing)
{
    Arena arena = {0};
    const char *draft = locked_draft_path(&arena, path);
    struct statx status;
    statx(AT_FDCWD, arena_format(&arena, "%.*s.", (int)(basename(draft) - draft), draft),
          AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
    int descriptor = missing ? open(draft, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        file_lock(descriptor, draft, true);
        close(descriptor);
    }
    arena_free(&arena);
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

static Error append_under_lock(const char *path, const char *line, size_t length)
{
    int reader = database_lock(path, O_CREAT);
    if (reader < 0 && errno == EBUSY)
        return failure("cannot append to %s: no time is left to get its lock", path);
    if (reader < 0)
        return write_failure("append to", path, errno);
    int writer = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    Error error = writer < 0 ? write_failure("append to", path, errno)
                             : append_line(reader, writer, path, line, length);
    if (writer >= 0 && close(writer) != 0 && !error.failed)
        error = write_failure("append to", path, errno);
    close(reader);
    return error;
}

Error database_open(const char *path, Database *database)
{
    *database = (Database){path, -1};
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        return append_under_lock(path, NULL, 0);
    database->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return write_failure("append to", path, database->descriptor < 0 ? errno : 0);
}

Error database_append(const Database *database, const json_t *record)
{
    size_t length = 0;
    char *line = format_line(record, &length);
    if (!line)
        return failure("cannot write a record as JSON");
    Error error = database->descriptor < 0
                      ? append_under_lock(database->path, line, length)
                      : write_failure("append to", database->path,
                                      write_all(database->descriptor, line, length));
    free(line);
    return error;
}

Error database_close(const Database *database)
{
    if (database->descriptor >= 0 && close(database->descriptor) != 0)
        return write_failure("append to", database->path, errno);
    return success();
}
