#include "base/file.h"

#include "base/draft.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *bytes;
    size_t length;
    const char *meaning;
} Signature;

/* UTF-32 comes first because its mark begins with UTF-16's. */
static const Signature encodings[] = {
    {"\xFF\xFE\0\0", 4, "UTF-32LE"}, {"\0\0\xFE\xFF", 4, "UTF-32BE"}, {"\xFF\xFE", 2, "UTF-16LE"},
    {"\xFE\xFF", 2, "UTF-16BE"},     {"\xEF\xBB\xBF", 3, "UTF-8"},    {"", 0, "UTF-8"},
};

static const Signature formats[] = {
    {"\x1F\x8B", 2, "compressed with gzip"},
    {"\x28\xB5\x2F\xFD", 4, "compressed with zstd"},
    {"\xFD\x37zXZ", 5, "compressed with xz"},
    {"BZh", 3, "compressed with bzip2"},
    {"\x04\x22\x4D\x18", 4, "compressed with lz4"},
    {"PK\3\4", 4, "a zip archive"},
    {"7z\xBC\xAF", 4, "a 7-Zip archive"},
    {"!<arch>\n", 8, "a static library"},
    {"\177ELF", 4, "a compiled program or library"},
    {"\x93NUMPY", 6, "a NumPy array"},
    {"\x89HDF", 4, "an HDF5 file"},
    {"\x80\x04\x95", 3, "a Python pickle"},
    {"\x80\x05\x95", 3, "a Python pickle"},
    {"SQLite format", 13, "an SQLite database"},
    {"PAR1", 4, "a Parquet file"},
    {"%PDF-", 5, "a PDF document"},
    {"{\\rtf", 5, "a rich text (RTF) document"},
    {"\x89PNG", 4, "a PNG image"},
    {"version https://git-lfs", 23, "a Git LFS pointer ('git lfs pull' fetches the file)"},
};

/* A tar archive starts with a file's name, and has its mark further on. */
enum { TAR_MARK_OFFSET = 257 };

static const Signature *find_signature(const Signature *table, int count, const char *bytes,
                                       size_t length)
{
    for (int i = 0; i < count; i++)
        if (length >= table[i].length && memcmp(bytes, table[i].bytes, table[i].length) == 0)
            return &table[i];
    return NULL;
}

const char *foreign_file_kind(const char *start, size_t length)
{
    if (length >= TAR_MARK_OFFSET + 5 && start[TAR_MARK_OFFSET - 1] == '\0' &&
        memcmp(start + TAR_MARK_OFFSET, "ustar", 5) == 0)
        return "a tar archive";
    const Signature *format = find_signature(formats, COUNT(formats), start, length);
    return format ? format->meaning : NULL;
}

bool starts_program(const char *start, size_t length)
{
    static const Signature programs[] = {{"#!/", 3, NULL}, {"#! /", 4, NULL}, {"\177ELF", 4, NULL}};
    return find_signature(programs, COUNT(programs), start, length) != NULL;
}

static Error too_large(const char *path, size_t limit)
{
    return failure("%s: the file is too large: the limit is %zu bytes", path, limit);
}

static Error read_all(Arena *arena, int descriptor, const char *path, size_t limit, char **bytes,
                      size_t *length)
{
    struct stat status;
    bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    if (regular && (size_t)status.st_size > limit)
        return too_large(path, limit);
    /* One byte beyond the size lets the end be seen without growing. */
    size_t capacity = regular ? (size_t)status.st_size + 1 : 4096;
    *bytes = arena_alloc(arena, capacity + 1);
    *length = 0;
    for (;;) {
        ssize_t got = read(descriptor, *bytes + *length, capacity - *length);
        if (got == 0)
            return success();
        if (got < 0 && errno != EINTR)
            return failure("cannot read %s: %s", path, strerror(errno));
        *length += got > 0 ? (size_t)got : 0;
        if (*length > limit)
            return too_large(path, limit);
        if (*length == capacity) {
            capacity *= 2;
            *bytes = memcpy(arena_alloc(arena, capacity + 1), *bytes, *length);
        }
    }
}

