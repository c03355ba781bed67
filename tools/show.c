/* kiln show: a record's kernel as text, at one stage or another of its making. */
#include "codegen/compile.h"
#include "codegen/spills.h"
#include "cost/profile.h"
#include "lower/lower.h"
#include "measure/peak.h"
#include "record/stream.h"
#include "schedule/step.h"
#include "sketch/access.h"

#include <stdio.h>

typedef struct {
    Arena *arena;
    const json_t *record;
    const Task *task;
    Strings steps;
    Schedule *schedule;
    Text text;
} Showing;

static Error compile(const Showing *showing, CodeForm form, Code *code)
{
    Program *program = NULL;
    TRY(lower_schedule(showing->schedule, LOWER_FULLY, &program));
    return compile_program(showing->arena, showing->task, program, showing->task->name, form, code);
}

static void show_share_of_peak(Showing *showing, double seconds)
{
    const Task *task = showing->task;
    Type type = main_arithmetic(showing->schedule);
    if (!type_info[type].is_float) {
        text_add(&showing->text, "no share of peak: most of its arithmetic is on integers\n");
        return;
    }
    /* A vector has half as many lanes of f64. */
    double peak =
        measure_core_peak(&task->target) * task->target.threads / (type == TYPE_F64 ? 2 : 1);
    if (peak > 0)
        text_add(&showing->text,
                 "share of peak: %.0f%% of %.1f GFLOP/s (%s multiply-adds on one core here, times "
                 "%d threads)\n",
                 100 * task->flops / seconds / peak, peak / 1e9, type_info[type].name,
                 task->target.threads);
}

static Error show_explanation(Showing *showing)
{
    const char *kind = record_text(showing->record, "result", "kind");
    const json_t *result =
        kind && same_text(kind, "measured") ? json_object_get(showing->record, "result") : NULL;
    double seconds = json_number_value(json_object_get(result, "seconds"));
    Program *program = NULL;
    TRY(lower_schedule(showing->schedule, LOWER_TO_LOOPS, &program));
    explain_program(&showing->text, program, seconds);
    Code assembly;
    TRY(compile(showing, CODE_ASSEMBLY, &assembly));
    describe_spills(&showing->text, assembly.bytes);
    if (seconds > 0 && rated_operations(showing->schedule) > 0)
        show_share_of_peak(showing, seconds);
    return success();
}

/* In the order that they are printed. */
typedef enum { LOOPS, ANALYSIS, STEPS, LOWERED, EXPLANATION, LLVM_IR, ASSEMBLY, VIEWS } View;

static const struct {
    const char *name, *help;
} views[VIEWS] = {
    [LOOPS] = {"loops", "the loops as scheduled (the default for a candidate)"},
    [ANALYSIS] = {"analysis", "each stage's access analysis (the default for a task)"},
    [STEPS] = {"schedule", "the steps, as `sample --template` reads them"},
    [LOWERED] = {"lowered", "the loops once unrolled, specialised and cut into phases"},
    [EXPLANATION] = {"explain",
                     "why it runs as it does: fusion, tiles, caches, spills, share of peak"},
    [LLVM_IR] = {"llvm", "LLVM IR"},
    [ASSEMBLY] = {"asm", "assembly"},
};

static Error show_view(Showing *showing, View view)
{
    if (view == STEPS) {
        for (int i = 0; i < showing->steps.count; i++)
            text_add(&showing->text, "%s\n", showing->steps.items[i]);
    } else if (view == ANALYSIS) {
        print_analysis(&showing->text, showing->schedule);
    } else if (view == LOOPS || view == LOWERED) {
        Program *program = NULL;
        TRY(lower_schedule(showing->schedule, view == LOOPS ? LOWER_TO_LOOPS : LOWER_FULLY,
                           &program));
        print_program(&showing->text, program);
    } else if (view == LLVM_IR || view == ASSEMBLY) {
        Code code;
        TRY(compile(showing, view == LLVM_IR ? CODE_LLVM : CODE_ASSEMBLY, &code));
        text_add(&showing->text, "%s", code.bytes);
    }
    return view == EXPLANATION ? show_explanation(showing) : success();
}

typedef struct {
    const Command *command;
    Stream stream;
    bool wanted[VIEWS];
    Strings passes;
    int shown, failed;
} Job;

/* Several programs in a row each get a heading. */
static Error show_after(Showing *showing, const Strings *passes, int which)
{
    Schedule *schedule = NULL; /* lowering changes a schedule's buffers, so each has its own */
    Program *program = NULL;
    TRY(schedule_replay(showing->arena, showing->task, &showing->steps, &schedule));
    TRY(lower_through_pass(schedule, passes->items[which], &program));
    if (passes->count > 1)
        text_add(&showing->text, "# after %s\n", passes->items[which]);
    print_program(&showing->text, program);
    return success();
}

static Error show_views(const Job *job, Showing *showing, bool scheduled)
{
    int count = job->passes.count;
    for (int i = 0; i < VIEWS; i++)
        count += job->wanted[i];
    Error replayed =
        schedule_replay(showing->arena, showing->task, &showing->steps, &showing->schedule);
    for (View view = 0; view < VIEWS; view++) {
        bool by_default = view == LOOPS || (view == ANALYSIS && !scheduled);
        if (count > 0 ? !job->wanted[view] : !by_default)
            continue;
        if (view != STEPS)
            TRY(replayed);
        TRY(show_view(showing, view));
    }
    for (int i = 0; i < job->passes.count; i++)
        TRY(show_after(showing, &job->passes, i));
    return success();
}

static Error show_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    Showing showing = {arena, record, .text = {.arena = arena}};
    bool scheduled = json_object_get(record, "schedule");
    Error error = task_from_record(record, &showing.task);
    if (!error.failed && scheduled)
        error = record_steps(arena, record, &showing.steps);
    if (error.failed)
        return skip_record(job->command, &job->stream, error.message);
    error = show_views(job, &showing, scheduled);
    if (error.failed) {
        fprintf(stderr, "kiln show: %s: %s\n", showing.task->name, error.message);
        job->failed++;
        return success();
    }
    printf("%s%s", job->shown++ ? "\n" : "", text_string(&showing.text));
    return fflush(stdout) == 0 && !ferror(stdout) ? success() : failure("cannot write the output");
}

int main(int argc, char **argv)
{
    Job job = {0};
    Option options[VIEWS + 3] = {
        [VIEWS] = {"after", .texts = &job.passes, .value = "PASS",
                   .help = "the loops after this pass of lowering; repeatable"},
        STRICT_OPTION(job.stream)};
    for (int i = 0; i < VIEWS; i++)
        options[i] = (Option){views[i].name, .flag = &job.wanted[i], .help = views[i].help};
    const Command command = {"show", "[FILE...]", "Prints each record's kernel as text.",
                             "kiln rank --top 1 db.jsonl | kiln show --asm", options};
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status))
        status = stream_status(&command, &job.stream,
                               read_records(&command, &job.stream, show_one, &job));
    arena_free(&arena);
    return status ? status : job.failed > 0 && (job.shown == 0 || job.stream.strict);
}
