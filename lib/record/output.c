#include "record/output.h"

#include "record/lines.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Jansson prints 0.1 as 0.10000000000000001. Copies the number at `from` to `to`, with fewer
 * digits if they give the same double, and returns how many characters it wrote. */
static size_t copy_number(char *to, const char *from, size_t length)
{
    bool is_real = strcspn(from, ".e") < length;
    for (int digits = 15; is_real && length > 15 && digits <= 16; digits++) {
        char shorter[32];
        double value = strtod(from, NULL);
        size_t written = (size_t)snprintf(shorter, sizeof shorter, "%.*g", digits, value);
        if (written < length && strtod(shorter, NULL) == value) {
            memcpy(to, shorter, written);
            return written;
        }
    }
    memmove(to, from, length);
    return length;
}

/* Compact ASCII with a newline and no NUL, or NULL. The caller frees it. */
static char *format_line(const json_t *record, size_t *length)
{
    char *line = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!line)
        return NULL;
    char *to = line;
    bool in_string = false;
    for (const char *from = line; *from;) {
        if (!in_string && isdigit((unsigned char)*from)) {
            size_t characters = strspn(from, "0123456789.e+-");
            to += copy_number(to, from, characters);
            from += characters;
            continue;
        }
        if (*from == '\\')
            *to++ = *from++;
        else if (*from == '"')
            in_string = !in_string;
        *to++ = *from++;
    }
    *to++ = '\n';
    *length = (size_t)(to - line);
    return line;
}

/* Returns 0 or an errno. */
static int write_all(int descriptor, const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t written = write(descriptor, bytes, length);
        if (written < 0 && errno != EINTR)
            return errno;
        bytes += written > 0 ? written : 0;
        length -= written > 0 ? (size_t)written : 0;
    }
    return 0;
}

/* ASCII becomes UTF-16 by gaining a zero byte on one side of each character. */
static int write_encoded(int descriptor, Encoding encoding, const char *ascii, size_t length)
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

/* Ends the file's last line if it is torn, and tells how the file is encoded. */
static int mend_last_line(int reader, int writer, Encoding *encoding)
{
    struct stat status;
    char first[2] = {0};
    char last[2] = {0};
    *encoding = ENCODING_UTF8;
    if (fstat(reader, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return 0;
    if (pread(reader, first, 2, 0) == 2)
        *encoding = encoding_of(first);
    off_t width = *encoding == ENCODING_UTF8 ? 1 : 2;
    if (status.st_size % width != 0 && write_all(writer, "", 1) != 0)
        return errno;
    if (pread(reader, last, (size_t)width, status.st_size - width) == width &&
        status.st_size % width == 0 && last[*encoding == ENCODING_UTF16_BIG] == '\n')
        return 0;
    return write_encoded(writer, *encoding, "\n", 1);
}

/* With `>> db.jsonl`, stdout may follow a torn line. It is not locked here, since the user may be
 * holding that very lock on our behalf with flock(1). */
static int prepare_stdout(Encoding *encoding)
{
    struct stat status;
    int flags = fcntl(STDOUT_FILENO, F_GETFL);
    if (flags < 0 || !(flags & O_APPEND) || fstat(STDOUT_FILENO, &status) != 0 ||
        !S_ISREG(status.st_mode))
        return 0;
    int reader = open("/proc/self/fd/1", O_RDONLY | O_CLOEXEC);
    if (reader < 0)
        return 0;
    int problem = mend_last_line(reader, STDOUT_FILENO, encoding);
    close(reader);
    return problem;
}

Error record_write(const json_t *record)
{
    size_t length = 0;
    char *line = format_line(record, &length);
    if (!line)
        return failure("cannot write a record as JSON");
    Encoding encoding = ENCODING_UTF8;
    int problem = fflush(stdout) == 0 ? prepare_stdout(&encoding) : errno;
    if (problem == 0)
        problem = write_encoded(STDOUT_FILENO, encoding, line, length);
    free(line);
    if (problem == EPIPE)
        return failure("%s", "");
    return problem ? failure("cannot write the output: %s", strerror(problem)) : success();
}

Error database_open(const char *path, Database *database)
{
    *database = (Database){path, open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
    if (database->descriptor < 0)
        return failure("cannot append to %s: %s", path, strerror(errno));
    char start[8] = {0};
    const char *kind = pread(database->descriptor, start, sizeof start, 0) > 0
                           ? foreign_file_kind(start, sizeof start)
                           : NULL;
    if (!kind)
        return success();
    close(database->descriptor);
    return failure("cannot append to %s: it is %s, not records", path, kind);
}

Error database_append(const Database *database, const json_t *record)
{
    size_t length = 0;
    char *line = format_line(record, &length);
    if (!line)
        return failure("cannot write a record as JSON");
    /* Where the file system has no locks, one write to a file opened for appending must do. */
    while (flock(database->descriptor, LOCK_EX) != 0 && errno == EINTR)
        continue;
    Encoding encoding = ENCODING_UTF8;
    int problem = mend_last_line(database->descriptor, database->descriptor, &encoding);
    if (problem == 0)
        problem = write_encoded(database->descriptor, encoding, line, length);
    flock(database->descriptor, LOCK_UN);
    free(line);
    if (problem)
        return failure("cannot append to %s: %s", database->path, strerror(problem));
    return success();
}

Error database_close(const Database *database)
{
    if (close(database->descriptor) != 0)
        return failure("cannot append to %s: %s", database->path, strerror(errno));
    return success();
}