Error file_read(Arena *arena, const char *path, size_t limit, char **bytes, size_t *length)
{
    if (same_text(path, "-"))
        return read_all(arena, STDIN_FILENO, "stdin", limit, bytes, length);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return failure("cannot read %s: %s", path, strerror(errno));
    Error error = read_all(arena, descriptor, path, limit, bytes, length);
    close(descriptor);
    return error;
}

/* Bytes that are no character become U+FFFD: in a comment they do no harm, and anywhere else the
 * reader of the text can point at them. */
static Error to_utf8(Arena *arena, const Signature *encoding, char **bytes, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", encoding->meaning);
    if ((intptr_t)converter == -1)
        return failure("cannot convert from %s: %s", encoding->meaning, strerror(errno));
    /* The mark of UTF-16 or UTF-32 is one code unit, and skipping less would garble the rest. */
    size_t unit = same_text(encoding->meaning, "UTF-8") ? 1 : encoding->length;
    size_t room = 3 * *length;
    char *converted = arena_alloc(arena, room + 1);
    char *end = converted;
    while (iconv(converter, bytes, length, &end, &room) == (size_t)-1) {
        end = stpcpy(end, "\xEF\xBF\xBD");
        room -= 3;
        size_t skipped = unit < *length ? unit : *length;
        *bytes += skipped;
        *length -= skipped;
    }
    iconv_close(converter);
    *bytes = converted;
    *length = (size_t)(end - converted);
    return success();
}

static void use_line_feeds(char *text)
{
    char *end = text;
    for (const char *next = text; *next; next++) {
        if (*next != '\r')
            *end++ = *next;
        else if (next[1] != '\n')
            *end++ = '\n';
    }
    *end = '\0';
}

static Error decode_text(Arena *arena, const char *path, char **text, size_t length)
{
    const char *kind = foreign_file_kind(*text, length);
    if (kind)
        return failure("%s is %s, not plain text", path, kind);
    const Signature *encoding = find_signature(encodings, COUNT(encodings), *text, length);
    *text += encoding->length;
    length -= encoding->length;
    TRY(to_utf8(arena, encoding, text, &length));
    if (strlen(*text) != length)
        return failure("%s has NUL bytes: it is binary, or UTF-16 without a byte order mark; "
                       "save it as UTF-8 text",
                       path);
    use_line_feeds(*text);
    return success();
}

Error file_read_text(Arena *arena, const char *path, size_t limit, char **text)
{
    size_t length = 0;
    TRY(file_read(arena, path, limit, text, &length));
    return decode_text(arena, path, text, length);
}

Error descriptor_read_text(Arena *arena, int descriptor, const char *name, size_t limit,
                           char **text)
{
    size_t length = 0;
    TRY(read_all(arena, descriptor, name, limit, text, &length));
    return decode_text(arena, name, text, length);
}

Error file_write(const char *path, const void *bytes, size_t length)
{
    return files_write(&(NewFile){path, bytes, length, false}, 1);
}

static Error make_folder(const char *path)
{
    if (mkdir(path, 0777) == 0)
        return success();
    int cause = errno;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return success();
    return failure("cannot make the folder %s: %s", path,
                   strerror(cause == EEXIST ? ENOTDIR : cause));
}

Error make_folders(const char *path)
{
    char parent[PATH_MAX];
    if (snprintf(parent, sizeof parent, "%s", path) >= (int)sizeof parent)
        return failure("cannot make the folder %.100s...: %s", path, strerror(ENAMETOOLONG));
    for (char *slash = strchr(parent + (*parent == '/'), '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        TRY(make_folder(parent));
        *slash = '/';
    }
    return make_folder(path);
}

Error file_beside_program(Arena *arena, const char *name, const char **path)
{
    char own[PATH_MAX];
    if (!realpath("/proc/self/exe", own))
        return failure("cannot find where kiln is installed: %s", strerror(errno));
    *strrchr(own, '/') = '\0';
    *path = arena_format(arena, "%s/%s", own, name);
    return success();
}
