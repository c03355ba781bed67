/* Reads TVM's logs as records, whatever their format. */
#include "base/text.h"
#include "tvm/formats.h"
#include "tvm/importer.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const Command *command;
    Logs *logs;
    RecordVisitor *visit;
    void *context;
    json_t *modules;     /* ids, by line of the workload file */
    bool modules_beside; /* they came from the file beside this one, and not from its own lines */
} Reader;

/* TVM's own hash of a module changes between builds, so the id covers the module's text. */
static Error add_module(Arena *arena, json_t *entry, void *modules)
{
    (void)arena;
    const char *module = json_string_value(json_array_get(entry, 1));
    json_array_append_new(modules, module ? json_string(id_of_text(module).hex) : json_null());
    return success();
}

/* A damaged line keeps its number. */
static Error add_damaged_module(const char *text, size_t length, void *modules)
{
    (void)text;
    (void)length;
    return add_module(NULL, NULL, modules);
}

static Error read_entry(Arena *arena, json_t *entry, Reader *reader)
{
    Logs *logs = reader->logs;
    if (is_module_entry(entry)) {
        logs->modules++;
        return reader->modules_beside ? success() : add_module(arena, entry, reader->modules);
    }
    json_t *record = NULL;
    Error error = record_from_entry(arena, entry, reader->modules, &record);
    if (error.failed) {
        error = skip_record(reader->command, &logs->stream, error.message);
    } else if (logs->stream.indented && has_format(record, "ansor")) {
        logs->indented++;
    } else {
        logs->records++;
        error = reader->visit(arena, record, reader->context);
    }
    json_decref(record);
    return error;
}

/* An entry that is an array starts with a string or a number; any other array holds entries. */
static Error read_value(Arena *arena, json_t *value, void *reader)
{
    const json_t *first = json_array_get(value, 0);
    if (!json_is_object(first) && !json_is_array(first))
        return read_entry(arena, value, reader);
    for (size_t i = 0; i < json_array_size(value); i++) {
        TRY(read_entry(arena, json_array_get(value, i), reader));
        arena_free(arena);
    }
    return success();
}

/* MetaSchedule's records name their workload by its line in another file. */
static Error read_modules_beside(Arena *arena, Reader *reader, const char *path)
{
    const char *part = "tuning_record";
    const char *name = strrchr(path, '/');
    const char *found = strstr(name ? name : path, part);
    const char *beside = found ? arena_format(arena, "%.*sworkload%s", (int)(found - path), path,
                                              found + strlen(part))
                               : NULL;
    json_array_clear(reader->modules);
    reader->modules_beside = beside && access(beside, F_OK) == 0;
    Stream stream = {.files = {&beside, 1, 1},
                     .foreign = true,
                     .may_be_unreadable = true,
                     .on_damage = add_damaged_module};
    return reader->modules_beside
               ? read_records(reader->command, &stream, add_module, reader->modules)
               : success();
}

static Error read_log(Arena *arena, Reader *reader, const char *path)
{
    struct stat status;
    if (!same_text(path, "-") && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        path = arena_format(arena, "%s/database_tuning_record.json", path);
    TRY(read_modules_beside(arena, reader, path));
    const char **files = arena_copy(arena, (const void *)&path, sizeof path);
    reader->logs->stream.files = (Strings){files, 1, 1};
    return read_records(reader->command, &reader->logs->stream, read_value, reader);
}

Error read_logs(const Command *command, Logs *logs, RecordVisitor *visit, void *context)
{
    Reader reader = {command, logs, visit, context, .modules = json_array()};
    Strings files = logs->stream.files;
    logs->stream.foreign = logs->stream.may_be_unreadable = true;
    Arena arena = {0};
    Error error =
        files.count == 0 ? read_records(command, &logs->stream, read_value, &reader) : success();
    for (int i = 0; i < files.count && !error.failed; i++)
        error = read_log(&arena, &reader, files.items[i]);
    if (!error.failed && logs->stream.damaged > 0 && logs->records == 0)
        error = failure("no log of TVM's is readable in %s (AutoTVM's pickle form is not read: "
                        "load that in TVM, and save it as JSON)",
                        files.count > 1 ? "any of the files" : logs->stream.file);
    logs->stream.files = files;
    logs->stream.file = NULL;
    arena_free(&arena);
    json_decref(reader.modules);
    return error;
}
