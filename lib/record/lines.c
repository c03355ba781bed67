#include "record/lines.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 16, LONGEST_LINE = 1 << 30 };

typedef struct {
    const char *name;
    int descriptor;
    int64_t allowance; /* how many more bytes may be read */
    bool ended;
    iconv_t converter; /* NULL for UTF-8 */
    char chunk[CHUNK_BYTES];
    char *next; /* in the chunk, where `waiting` bytes are yet to be passed on */
    size_t waiting;
    size_t passed; /* since the last line was visited */
    Line line;
    Error error;
} Reader;

Error check_holds_records(const char *name, const char *start, size_t length)
{
    if (starts_program(start, length))
        return failure("%s is a program, not records: it cannot be listed and has no times, and "
                       "only the --prefer and --fallback of 'kiln lookup' can ask it",
                       name);
    if (length >= 4 && (!memcmp(start, "\xff\xfe\0\0", 4) || !memcmp(start, "\0\0\xfe\xff", 4)))
        return failure("%s is UTF-32: save it as UTF-8", name);
    const char *kind = foreign_file_kind(start, length);
    return kind ? failure("%s is %s, not records", name, kind) : success();
}

Encoding encoding_of(const char first[2])
{
    const char *openers = "{[ \t\r\n";
    if (memcmp(first, "\xff\xfe", 2) == 0 || (first[0] && !first[1] && strchr(openers, first[0])))
        return ENCODING_UTF16_LITTLE;
    if (memcmp(first, "\xfe\xff", 2) == 0 || (!first[0] && first[1] && strchr(openers, first[1])))
        return ENCODING_UTF16_BIG;
    return ENCODING_UTF8;
}

const char *input_name(const char *path)
{
    return same_text(path, "-") ? "<stdin>" : path;
}

static Error read_chunk(Reader *reader)
{
    reader->next = memmove(reader->chunk, reader->next, reader->waiting);
    size_t room = (size_t)smaller((int64_t)(CHUNK_BYTES - reader->waiting), reader->allowance);
    ssize_t count =
        TEMP_FAILURE_RETRY(read(reader->descriptor, reader->chunk + reader->waiting, room));
    if (count < 0)
        return failure("cannot read %s: %s", reader->name, strerror(errno));
    reader->waiting += (size_t)count;
    reader->allowance -= count;
    reader->ended = count == 0;
    return success();
}

static Error choose_encoding(Reader *reader)
{
    reader->next = reader->chunk;
    while (reader->waiting < 2 && !reader->ended)
        TRY(read_chunk(reader));
    TRY(check_holds_records(reader->name, reader->chunk, reader->waiting));
    Encoding encoding = reader->waiting < 2 ? ENCODING_UTF8 : encoding_of(reader->chunk);
    if (encoding == ENCODING_UTF8)
        return success();
    iconv_t converter =
        iconv_open("UTF-8", encoding == ENCODING_UTF16_BIG ? "UTF-16BE" : "UTF-16LE");
    if ((intptr_t)converter == -1)
        return failure("cannot convert %s from UTF-16: %s", reader->name, strerror(errno));
    reader->converter = converter;
    reader->line.offset = -1;
    return success();
}

/* Returns how many bytes it wrote. A character whose other half has yet to arrive stays waiting. */
static size_t pass_on(Reader *reader, char *text, size_t size)
{
    if (!reader->converter) {
        size = size < reader->waiting ? size : reader->waiting;
        memcpy(text, reader->next, size);
        reader->next += size;
        reader->waiting -= size;
        return size;
    }
    char *to = text;
    while (iconv(reader->converter, &reader->next, &reader->waiting, &to, &size) == (size_t)-1 &&
           errno == EILSEQ && size > 0) {
        /* A byte that is never UTF-8, so that this line alone is damaged. */
        *to++ = '\xff';
        size--;
        reader->next += 2;
        reader->waiting -= 2;
    }
    return (size_t)(to - text);
}

/* What getline reads from. It waits for input only when it has nothing to give. */
static ssize_t read_utf8(void *cookie, char *text, size_t size)
{
    Reader *reader = cookie;
    if (reader->passed > LONGEST_LINE)
        reader->error = failure("%s:%lld: the line is longer than 1 GiB", reader->name,
                                (long long)reader->line.number);
    while (!reader->error.failed) {
        size_t count = pass_on(reader, text, size);
        reader->passed += count;
        if (count > 0 || reader->ended)
            return (ssize_t)count;
        reader->error = read_chunk(reader);
    }
    return -1;
}

static Error visit_lines(Reader *reader, LineVisitor *visit, void *context)
{
    TRY(choose_encoding(reader));
    FILE *file = fopencookie(reader, "r", (cookie_io_functions_t){.read = read_utf8});
    if (!file)
        exit_for_lack_of_memory();
    Line *line = &reader->line;
    char *text = NULL;
    size_t capacity = 0;
    for (ssize_t length; !reader->error.failed && (length = getline(&text, &capacity, file)) > 0;) {
        line->text = text;
        line->length = (size_t)length - (text[length - 1] == '\n');
        if (!reader->error.failed)
            reader->error = visit(line, context);
        line->number++;
        line->offset += line->offset < 0 ? 0 : length;
        reader->passed = 0;
    }
    if (!reader->error.failed && !feof(file))
        reader->error = failure("out of memory reading %s", reader->name);
    free(text);
    fclose(file);
    return reader->error;
}

Error read_first_lines(const char *path, int64_t bytes, LineVisitor *visit, void *context)
{
    bool is_stdin = same_text(path, "-");
    int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return failure("cannot read %s: %s", path, strerror(errno));
    struct stat status;
    bool rereadable = !is_stdin && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    Reader reader = {.name = input_name(path),
                     .descriptor = descriptor,
                     .allowance = bytes > 0 ? bytes : INT64_MAX,
                     .line = {.number = 1, .offset = rereadable ? 0 : -1}};
    Error error = visit_lines(&reader, visit, context);
    if (reader.converter)
        iconv_close(reader.converter);
    if (!is_stdin)
        close(descriptor);
    return error;
}
