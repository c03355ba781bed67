/* kiln import: TVM's logs in, records out. */
#include "base/text.h"
#include "tvm/importer.h"
#include "tvm/key.h"

static Error check_usage(Arena *arena, Importing *job, const char *key)
{
    Mapping *given = &job->given;
    const TaskFlags *flags = &given->flags;
    bool of_one = flags->defines.count || flags->inputs.count || flags->sizes.count ||
                  given->template || given->choices.name || key;
    bool of_any = !same_text(flags->target, "host") || flags->threads >= 0 || flags->keys.count ||
                  given->choices.exact || job->only_translated;
    if (job->map && (given->workload || of_one))
        return failure("with --map, each line of the map gives the workload and its flags");
    if (!job->map && !given->workload && (of_one || of_any))
        return failure("the flags for translating need --workload or --map");
    if (job->list_keys && (job->map || given->workload))
        return failure("--list-keys translates nothing, so it takes no workload");
    if (key) {
        given->pattern = key_pattern(key);
        if (!given->pattern)
            return failure("--workload-key needs a name or a JSON array, not '%s'", key);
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
    Importing job = {
        .given = {.flags = {.target = "host", .threads = -1}, .choices = {.weight = 1}}};
    const char *key = NULL;
    TaskFlags *flags = &job.given.flags;
    TaskChoices *choices = &job.given.choices;
    const Option options[] = {
        {"workload", .text = &job.given.workload, .value = "W.kiln",
         .help = "translate the schedules, which are for this workload"},
        {"D", .texts = &flags->defines, .value = "NAME=VALUE",
         .help = "override a param; the value $N is the key's Nth number"},
        {"template", .text = &job.given.template, .value = "F",
         .help = "the template whose knobs AutoTVM's configs set"},
        {"workload-key", .text = &key, .value = "KEY",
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
        Error error = check_usage(&arena, &job, key);
        status = error.failed ? usage_error(&command, "%s", error.message)
                              : stream_status(&command, &job.logs.stream,
                                              import_logs(&arena, &command, &job));
    }
    json_decref(job.given.pattern);
    arena_free(&arena);
    return status;
}
