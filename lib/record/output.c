#include "record/output.h"

#include "base/draft.h"
#include "base/file.h"
#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a line that seems torn is given to be finished by a writer that takes no lock. */
enum { GRACE_MICROSECONDS = 20000 };

/* ASCII becomes UTF-16 by gaining a zero byte on one side of each character. */
int write_encoded(int descriptor, Encoding encoding, const char *ascii, size_t length)
{
    if (encoding == ENCODING_UTF8)
        return write_all(descriptor, ascii, length);
    char *wide = calloc(length, 2);
    if (!wide)
        return ENOMEM;
    for (size_t index = 0; index < length; index++)
        wide[(2 * index) + (encoding == ENCODING_UTF16_BIG)] = ascii[index];
    int problem = write_all(descriptor, wide, 2 * length);
    free(wide);
    return problem;
}

static off_t size_of(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? status.st_size : 0;
}

static bool ends_with_newline(int reader, Encoding encoding, off_t size)
{
    char last[2] = {0};
    off_t width = encoding == ENCODING_UTF8 ? 1 : 2;
    return size % width == 0 && pread(reader, last, (size_t)width, size - width) == width &&
           last[encoding == ENCODING_UTF16_BIG] == '\n';
}

/* Returns 0 or an errno. */
static int end_torn_line(int reader, int writer, Encoding encoding)
{
    off_t size = size_of(reader);
    for (off_t before = -1; size != before; size = size_of(reader)) {
        if (size == 0 || ends_with_newline(reader, encoding, size))
            return 0;
        before = size;
        usleep(GRACE_MICROSECONDS);
    }
    int problem = encoding != ENCODING_UTF8 && size % 2 != 0 ? write_all(writer, "", 1) : 0;
    return problem ? problem : write_encoded(writer, encoding, "\n", 1);
}

/* A closed pipe needs no message. */
static Error write_failure(const char *action, const char *name, int problem)
{
    if (problem == 0)
        return success();
    if (problem == EPIPE)
        return failure("%s", "");
    return failure("cannot %s %s: %s", action, name, strerror(problem));
}

/* Both descriptors are of one regular file. With no line, it only checks the kind of file. */
static Error append_line(int reader, int writer, const char *name, const char *line, size_t length)
{
    char start[SIGNATURE_BYTES];
    ssize_t count = pread(reader, start, sizeof start, 0);
    Error foreign = count > 0 ? check_holds_records("it", start, (size_t)count) : success();
    if (foreign.failed)
        return failure("cannot append to %s: %s", name, foreign.message);
    if (!line)
        return success();
    Encoding encoding = count >= 2 ? encoding_of(start) : ENCODING_UTF8;
    int problem = end_torn_line(reader, writer, encoding);
    return write_failure("append to", name,
                         problem ? problem : write_encoded(writer, encoding, line, length));
}

/* With `>> db.jsonl`, stdout may follow a torn line. It is not locked here, since the user may be
 * holding that very lock on our behalf with flock(1). */
static Error write_to_stdout(const char *line, size_t length)
{
    if (fflush(stdout) != 0)
        return write_failure("write", "the output", errno);
    struct stat status;
    int flags = fcntl(STDOUT_FILENO, F_GETFL);
    bool appending = flags >= 0 && (flags & O_APPEND) && fstat(STDOUT_FILENO, &status) == 0 &&
                     S_ISREG(status.st_mode);
    int reader = appending ? open("/proc/self/fd/1", O_RDONLY | O_CLOEXEC) : -1;
    if (reader < 0)
        return write_failure("write", "the output", write_all(STDOUT_FILENO, line, length));
    Error error = append_line(reader, STDOUT_FILENO, "the output", line, length);
    close(reader);
    return error;
}

Error record_write(const json_t *record)
{
    size_t length = 0;
    char *line = format_line(record, &length);
    Error error = line ? write_to_stdout(line, length) : failure("cannot write a record as JSON");
    free(line);
    return error;
}

Error record_write_text(const char *text, size_t text_length)
{
    size_t length = 0;
    char *line = format_text(text, text_length, &length);
    Error error = line ? write_to_stdout(line, length) : failure("cannot write a record as JSON");
    free(line);
    return error;
}

bool is_file_at(int descriptor, const char *path)
{
    struct stat own;
    struct stat named;
    return fstat(descriptor, &own) == 0 && stat(path, &named) == 0 && own.st_dev == named.st_dev &&
           own.st_ino == named.st_ino;
}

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
