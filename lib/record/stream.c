/* Finds the records in lines of text. Usually a line is a record. But a record may also be spread
 * over lines, share one with others, or stand in an array; and a writer that was killed leaves a
 * torn line, to which the next record may be glued. */
#include "record/stream.h"

#include "base/draft.h"
#include "base/text.h"
#include "record/lines.h"
#include "record/scanner.h"
#include "record/skim.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_WARNINGS = 100 };

typedef struct {
    const Command *command;
    Stream *stream;
    RecordVisitor *visit;
    void *context;
    bool in_array;
    /* A record that has begun and not yet ended, while `depth` is above 0. */
    int64_t depth, first_line;
    size_t indent;
    char *pending;
    size_t length, capacity;
} Framer;

static void warn_damaged(const Command *command, Stream *stream, const char *reason)
{
    if (++stream->damaged <= MOST_WARNINGS)
        fprintf(stderr, "kiln %s: %s:%lld: skipped: %s\n", command->name, stream->file,
                (long long)stream->line, reason);
}

Error skip_record(const Command *command, Stream *stream, const char *reason)
{
    stream->records--;
    warn_damaged(command, stream, reason);
    return success();
}

static Error check_version(const json_t *record)
{
    const json_t *version = json_object_get(record, "v");
    if (!version || json_number_value(version) == RECORD_VERSION)
        return success();
    if (json_number_value(version) > RECORD_VERSION)
        return failure("the record has version %g, from a newer kiln; this one reads version %d",
                       json_number_value(version), RECORD_VERSION);
    return failure("\"v\" is not a record version");
}

static Error report_damage(const Framer *framer, const Line *damaged, const char *reason)
{
    Stream *stream = framer->stream;
    stream->line = damaged->number;
    if (!stream->on_damage) {
        warn_damaged(framer->command, stream, reason);
        return success();
    }
    stream->damaged++;
    return stream->on_damage(damaged->text, damaged->length, framer->context);
}

static Error deliver(Framer *framer, json_t *record, const Line *source)
{
    Stream *stream = framer->stream;
    stream->line = source->number;
    stream->text = source->text;
    stream->length = source->length;
    stream->offset = source->offset;
    Error error = stream->foreign ? success() : check_version(record);
    if (error.failed)
        return report_damage(framer, source, error.message);
    SCOPED_ARENA(arena);
    stream->records++;
    error = framer->visit(&arena, record, framer->context);
    stream->failed += !stream->foreign && record_failed(record);
    return error;
}

static Line part_of(const Line *line, size_t start, size_t end)
{
    return (Line){line->text + start, end - start, line->number,
                  line->offset < 0 ? -1 : line->offset + (int64_t)start};
}

static Line without_trailing_space(const Line *line)
{
    size_t end = line->length;
    while (end > 0 && is_json_space(line->text[end - 1]))
        end--;
    return part_of(line, 0, end);
}

