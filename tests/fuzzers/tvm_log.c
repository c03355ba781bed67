/* TVM's logs: reading them, translating their schedules, and writing Ansor's again. */
// folders: tvm database record lower schedule ir task target workload store base
// seeds: tests/fixtures/tvm/*.log tests/fixtures/tvm/metaschedule/*.json
#include "fuzzer.h"
#include "record/skim.h"
#include "tvm/formats.h"
#include "tvm/importer.h"
#include "tvm/key.h"
#include "tvm/translate.h"

#include <string.h>

static const Command command = {.name = "fuzz"};

static const char workload_source[] =
    "kernel layer param M = 24, N = 32, K = 16\n"
    "const bias: f32[N] const B: f32[K, N] input A: f32[M, K]\n"
    "let product: f32[i < M, j < N] = sum over k < K: A[i, k] * B[k, j]\n"
    "let biased: f32[i < M, j < N] = product[i, j] + bias[j]\n"
    "output out: f32[i < M, j < N] = max(biased[i, j], 0)\n";

static const char template_source[] = "knob tile_y = factors(product.i, 2)\n"
                                      "knob tile_x = choice(1, 2, 4)\n"
                                      "knob order = order(io, jo, k)\n"
                                      "knob marks = choice(none none, unroll vec)\n"
                                      "split product i tile_y -> io ii\n"
                                      "split product j tile_x -> jo ji\n"
                                      "reorder product order ii ji\n"
                                      "if marks[1] == vec: vectorize product ji\n";

typedef struct {
    Arena arena;
    Task tasks[2]; /* for a CPU, and for a GPU */
    Template *template;
} Fixed;

static void prepare(Fixed *fixed)
{
    Arena *arena = &fixed->arena;
    Workload *workload = NULL;
    REQUIRE(accepted(workload_parse(arena, "layer", workload_source, NULL, 0, &workload)));
    for (int i = 0; i < COUNT(fixed->tasks); i++) {
        Task *task = &fixed->tasks[i];
        *task = (Task){.name = workload->name, .workload = workload, .weight = 1};
        REQUIRE(accepted(target_from_name(arena, i ? "cuda:sm_80" : "x86-64-v3", &task->target)));
        REQUIRE(accepted(task_finish(arena, task, (SizeValues[MAX_SIZES]){{0}})));
    }
    Strings source = split_lines(arena, template_source);
    REQUIRE(accepted(template_parse(arena, fixed->tasks, "template", &source, &fixed->template)));
}

/* What kiln writes for Ansor, it must be able to read. */
static void require_round_trip(Arena *arena, const json_t *record)
{
    const char *line = NULL;
    bool timed = false;
    REQUIRE(accepted(ansor_line(arena, record, NULL, &line, &timed)));
    json_error_t problem;
    json_t *entry = record_parse(line, strlen(line), &problem);
    json_t *again = NULL;
    REQUIRE(entry && accepted(record_from_entry(arena, entry, NULL, &again)));
    REQUIRE(strcmp(record_text(record, "task", "id"), record_text(again, "task", "id")) == 0);
    json_decref(entry);
    json_decref(again);
}

static void translate(Arena *arena, const Fixed *fixed, const json_t *record)
{
    const Task *task = &fixed->tasks[is_gpu_kind(target_kind(arena, logged_part(record, "task")))];
    Translation result = {.knobs = json_object()};
    Error error = has_format(record, "ansor")
                      ? translate_ansor(arena, task, record, &result)
                      : translate_autotvm(arena, fixed->tasks, fixed->template, record, &result);
    json_t *steps = json_array();
    int layout = 0;
    if (accepted(error))
        accepted(express_in_ansor(arena, task, &result.steps, steps, &layout));
    else
        REQUIRE(result.cause);
    json_decref(steps);
    json_decref(result.knobs);
}

static Error visit(Arena *arena, json_t *record, void *context)
{
    const Fixed *fixed = context;
    json_t *key = key_of_task(logged_part(record, "task"));
    REQUIRE(key_matches(key, key) && key_fit(arena, key, fixed->tasks[0].workload) >= 0);
    json_decref(key);
    if (has_format(record, "ansor"))
        require_round_trip(arena, record);
    translate(arena, fixed, record);
    return record_write(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Fixed fixed;
    if (!fixed.template)
        prepare(&fixed);
    const char *path = input_file(data, size);
    accepted(read_logs(&command, &(Logs){.stream.files = {&path, 1, 1}}, visit, &fixed));
    return 0;
}
