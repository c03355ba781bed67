/* kiln train: fits a cost model to the times in databases. */
#include "cost/train.h"
#include "base/text.h"
#include "database/ranking.h"

#include <stdlib.h>

typedef struct {
    const Command *command;
    Stream stream;
    ExampleFilter selection;
    const char *output, *holdout;
    double share;
    int64_t seed, rounds, peak_count;
} Job;

static Error report(Arena *arena, const Job *job, const Model *model, const Examples *trained,
                    const Examples *held)
{
    const Examples *judged = held->count > 0 ? held : trained;
    Quality quality = {0};
    TRY(judge_model(arena, model, judged, job->peak_count, &quality));
    fprintf(stderr,
            "kiln train: trained on %d records; on %s of %d task%s: pack-sum RMSE %.4f, "
            "average peak score@%lld %.4f\n",
            trained->count,
            held->count > 0 ? arena_format(arena, "%d held-out records", held->count)
                            : "those same records",
            quality.tasks, quality.tasks == 1 ? "" : "s", quality.error, (long long)job->peak_count,
            quality.peak);
    return success();
}

static Error train(Arena *arena, Job *job, Model *model)
{
    Examples examples = {0};
    Examples held = {0};
    TRY(read_examples(arena, job->command, &job->stream, job->selection, &examples));
    if (examples.count == 0)
        return failure("no record has a %s time to learn from ('kiln run' gives them one)",
                       job->selection.kind);
    hold_out(arena, job->share, (uint64_t)job->seed, &examples, &held);
    TRY(train_model(arena, &examples, job->rounds, model));
    TRY(model_write(arena, model, job->output));
    return report(arena, job, model, &examples, &held);
}

/* What is wrong with the options, or NULL. */
static const char *check_options(Job *job)
{
    char *end = NULL;
    job->share = strtod(job->holdout, &end);
    if (!job->output)
        return "-o FILE is needed";
    if (end == job->holdout || *end || !(job->share >= 0 && job->share < 1))
        return "--holdout needs a share from 0 up to, but not including, 1";
    if (!is_result_kind(job->selection.kind))
        return "--kind is measured, imported, emulated or fake";
    if (job->selection.max_records == 0 || job->rounds == 0 || job->peak_count == 0)
        return "--max-records, --rounds and --peak must be at least 1";
    bool overwrites = stream_reads_file(&job->stream, job->output);
    return overwrites ? "-o would overwrite a database that is being read" : NULL;
}

int main(int argc, char **argv)
{
    Job job = {.selection = {.kind = "measured", .max_records = INT64_MAX},
               .holdout = "0.2",
               .rounds = 30,
               .peak_count = 32};
    const Option options[] = {
        {"o", .text = &job.output, .value = "FILE", .help = "where to write the model"},
        {"holdout", .text = &job.holdout, .value = "SHARE",
         .help = "judge on this share of the records and train on the rest (default 0.2)"},
        {"max-records", .integer = &job.selection.max_records,
         .help = "use only the newest N records of each task"},
        {"task", .texts = &job.selection.tasks, .value = "ID",
         .help = "only tasks whose id starts so; repeatable"},
        {"kind", .text = &job.selection.kind, .value = "KIND",
         .help = "learn from results of this kind (default measured)"},
        {"rounds", .integer = &job.rounds, .help = "grow N trees (default 30)"},
        {"peak", .integer = &job.peak_count, .help = "report peak score@N (default 32)"},
        {"seed", .integer = &job.seed, .value = "S", .help = "chooses the held-out records"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        .name = "train",
        .operands = "-o FILE [DB...]",
        .summary = "Fit a cost model to measured records, for `kiln rank --model FILE`.",
        .example = "kiln train -o model.json db.jsonl",
        .options = options,
    };
    job.command = &command;
    Arena arena = {0};
    Model model = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status)) {
        const char *misuse = check_options(&job);
        status = misuse ? usage_error(&command, "%s", misuse)
                        : stream_status(&command, &job.stream, train(&arena, &job, &model));
    }
    model_free(&model);
    arena_free(&arena);
    return status;
}
