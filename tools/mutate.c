/* kiln mutate: neighbours of the candidates given, for each task. */
#include "record/stream.h"
#include "search/mutation.h"

#include <stdio.h>

typedef struct {
    const Task *task;
    json_t *base; /* its first record */
    Parents parents;
} Family;

typedef struct {
    const Command *command;
    Stream stream;
    Arena arena;
    int64_t wanted, seed;
    const char *only;
    bool neighbours, list;
    LIST(Family) families;
    int64_t untemplated;
} Job;

static Error add_parent(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    Candidate candidate;
    Error damage = candidate_read(arena, record, &candidate);
    if (damage.failed)
        return skip_record(job->command, &job->stream, damage.message);
    Origin origin = candidate.origin;
    job->untemplated += !origin.template;
    if (!origin.template)
        return success();
    int at = job->families.count - 1;
    while (at >= 0 && job->families.items[at].task != candidate.task)
        at--;
    if (at < 0) {
        at = job->families.count;
        PUSH(&job->arena, job->families, (Family){candidate.task, json_incref(record), {0}});
    }
    origin.point = arena_copy(&job->arena, origin.point,
                              (size_t)origin.template->knobs.count * sizeof *origin.point);
    PUSH(&job->arena, job->families.items[at].parents, origin);
    return success();
}

static Error mutate(Job *job)
{
    TRY(read_records(job->command, &job->stream, add_parent, job));
    if (job->untemplated > 0 && job->families.count == 0)
        fputs("kiln mutate: no record has a template and knobs that give its steps\n", stderr);
    for (int i = 0; i < job->families.count; i++) {
        const Family *family = &job->families.items[i];
        Batch batch = {.task = family->task, .base = family->base};
        Random random = random_stream((uint64_t)job->seed, family->task->id.hex);
        Error error = job->neighbours ? mutate_each_knob(&batch, &family->parents,
                                                         job->wanted < 0 ? INT64_MAX : job->wanted)
                                      : mutate_parents(&batch, &family->parents, job->only, &random,
                                                       job->wanted < 0 ? 64 : job->wanted);
        seen_free(&batch.seen);
        TRY(error);
    }
    return success();
}

int main(int argc, char **argv)
{
    Job job = {.wanted = -1};
    const Option options[] = {
        {"n", .integer = &job.wanted, .value = "N",
         .help = "write up to N candidates for each task (default 64)"},
        {"seed", .integer = &job.seed, .value = "S", .help = "the seed of the draws (default 0)"},
        {"only", .text = &job.only, .value = "NAME", .help = "use this mutator alone"},
        {"neighbours", .flag = &job.neighbours,
         .help = "move one knob by up to 12 values, the nearest first"},
        {"list", .flag = &job.list, .help = "list the mutators"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "mutate", "[FILE...]",
        "Writes distinct neighbours of the candidates, more often of the earlier ones.",
        "kiln rank --top 5 db.jsonl | kiln mutate -n 100 | kiln postproc | kiln build | kiln run",
        options};
    job.command = &command;
    int status = 0;
    bool go_on = parse_options(&job.arena, &command, argc, argv, &job.stream.files, &status);
    if (go_on && job.list) {
        Text text = {.arena = &job.arena};
        list_mutators(&text);
        fputs(text_string(&text), stdout);
    } else if (go_on && job.only && !is_mutator(job.only)) {
        status = usage_error(&command, "unknown mutator %s; --list names them", job.only);
    } else if (go_on && job.only && job.neighbours) {
        status = usage_error(&command, "give only one of --only and --neighbours");
    } else if (go_on) {
        status = stream_status(&command, &job.stream, mutate(&job));
    }
    for (int i = 0; i < job.families.count; i++)
        json_decref(job.families.items[i].base);
    arena_free(&job.arena);
    return status;
}