static bool is_escaped(const char *text, size_t position)
{
    size_t backslashes = 0;
    while (backslashes < position && text[position - backslashes - 1] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* The object that `text` ends with. The start cannot be trusted, so the last brace is matched
 * backwards, which a scanner cannot do. Parsing from each opening brace would take quadratic time.
 */
static Line last_object(const Line *text)
{
    Line line = without_trailing_space(text);
    bool in_string = false;
    int64_t depth = 0;
    for (size_t position = line.length; position-- > 0;) {
        char character = line.text[position];
        if (character == '"' && !is_escaped(line.text, position))
            in_string = !in_string;
        else if (!in_string)
            depth += (character == '}') - (character == '{');
        if (depth <= 0)
            return part_of(&line, position, line.length);
    }
    return line;
}

/* Warns about text that is no record, and saves a whole one that is glued to its end. */
static Error salvage(Framer *framer, const Line *damaged, const char *reason)
{
    framer->depth = 0;
    framer->length = 0;
    json_error_t problem;
    Line tail = last_object(damaged);
    json_auto_t *record = record_parse(tail.text, tail.length, &problem);
    bool saved = !framer->stream->foreign && json_is_object(json_object_get(record, "task"));
    Line lost = saved ? part_of(damaged, 0, (size_t)(tail.text - damaged->text)) : *damaged;
    TRY(report_damage(framer, &lost, reason));
    return saved ? deliver(framer, record, &tail) : success();
}

static Line pending_text(const Framer *framer)
{
    return (Line){framer->pending, framer->length, framer->first_line, -1};
}

static Error abandon_pending(Framer *framer)
{
    Line torn = pending_text(framer);
    return framer->depth > 0 ? salvage(framer, &torn, "the record is cut short") : success();
}

static Error add_pending(Framer *framer, const Line *part)
{
    size_t needed = framer->length + part->length + 1;
    if (!framer->pending || needed > framer->capacity) {
        char *larger = realloc(framer->pending, 2 * needed);
        if (!larger)
            return failure("out of memory reading %s", framer->stream->file);
        framer->pending = larger;
        framer->capacity = 2 * needed;
    }
    memcpy(framer->pending + framer->length, part->text, part->length);
    framer->pending[needed - 1] = '\n';
    framer->length = needed;
    return success();
}

static bool opens_record(const Framer *framer, int token)
{
    return token == '{' || (token == '[' && framer->stream->foreign);
}

/* Follows braces until the record ends or the line does. Returns whether that is in a string. */
static bool follow_braces(Framer *framer, Scanner *scanner)
{
    int token = 0;
    do {
        token = scan_token(scanner);
        framer->depth += opens_record(framer, token);
        framer->depth -= token == '}' || (token == ']' && framer->stream->foreign);
    } while (framer->depth > 0 && token != TOKEN_END && token != TOKEN_TORN_STRING);
    return token == TOKEN_TORN_STRING;
}

static json_t *decode(const Framer *framer, const Line *text, json_error_t *problem)
{
    const char *const *only = framer->stream->only;
    json_t *record = only ? record_skim(text->text, text->length, only) : NULL;
    return record ? record : record_parse(text->text, text->length, problem);
}

/* Reads the record that starts or goes on at *position, as far as this line has it. */
static Error read_object(Framer *framer, const Line *line, size_t *position)
{
    size_t start = *position;
    Scanner scanner = {.next = line->text + start, .end = line->text + line->length};
    bool torn = follow_braces(framer, &scanner);
    *position = (size_t)(scanner.next - line->text);
    Line text = part_of(line, start, *position);
    Line rest = part_of(line, start, line->length);
    if (framer->length > 0 || framer->depth > 0) {
        TRY(add_pending(framer, &text));
        if (framer->depth > 0)
            return torn ? abandon_pending(framer) : success();
        text = rest = pending_text(framer);
        framer->length = 0;
    }
    json_error_t problem;
    json_auto_t *record = decode(framer, &text, &problem);
    if (record)
        return deliver(framer, record, &text);
    Error reason = failure("not valid JSON: %s", problem.text);
    if (framer->in_array)
        return salvage(framer, &text, reason.message);
    *position = line->length;
    return salvage(framer, &rest, reason.message);
}

/* Passes what may stand between records: space, the punctuation of an array of them, and byte
 * order marks, which `cat` leaves in the middle of a file. */
static size_t skip_between_records(Framer *framer, const Line *line, size_t position)
{
    for (; position < line->length; position++) {
        char character = line->text[position];
        if (framer->stream->foreign && character == '#')
            return line->length;
        if (!framer->stream->foreign && character == (framer->in_array ? ']' : '['))
            framer->in_array = !framer->in_array;
        else if (line->length - position >= 3 &&
                 memcmp(line->text + position, "\xef\xbb\xbf", 3) == 0)
            position += 2;
        else if (!is_json_space(character) && !(framer->in_array && character == ','))
            break;
    }
    return position;
}

/* The inner lines of a record are indented further than its first, or start with a key or a
 * closing bracket. Any other line shows that the record before it was torn. */
static bool continues_pending(const Framer *framer, const Line *line, size_t indent)
{
    char first = line->text[indent];
    return indent > framer->indent || first == '"' || first == '}' || first == ']' || first == ',';
}

static const char *why_no_record(const Line *text)
{
    if (memchr(text->text, '\0', text->length))
        return "it has NUL bytes, as after a crash, or where UTF-16 was joined to UTF-8";
    return "not a record (a JSON object)";
}

static Error read_line(const Line *untrimmed, void *context)
{
    Framer *framer = context;
    Line line = without_trailing_space(untrimmed);
    if (line.length == 0)
        return success();
    size_t indent = 0;
    while (is_json_space(line.text[indent]))
        indent++;
    if (!continues_pending(framer, &line, indent))
        TRY(abandon_pending(framer));
    if (framer->depth == 0) {
        framer->stream->indented = line.text[0] == ' ';
        if (framer->stream->foreign && line.text[0] == ' ' &&
            !opens_record(framer, (unsigned char)line.text[indent]))
            return success();
    }

    /* The usual line is one record, and needs no search for its end. */
    if (framer->depth == 0 && line.text[0] == '{' && line.text[line.length - 1] == '}') {
        json_error_t problem;
        json_auto_t *record = decode(framer, &line, &problem);
        if (record)
            return deliver(framer, record, &line);
    }
    for (size_t position = 0; position < line.length;) {
        if (framer->depth == 0) {
            position = skip_between_records(framer, &line, position);
            Line rest = part_of(&line, position, line.length);
            if (rest.length == 0)
                break;
            if (!opens_record(framer, (unsigned char)*rest.text))
                return salvage(framer, &rest, why_no_record(&rest));
            framer->first_line = line.number;
            framer->indent = indent;
        }
        TRY(read_object(framer, &line, &position));
    }
    return success();
}

static Error read_file(Framer *framer, const char *path)
{
    framer->stream->file = input_name(path);
    framer->in_array = false;
    TRY(read_first_lines(path, framer->stream->limit, read_line, framer));
    return abandon_pending(framer);
}

Error read_records(const Command *command, Stream *stream, RecordVisitor *visit, void *context)
{
    /* Else a lack of memory would pass for a damaged line, or leave a field out of a record. */
    json_set_alloc_funcs(allocate_or_exit, free);
    Framer framer = {.command = command, .stream = stream, .visit = visit, .context = context};
    if (stream->files.count == 0 && isatty(STDIN_FILENO))
        fprintf(stderr, "kiln %s: reading records from the terminal (Ctrl-D ends them)\n",
                command->name);
    Error error = stream->files.count == 0 ? read_file(&framer, "-") : success();
    for (int index = 0; index < stream->files.count && !error.failed; index++)
        error = read_file(&framer, stream->files.items[index]);
    free(framer.pending);
    if (stream->damaged > MOST_WARNINGS && !stream->on_damage)
        fprintf(stderr, "kiln %s: skipped %lld damaged lines in all\n", command->name,
                (long long)stream->damaged);
    if (!error.failed && stream->damaged > 0 && stream->records <= 0 && !stream->may_be_unreadable)
        return failure("no readable record in %s",
                       stream->files.count > 1 ? "any of the files" : stream->file);
    return error;
}

bool stream_reads_file(const Stream *stream, const char *path)
{
    struct stat own;
    if (stat(path, &own) != 0 || !S_ISREG(own.st_mode))
        return false;
    const Strings *files = &stream->files;
    bool reads = (files->count == 0 || is_among("-", files)) && is_file_at(STDIN_FILENO, path);
    for (int index = 0; index < files->count; index++) {
        struct stat input;
        reads |= !same_text(files->items[index], "-") && stat(files->items[index], &input) == 0 &&
                 input.st_dev == own.st_dev && input.st_ino == own.st_ino;
    }
    return reads;
}

int stream_status(const Command *command, const Stream *stream, Error error)
{
    if (!error.failed && stream->strict && (stream->damaged > 0 || stream->failed > 0))
        error = failure("--strict: damaged lines: %lld, failed candidates: %lld",
                        (long long)stream->damaged, (long long)stream->failed);
    return exit_status(command, error);
}

Error ignore_damage(const char *text, size_t length, void *context)
{
    (void)text, (void)length, (void)context;
    return success();
}
