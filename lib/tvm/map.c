#include "tvm/map.h"

#include "base/file.h"
#include "base/text.h"
#include "tvm/key.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_FILE = 16 << 20 };

/* Words end at white space outside quotes. */
static Error split_quoted(Arena *arena, const char *line, Strings *words)
{
    for (line += strspn(line, " \t"); *line && *line != '#'; line += strspn(line, " \t")) {
        Text word = {.arena = arena};
        char quote = '\0';
        for (; *line && (quote || !isblank((unsigned char)*line)); line++) {
            if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = (char)(quote ? '\0' : *line);
            else
                text_add(&word, "%c", *line);
        }
        if (quote)
            return failure("a quote is not closed");
        PUSH(arena, *words, text_string(&word));
    }
    return success();
}

/* A path in a map starts from the map's folder. */
static const char *beside(Arena *arena, const char *map, const char *path)
{
    const char *slash = strrchr(map, '/');
    bool from_pipe = strncmp(map, "/dev/", 5) == 0 && strncmp(map, "/dev/shm/", 9) != 0;
    return path[0] == '/' || !slash || from_pipe
               ? path
               : arena_format(arena, "%.*s/%s", (int)(slash - map), map, path);
}

static Error set_flag(Arena *arena, const char *map, const char *flag, const char *value,
                      Mapping *mapping)
{
    char *end = NULL;
    const char *sign = strchr(value, '=');
    if (same_text(flag, "-D")) {
        PUSH(arena, mapping->flags.defines, value);
    } else if (same_text(flag, "--at")) {
        PUSH(arena, mapping->flags.sizes, value);
    } else if (same_text(flag, "--input")) {
        PUSH(arena, mapping->flags.inputs,
             sign ? arena_format(arena, "%.*s=%s", (int)(sign - value), value,
                                 beside(arena, map, sign + 1))
                  : value);
    } else if (same_text(flag, "--template")) {
        mapping->template = beside(arena, map, value);
    } else if (same_text(flag, "--name")) {
        mapping->choices.name = value;
    } else if (same_text(flag, "--weight")) {
        mapping->choices.weight = strtod(value, &end);
        if (*end || !(mapping->choices.weight > 0))
            return failure("--weight needs a number above 0, not '%s'", value);
    } else {
        return failure("unknown flag %s; there are: -D --template --input --at --name --weight",
                       flag);
    }
    return success();
}

static Error read_mapping(Arena *arena, const char *map, const char *line, Mapping *mapping)
{
    if (line[0] == '[') { /* a key in JSON may hold spaces and quotes, and is taken as it stands */
        json_error_t problem;
        mapping->pattern = json_loads(line, JSON_DISABLE_EOF_CHECK, &problem);
        if (!mapping->pattern)
            return failure("the key is not valid JSON: %s", problem.text);
        line += problem.position;
    }
    Strings words = {0};
    TRY(split_quoted(arena, line, &words));
    int next = 0;
    if (!mapping->pattern && words.count > 0)
        mapping->pattern = key_pattern(words.items[next++]);
    if (!mapping->pattern || next == words.count || words.items[next][0] == '-')
        return failure("expected KEY WORKLOAD.kiln [-D NAME=VALUE]... [--template FILE]");
    mapping->workload = beside(arena, map, words.items[next++]);
    while (next < words.count) {
        const char *word = words.items[next++];
        if (strncmp(word, "-D", 2) == 0 && word[2])
            TRY(set_flag(arena, map, "-D", word + 2, mapping));
        else if (word[0] != '-' && strchr(word, '='))
            TRY(set_flag(arena, map, "-D", word, mapping));
        else if (next == words.count)
            return failure("expected a flag and its value, found %s", word);
        else
            TRY(set_flag(arena, map, word, words.items[next++], mapping));
    }
    return success();
}

static Error read_map(Arena *arena, const char *path, const Mapping *defaults, Mappings *mappings)
{
    char *text = NULL;
    TRY(file_read_text(arena, path, LARGEST_FILE, &text));
    Strings lines = split_lines(arena, text);
    for (int i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (!*line || *line == '#')
            continue;
        PUSH(arena, *mappings, *defaults);
        Mapping *mapping = &mappings->items[mappings->count - 1];
        mapping->origin = arena_format(arena, "%s:%d", path, i + 1);
        Error error = read_mapping(arena, path, line, mapping);
        if (error.failed)
            return failure("%s: %s", mapping->origin, error.message);
    }
    return success();
}

bool mapping_uses_key(const Mapping *mapping)
{
    for (int i = 0; i < mapping->flags.defines.count; i++) {
        if (strstr(mapping->flags.defines.items[i], "=$"))
            return true;
    }
    return false;
}

static Error fill_defines(Arena *arena, const Strings *given, const json_t *key, Strings *defines)
{
    Integers numbers = key_numbers(arena, key);
    *defines = (Strings){0};
    for (int i = 0; i < given->count; i++) {
        const char *define = given->items[i];
        const char *mark = strstr(define, "=$");
        int64_t place = 0;
        if (mark && (!parse_integer(mark + 2, &place) || place < 1 || place > numbers.count))
            return failure("-D %s: the key has %d whole numbers, from $1", define, numbers.count);
        PUSH(arena, *defines,
             mark ? arena_format(arena, "%.*s=%" PRId64, (int)(mark - define), define,
                                 numbers.items[place - 1])
                  : define);
    }
    return success();
}

static Error make_template(Arena *arena, const char *path, MappedTask *mapped)
{
    char *text = NULL;
    TRY(file_read_text(arena, path, LARGEST_FILE, &text));
    Strings source = split_lines(arena, text);
    return template_parse(arena, mapped->task, path, &source, &mapped->template);
}

Error mapping_make_task(Arena *arena, const Mapping *mapping, const json_t *key, MappedTask *mapped)
{
    TaskFlags flags = mapping->flags;
    TaskChoices choices = mapping->choices;
    const char *path = mapping->workload;
    const Strings paths = {&path, 1, 1};
    TRY(fill_defines(arena, &mapping->flags.defines, key, &flags.defines));
    TRY(choose_task(arena, &flags, &paths, &choices));
    json_t *records = json_array();
    Error error = make_task_records(arena, &paths, &choices, records);
    if (!error.failed)
        error = task_from_record(json_array_get(records, 0), &mapped->task);
    if (!error.failed && mapping->template)
        error = make_template(arena, mapping->template, mapped);
    if (!error.failed)
        mapped->json = json_incref(json_object_get(json_array_get(records, 0), "task"));
    json_decref(records);
    return error;
}

Error find_mappings(Arena *arena, const char *map, const Mapping *given, Mappings *mappings)
{
    if (map) {
        TRY(read_map(arena, map, given, mappings));
    } else if (given->workload) {
        PUSH(arena, *mappings, *given);
        json_incref(given->pattern);
    }
    for (int i = 0; i < mappings->count; i++) {
        Mapping *mapping = &mappings->items[i];
        Error error = mapping_uses_key(mapping)
                          ? success()
                          : mapping_make_task(arena, mapping, NULL, &mapping->fixed);
        if (error.failed)
            return mapping->origin ? failure("%s: %s", mapping->origin, error.message) : error;
    }
    return success();
}
