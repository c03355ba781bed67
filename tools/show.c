/* kiln show: a record's kernel as text, at one stage or another of its making. */
#include "codegen/compile.h"
#include "codegen/spills.h"
#include "cost/explain.h"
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

static Error show_program(Showing *showing, Lowering goal)
{
    Program *program = NULL;
    TRY(lower_schedule(showing->schedule, goal, &program));
    print_program(&showing->text, program);
    return success();
}

static Error show_loops(Showing *showing)
{
    return show_program(showing, LOWER_TO_LOOPS);
}

static Error show_lowered(Showing *showing)
{
    return show_program(showing, LOWER_FULLY);
}

static Error show_schedule(Showing *showing)
{
    for (int i = 0; i < showing->steps.count; i++)
        text_add(&showing->text, "%s\n", showing->steps.items[i]);
    return success();
}

static Error show_analysis(Showing *showing)
{
    print_analysis(&showing->text, showing->schedule);
    return success();
}

static Error compile(const Showing *showing, CodeForm form, Code *code)
{
    Program *program = NULL;
    TRY(lower_schedule(showing->schedule, LOWER_FULLY, &program));
    return compile_program(showing->arena, showing->task, program, showing->task->name, form, code);
}

static Error show_explanation(Showing *showing)
{
    const Task *task = showing->task;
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
    double peak = seconds > 0 ? measure_core_peak(&task->target) * task->target.threads : 0;
    if (peak > 0)
        text_add(&showing->text,
                 "share of peak: %.0f%% of %.1f GFLOP/s (f32 multiply-adds on one core here, times "
                 "%d threads)\n",
                 100 * task->flops / seconds / peak, peak / 1e9, task->target.threads);
    return success();
}

static Error show_code(Showing *showing, CodeForm form)
{
    Code code;
    TRY(compile(showing, form, &code));
    text_add(&showing->text, "%s", code.bytes);
    return success();
}

static Error show_llvm(Showing *showing)
{
    return show_code(showing, CODE_LLVM);
}

static Error show_assembly(Showing *showing)
{
    return show_code(showing, CODE_ASSEMBLY);
}

static const struct {
    const char *name, *help;
    Error (*show)(Showing *showing);
} forms[] = {
    {"loops", "the loops as scheduled (the default for a candidate)", show_loops},
    {"analysis", "each stage's access analysis (the default for a task)", show_analysis},
    {"schedule", "the steps, as `sample --template` reads them", show_schedule},
    {"lowered", "the loops once unrolled, specialised and cut into phases", show_lowered},
    {"explain", "why it runs as it does: tiles, caches, phases, spills, share of peak",
     show_explanation},
    {"llvm", "LLVM IR", show_llvm},
    {"asm", "assembly", show_assembly},
};

typedef struct {
    const Command *command;
    Stream stream;
    bool wanted[COUNT(forms)];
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

static Error show_forms(const Job *job, Showing *showing, bool scheduled)
{
    int count = job->passes.count;
    for (int i = 0; i < COUNT(forms); i++)
        count += job->wanted[i];
    Error replayed =
        schedule_replay(showing->arena, showing->task, &showing->steps, &showing->schedule);
    for (int i = 0; i < COUNT(forms); i++) {
        if (count > 0
                ? !job->wanted[i]
                : forms[i].show != show_loops && (scheduled || forms[i].show != show_analysis))
            continue;
        if (forms[i].show != show_schedule)
            TRY(replayed);
        TRY(forms[i].show(showing));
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
    error = show_forms(job, &showing, scheduled);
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
    Option options[COUNT(forms) + 3] = {
        [COUNT(forms)] = {"after", .texts = &job.passes, .value = "PASS",
                          .help = "the loops after this pass of lowering; repeatable"},
        STRICT_OPTION(job.stream)};
    for (int i = 0; i < COUNT(forms); i++)
        options[i] = (Option){forms[i].name, .flag = &job.wanted[i], .help = forms[i].help};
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
