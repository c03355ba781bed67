#include "record/output.h"

#include "base/draft.h"
#include "base/file.h"
#include "record/scanner.h"
#include "record/skim.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a line that seems torn is given to be finished by a writer that takes no lock. */
enum { GRACE_MICROSECONDS = 20000 };

enum { LONGEST_REAL = 32 }; /* once respelled */

/* Most reals were written by kiln, and converting them there and back is slow. This knows the
 * common forms of "%.15g": 0.00123 and 1.23e-05. */
static bool is_spelled_well(const char *real, size_t length)
{
    size_t mantissa = strspn(real, "0123456789.");
    if (mantissa > DBL_DIG + 1 || real[mantissa - 1] == '0')
        return false;
    if (mantissa == length)
        return strncmp(real, "0.0000", 6) != 0;
    const char *exponent = real + mantissa;
    return real[0] != '0' && (mantissa == 1 || real[1] == '.') && length == mantissa + 4 &&
           strncmp(exponent, "e-", 2) == 0 && strncmp(exponent, "e-05", 4) >= 0;
}

/* Jansson prints 0.1 as 0.10000000000000001. Returns the end of what it wrote. */
static char *copy_real(char *to, const char *real, size_t length)
{
    size_t sign = *real == '-';
    if (is_spelled_well(real + sign, length - sign))
        return mempcpy(to, real, length);
    double value = strtod(real, NULL);
    int written = 0;
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        written = snprintf(to, LONGEST_REAL, "%.*g", digits, value);
        if (strtod(to, NULL) == value)
            break;
    }
    return strpbrk(to, ".e") ? to + written : stpcpy(to + written, ".0");
}

/* Drops the space between tokens and respells the reals. */
static char *respell(Scanner *scanner, size_t *length)
{
    /* The worst growth is from "1e14," to 100000000000000.0 and its comma. */
    char *line = malloc((4 * (size_t)(scanner->end - scanner->next)) + LONGEST_REAL);
    if (!line)
        return NULL;
    char *to = line;
    for (int token = scan_token(scanner); token != TOKEN_END; token = scan_token(scanner)) {
        size_t size = (size_t)(scanner->next - scanner->start);
        to = token == TOKEN_REAL ? copy_real(to, scanner->start, size)
                                 : mempcpy(to, scanner->start, size);
    }
    *to++ = '\n';
    *length = (size_t)(to - line);
    return line;
}

char *format_line(const json_t *record, size_t *length)
{
    char *json = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    char *line = json ? respell(&(Scanner){.next = json, .end = strchr(json, '\0')}, length) : NULL;
    free(json);
    return line;
}

char *format_text(const char *text, size_t text_length, size_t *length)
{
    Scanner scanner = {.next = text, .end = text + text_length};
    char *line = respell(&scanner, length);
    if (!scanner.may_change)
        return line;
    free(line);
    json_error_t problem;
    json_auto_t *record = record_parse(text, text_length, &problem);
    return format_line(record, length);
}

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
    off_t size = lseek(reader, 0, SEEK_END);
    for (off_t before = INT64_MIN; size != before; size = lseek(reader, 0, SEEK_END)) {
        if (size <= 0 || ends_with_newline(reader, encoding, size))
            return 0;
        before = size;
        usleep(GRACE_MICROSECONDS);
    }
    int problem = encoding != ENCODING_UTF8 && size % 2 != 0 ? write_all(writer, "", 1) : 0;
    return problem ? problem : write_encoded(writer, encoding, "\n", 1);
}

Error write_failure(const char *action, const char *name, int problem)
{
    if (problem == 0)
        return success();
    if (problem == EPIPE)
        return failure("%s", "");
    return failure("cannot %s %s: %s", action, name, strerror(problem));
}

Error append_line(int reader, int writer, const char *name, const char *line, size_t length)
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

/* Frees the line. */
static Error write_line(char *line, size_t length)
{
    Error error = line ? write_to_stdout(line, length) : failure("cannot write a record as JSON");
    free(line);
    return error;
}

Error record_write(const json_t *record)
{
    size_t length = 0;
    char *line = format_line(record, &length);
    return write_line(line, length);
}

Error record_write_text(const char *text, size_t text_length)
{
    size_t length = 0;
    char *line = format_text(text, text_length, &length);
    return write_line(line, length);
}
