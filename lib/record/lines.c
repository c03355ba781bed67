#include "record/lines.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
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
    size_t chunk_length; /* read, but not yet moved to `text` */
    char *text;          /* starts at the start of a line */
    size_t length, capacity;
    Line line;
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
    size_t room = (size_t)smaller((int64_t)(CHUNK_BYTES - reader->chunk_length), reader->allowance);
    ssize_t count = 0;
    do {
        count = read(reader->descriptor, reader->chunk + reader->chunk_length, room);
    } while (count < 0 && errno == EINTR);
    if (count < 0)
        return failure("cannot read %s: %s", reader->name, strerror(errno));
    reader->chunk_length += (size_t)count;
    reader->allowance -= count;
    reader->ended = count == 0;
    return success();
}

static Error choose_encoding(Reader *reader)
{
    while (reader->chunk_length < 2 && !reader->ended)
        TRY(read_chunk(reader));
    TRY(check_holds_records(reader->name, reader->chunk, reader->chunk_length));
    Encoding encoding = reader->chunk_length < 2 ? ENCODING_UTF8 : encoding_of(reader->chunk);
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

/* Leaves in the chunk a character whose other half has yet to arrive. */
static void convert_chunk(Reader *reader)
{
    char *from = reader->chunk;
    char *to = reader->text + reader->length;
    size_t room = reader->capacity - reader->length;
    while (iconv(reader->converter, &from, &reader->chunk_length, &to, &room) == (size_t)-1 &&
           errno == EILSEQ) {
        /* A byte that is never UTF-8, so that this line alone is damaged. */
        *to++ = '\xff';
        room--;
        from += 2;
        reader->chunk_length -= 2;
    }
    memmove(reader->chunk, from, reader->chunk_length);
    reader->length = (size_t)(to - reader->text);
}

static Error take_chunk(Reader *reader)
{
    if (reader->length > LONGEST_LINE)
        return failure("%s:%lld: the line is longer than 1 GiB", reader->name,
                       (long long)reader->line.number);
    size_t needed = reader->length + (2 * (size_t)CHUNK_BYTES);
    if (!reader->text || needed > reader->capacity) {
        char *larger = realloc(reader->text, 2 * needed);
        if (!larger)
            return failure("out of memory reading %s", reader->name);
        reader->text = larger;
        reader->capacity = 2 * needed;
    }
    if (reader->converter) {
        convert_chunk(reader);
    } else {
        memcpy(reader->text + reader->length, reader->chunk, reader->chunk_length);
        reader->length += reader->chunk_length;
        reader->chunk_length = 0;
    }
    return success();
}

/* Visits the whole lines held; the first `searched` bytes are known to have no newline. */
static Error visit_lines(Reader *reader, size_t searched, LineVisitor *visit, void *context)
{
    size_t start = 0;
    while (start < reader->length) {
        const char *newline = memchr(reader->text + searched, '\n', reader->length - searched);
        if (!newline && !reader->ended)
            break;
        size_t end = newline ? (size_t)(newline - reader->text) : reader->length;
        reader->line.text = reader->text + start;
        reader->line.length = end - start;
        TRY(visit(&reader->line, context));
        reader->line.number++;
        if (reader->line.offset >= 0)
            reader->line.offset += (int64_t)(end - start) + 1;
        start = searched = newline ? end + 1 : end;
    }
    if (start > 0)
        memmove(reader->text, reader->text + start, reader->length - start);
    reader->length -= start;
    return success();
}

static Error read_to_end(Reader *reader, LineVisitor *visit, void *context)
{
    TRY(choose_encoding(reader));
    for (;;) {
        size_t searched = reader->length;
        TRY(take_chunk(reader));
        TRY(visit_lines(reader, searched, visit, context));
        if (reader->ended)
            return success();
        TRY(read_chunk(reader));
    }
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
    Error error = read_to_end(&reader, visit, context);
    free(reader.text);
    if (reader.converter)
        iconv_close(reader.converter);
    if (!is_stdin)
        close(descriptor);
    return error;
}
