/* kiln train: fits a cost model to the times in databases. */
#include "cost/train.h"

#include <stdlib.h>

/* What is wrong with the options, or NULL. */
static const char *check_options(Training *job, const char *holdout)
{
    char *end = NULL;
    job->share = strtod(holdout, &end);
    if (!job->output)
        return "-o FILE is needed";
    if (end == holdout || *end || !(job->share >= 0 && job->share < 1))
        return "--holdout needs a share from 0 up to, but not including, 1";
    if (job->max_records == 0 || job->rounds == 0 || job->peak_count == 0)
        return "--max-records, --rounds and --peak must be at least 1";
    bool overwrites = stream_reads_file(&job->stream, job->output);
    return overwrites ? "-o would overwrite a database that is being read" : NULL;
}

int main(int argc, char **argv)
{
    const char *holdout = "0.2";
    Training job = {.kind = "measured",
                    .start = "builtin",
                    .max_records = INT64_MAX,
                    .rounds = 30,
                    .peak_count = 32};
    const Option options[] = {
        {"o", .text = &job.output, .value = "FILE", .help = "where to write the model"},
        {"holdout", .text = &holdout, .value = "SHARE",
         .help = "judge on this share of the records and train on the rest (default 0.2)"},
        {"max-records", .integer = &job.max_records,
         .help = "use only the newest N records of each task"},
        {"task", .texts = &job.tasks, .value = "ID",
         .help = "only tasks whose id starts so; repeatable"},
        {"kind", .text = &job.kind, .value = "KIND",
         .help = "learn from results of this kind (default measured)"},
        {"from", .text = &job.start, .value = "MODEL",
         .help = "learn what this model gets wrong: builtin (the default), analytic or a file"},
        {"relative", .flag = &job.relative,
         .help = "use only features that carry to other workloads and CPUs"},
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
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status)) {
        Error unknown = check_kind_option(job.kind);
        const char *misuse = unknown.failed ? unknown.message : check_options(&job, holdout);
        status =
            misuse ? usage_error(&command, "%s", misuse)
                   : stream_status(&command, &job.stream, train_on_records(&arena, &command, &job));
    }
    arena_free(&arena);
    return status;
}
