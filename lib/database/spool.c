#include "database/spool.h"

#include "base/text.h"
#include "record/output.h"
#include "record/skim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

/* How much is kept in memory, of what could not be read again and of what could. */
enum { MEMORY_BYTES = 8 << 20, REREADABLE_BYTES = 1 << 20 };

/* A process may have few files open, so past this many they are opened again by name. */
enum { MOST_DESCRIPTORS = 200 };

static void note_file(Spool *spool, const char *path, bool rereadable)
{
    if (spool->file && same_text(spool->file->path, path))
        return;
    int descriptor = rereadable ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= MOST_DESCRIPTORS) {
        close(descriptor);
        descriptor = -1;
    }
    SpoolFile *file = NEW(&spool->arena, SpoolFile);
    *file = (SpoolFile){arena_text(&spool->arena, path), descriptor, spool->file};
    spool->file = file;
}

static Error open_overflow(Spool *spool)
{
    const char *folder = variable_or("TMPDIR", "/tmp");
    char *path = arena_format(&spool->arena, "%s/kiln-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0 && unlink(path) == 0)
        spool->overflow = fdopen(descriptor, "w+");
    if (!spool->overflow)
        return failure("cannot make a temporary file in %s: %s", folder, strerror(errno));
    return success();
}

Error spool_put(Spool *spool, const char *text, size_t length, const char *path, int64_t offset,
                Spooled *spooled)
{
    note_file(spool, path ? path : "", offset >= 0);
    *spooled = (Spooled){spool->file, .offset = offset, .length = length,
                         .checksum = XXH3_64bits(text, length)};
    if (spool->arena.allocated + length <= (offset < 0 ? MEMORY_BYTES : REREADABLE_BYTES)) {
        spooled->text = arena_copy(&spool->arena, text, length);
        return success();
    }
    if (offset >= 0)
        return success();
    if (!spool->overflow)
        TRY(open_overflow(spool));
    spooled->overflowed = true;
    spooled->offset = ftello(spool->overflow);
    if (fwrite(text, 1, length, spool->overflow) != length || fflush(spool->overflow) != 0)
        return failure("cannot write a temporary file: %s", strerror(errno));
    return success();
}

Error spool_text(Arena *arena, const Spool *spool, const Spooled *spooled, const char **text)
{
    *text = spooled->text;
    if (*text)
        return success();
    const char *name = spooled->overflowed ? "a temporary file" : spooled->file->path;
    int held = spooled->overflowed ? fileno(spool->overflow) : spooled->file->descriptor;
    int descriptor = held >= 0 ? held : open(name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return failure("cannot read %s again: %s", name, strerror(errno));
    char *bytes = arena_alloc(arena, spooled->length);
    ssize_t count = pread(descriptor, bytes, spooled->length, spooled->offset);
    if (held < 0)
        close(descriptor);
    if (count != (ssize_t)spooled->length ||
        XXH3_64bits(bytes, spooled->length) != spooled->checksum)
        return failure("%s changed while it was being read", name);
    *text = bytes;
    return success();
}

Error spool_record(const Spool *spool, const Spooled *spooled, json_t **record)
{
    SCOPED_ARENA(arena);
    const char *text = NULL;
    TRY(spool_text(&arena, spool, spooled, &text));
    json_error_t problem;
    *record = record_parse(text, spooled->length, &problem);
    return *record ? success() : failure("cannot read a record again: %s", problem.text);
}

Error spool_write(const Spool *spool, const Spooled *spooled)
{
    SCOPED_ARENA(arena);
    const char *text = NULL;
    TRY(spool_text(&arena, spool, spooled, &text));
    return record_write_text(text, spooled->length);
}

void spool_free(Spool *spool)
{
    if (spool->overflow)
        fclose(spool->overflow);
    for (const SpoolFile *file = spool->file; file; file = file->previous)
        if (file->descriptor >= 0)
            close(file->descriptor);
    arena_free(&spool->arena);
    *spool = (Spool){0};
}
