/* kiln import: TVM's logs in, records out. */
#include "base/text.h"
#include "record/skim.h"
#include "tvm/importer.h"
#include "tvm/key.h"
#include "tvm/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    Logs logs;
    Mapping given;
    const char *map, *key;
    bool list_keys, only_translated;
    Importer importer;
    FILE *held; /* the records, until all their keys are known */
} Job;

static Error visit(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    if (!job->held && !job->list_keys)
        return record_write(record);
    importer_note(&job->importer, record);
    if (job->list_keys)
        return success();
    const Stream *stream = &job->logs.stream;
    const char *where = arena_format(arena, "%s:%" PRId64, stream->file, stream->line);
    bool kept = fwrite(where, strlen(where) + 1, 1, job->held) == 1 &&
                json_dumpf(record, job->held, JSON_COMPACT) == 0 && fputc('\n', job->held) != EOF;
    return kept ? success() : failure("cannot write a temporary file: %s", strerror(errno));
}

static Error translate_one(Job *job, const char *where, const char *text, size_t length)
{
    json_error_t problem;
    json_t *record = record_parse(text, length, &problem);
    if (!record)
        return failure("%s: cannot read the record again: %s", where, problem.text);
    Arena arena = {0};
    bool translated = importer_translate(&job->importer, &arena, record, where);
    job->logs.stream.failed += !translated;
    Error error = translated || !job->only_translated ? record_write(record) : success();
    arena_free(&arena);
    json_decref(record);
    return error;
}

static Error translate_held(Job *job)
{
    if (fseek(job->held, 0, SEEK_SET) != 0)
        return failure("cannot write a temporary file: %s", strerror(errno));
    importer_settle(&job->importer);
    char *where = NULL;
    char *text = NULL;
    size_t sizes[2] = {0};
    Error error = success();
    while (!error.failed && getdelim(&where, &sizes[0], '\0', job->held) > 0) {
        ssize_t length = getline(&text, &sizes[1], job->held);
        error = length > 0 ? translate_one(job, where, text, (size_t)length)
                           : failure("cannot read a temporary file");
    }
    free(where);
    free(text);
    return error;
}

static void print_keys(const Importer *importer)
{
    for (int i = 0; i < importer->tasks.count; i++) {
        const LoggedTask *task = &importer->tasks.items[i];
        printf("%s  # %" PRId64 " for %s\n", task->text, task->records, task->kind);
    }
}

static void print_summary(const Job *job)
{
    const Logs *logs = &job->logs;
    const Importer *importer = &job->importer;
    fprintf(stderr, "kiln import: %" PRId64 " record%s", logs->records,
            logs->records == 1 ? "" : "s");
    if (job->held)
        fprintf(stderr, ", %" PRId64 " translated", importer->translated);
    if (logs->stream.damaged)
        fprintf(stderr, "; damaged lines: %" PRId64, logs->stream.damaged);
    if (logs->indented)
        fprintf(stderr, "; left out, as Ansor does, for starting with a space: %" PRId64,
                logs->indented);
    if (logs->modules)
        fprintf(stderr, "; MetaSchedule's workloads, which have no times: %" PRId64, logs->modules);
    fputc('\n', stderr);
    for (int i = 0; i < importer->causes.count; i++) {
        const Untranslated *cause = &importer->causes.items[i];
        fprintf(stderr, "  %" PRId64 " not translated: %s%s%s\n", cause->count, cause->cause,
                cause->example ? ", such as " : "", cause->example ? cause->example : "");
    }
    if (importer->doubt)
        fprintf(stderr,
                "  the numbers in the key %s are not the workload's, so its times may be those of "
                "another shape (see -D)\n",
                importer->doubt);
}

static Error open_held(Arena *arena, FILE **held)
{
    const char *folder = getenv("TMPDIR");
    char *path = arena_format(arena, "%s/kiln-import.XXXXXX", folder && *folder ? folder : "/tmp");
    int descriptor = mkstemp(path);
    *held = descriptor >= 0 && remove(path) == 0 ? fdopen(descriptor, "w+") : NULL;
    return *held ? success() : failure("cannot make the file %s: %s", path, strerror(errno));
}

static Error import(const Command *command, Arena *arena, Job *job)
{
    Importer *importer = &job->importer;
    if (job->map)
        TRY(read_map(arena, job->map, &job->given, &importer->mappings));
    else if (job->given.workload)
        PUSH(arena, importer->mappings, job->given);
    TRY(importer_prepare(importer));
    if (job->map || job->given.workload)
        TRY(open_held(arena, &job->held));
    TRY(read_logs(command, &job->logs, visit, job));
    if (job->held)
        TRY(translate_held(job));
    if (job->list_keys)
        print_keys(importer);
    print_summary(job);
    return job->held && job->logs.records > 0 && importer->translated == 0
               ? failure("no record could be translated")
               : success();
}

static Error check_usage(Arena *arena, Job *job)
{
    Mapping *given = &job->given;
    const TaskFlags *flags = &given->flags;
    bool of_one = flags->defines.count || flags->inputs.count || flags->sizes.count ||
                  given->template || given->choices.name || job->key;
    bool of_any = !same_text(flags->target, "host") || flags->threads >= 0 || flags->keys.count ||
                  given->choices.exact || job->only_translated;
    if (job->map && (given->workload || of_one))
        return failure("with --map, each line of the map gives the workload and its flags");
    if (!job->map && !given->workload && (of_one || of_any))
        return failure("the flags for translating need --workload or --map");
    if (job->list_keys && (job->map || given->workload))
        return failure("--list-keys translates nothing, so it takes no workload");
    if (job->key) {
        given->pattern = key_pattern(job->key);
        if (!given->pattern)
            return failure("--workload-key needs a name or a JSON array, not '%s'", job->key);
    }
    /* A define that stands for a number of the key is checked once there is a key. */
    TaskFlags known = *flags;
    known.defines.count = mapping_uses_key(given) ? 0 : known.defines.count;
    TaskChoices choices = given->choices;
    const char *path = "";
    return choose_task(arena, &known, &(Strings){&path, 1, 1}, &choices);
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    Job job = {.given = {.flags = {.target = "host", .threads = -1}, .choices = {.weight = 1}},
               .importer = {.arena = &arena}};
    TaskFlags *flags = &job.given.flags;
    TaskChoices *choices = &job.given.choices;
    const Option options[] = {
        {"workload", .text = &job.given.workload, .value = "W.kiln",
         .help = "translate the schedules, which are for this workload"},
        {"D", .texts = &flags->defines, .value = "NAME=VALUE",
         .help = "override a param; the value $N is the key's Nth number"},
        {"template", .text = &job.given.template, .value = "F",
         .help = "the template whose knobs AutoTVM's configs set"},
        {"workload-key", .text = &job.key, .value = "KEY",
         .help = "the workload is for keys that start so: a name or a JSON array"},
        {"map", .text = &job.map, .value = "F",
         .help = "translate many keys: each line is KEY W.kiln [FLAG...]"},
        {"list-keys", .flag = &job.list_keys, .help = "write the keys, as the start of a map"},
        {"only-translated", .flag = &job.only_translated, .help = "drop what is not translated"},
        {"target", .text = &flags->target, .value = "T",
         .help = "the target of translated records (default: host)"},
        {"threads", .integer = &flags->threads, .value = "N", .help = "as for 'kiln task'"},
        {"key", .texts = &flags->keys, .value = "K", .help = "as for 'kiln task'"},
        {"input", .texts = &flags->inputs, .value = "NAME=FILE.npy", .help = "as for 'kiln task'"},
        {"at", .texts = &flags->sizes, .value = "SIZE=A,B", .help = "as for 'kiln task'"},
        {"name", .text = &choices->name, .value = "NAME", .help = "as for 'kiln task'"},
        {"weight", .number = &choices->weight, .value = "W", .help = "as for 'kiln task'"},
        {"exact", .flag = &choices->exact, .help = "as for 'kiln task'"},
        {"strict", .flag = &job.logs.stream.strict,
         .help = "exit 1 on a damaged line or a record that is not translated"},
        {0},
    };
    const Command command = {
        .name = "import",
        .operands = "[LOG...]",
        .summary =
            "Reads Ansor's and AutoTVM's logs and MetaSchedule's JSON databases, and writes\n"
            "records. Given the workload, it translates the first two into kiln's schedules.",
        .example = "kiln import ansor.json --workload matmul.kiln -D M=1024 | kiln append db.jsonl",
        .options = options};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.logs.stream.files, &status)) {
        Error error = check_usage(&arena, &job);
        status = error.failed
                     ? usage_error(&command, "%s", error.message)
                     : stream_status(&command, &job.logs.stream, import(&command, &arena, &job));
    }
    if (job.held)
        fclose(job.held);
    if (job.importer.mappings.count == 0)
        json_decref(job.given.pattern);
    importer_free(&job.importer);
    arena_free(&arena);
    return status;
}
