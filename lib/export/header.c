/* Names from the workload appear only in comments, or after the kernel's prefix: as a parameter's
 * name, `int`, `class` or any macro of the user's would break the header. */
#include "export/header.h"

#include "base/integer.h"
#include "base/text.h"
#include "base/version.h"
#include "lower/lower.h"
#include "record/record.h"
#include "runtime/kernel.h"

#include <ctype.h>
#include <inttypes.h>

/* A dimension's extent uses nothing but sizes. */
static const char *extent_text(Arena *arena, const Workload *workload, const Expr *extent,
                               bool nested)
{
    if (extent->kind == EXPR_INTEGER)
        return arena_format(arena, "%" PRId64, extent->integer);
    if (extent->kind == EXPR_FLOAT)
        return arena_format(arena, "%.15g", extent->real);
    if (extent->kind == EXPR_SIZE)
        return workload->sizes.items[extent->index].name;
    const char *function = extent->kind == EXPR_CAST ? type_info[extent->type].name : NULL;
    if (extent->kind == EXPR_APPLY && (extent->count == 1 || isalpha(*op_name(extent->op))))
        function = op_name(extent->op);
    Text text = {.arena = arena};
    for (int i = 0; i < extent->count; i++) {
        if (i > 0 && function)
            text_add(&text, ", ");
        else if (i > 0)
            text_add(&text, " %s ",
                     extent->kind != EXPR_SELECT ? op_name(extent->op) : (i == 1 ? "?" : ":"));
        text_add(&text, "%s", extent_text(arena, workload, extent->operands[i], !function));
    }
    return function || nested
               ? arena_format(arena, "%s(%s)", function ? function : "", text_string(&text))
               : text_string(&text);
}

const char *shape_text(Arena *arena, const Workload *workload, const Tensor *tensor)
{
    Text text = {.arena = arena};
    text_add(&text, "%s[", type_info[tensor->type].name);
    for (int dimension = 0; dimension < tensor->rank; dimension++)
        text_add(&text, "%s%s", dimension > 0 ? ", " : "",
                 extent_text(arena, workload, tensor->axes[dimension].extent, false));
    for (int dimension = 0; dimension < tensor->rank && tensor->strides[0]; dimension++)
        text_add(&text, "%s%s", dimension > 0 ? ", " : "] stride [",
                 extent_text(arena, workload, tensor->strides[dimension], false));
    text_add(&text, "]");
    if (tensor->over >= 0)
        text_add(&text, " over %s", workload->tensors.items[tensor->over].name);
    return text_string(&text);
}

/* A network's names may hold what would end a comment, or join it to the next line. */
static const char *fit_for_comment(Arena *arena, const char *name)
{
    char *fit = arena_text(arena, name);
    for (char *letter = fit; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) || strchr("./:- ", *letter) ? *letter : '_';
    return fit;
}

/* Each parameter follows a comma. */
static void write_tensors(Text *text, const Workload *workload, Role role)
{
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (tensor->role == role)
            text_add(text, ",\n    %s%s * /* %s: %s */", role == ROLE_OUTPUT ? "" : "const ",
                     type_info[tensor->type].c_name, fit_for_comment(text->arena, tensor->name),
                     shape_text(text->arena, workload, tensor));
    }
}

static void write_target(Text *text, const Target *target, bool openmp)
{
    text_add(text, " * Tuned for %s.\n *   Instructions: %s", target->cpu, target->arch);
    for (int i = 0; i < target->features.count; i++)
        text_add(text, " %s", target->features.items[i]);
    text_add(text, "\n *   Threads: at most %d, %s.\n", target->threads,
             openmp ? "from OpenMP or run_on's callback" : "from run_on's callback alone");
}

const char *winograd_caveat(Arena *arena, const Fleet *fleet, const char *margin)
{
    bool used = false;
    for (int i = 0; i < fleet->members.count; i++)
        used |= record_uses_winograd(fleet->members.items[i].record);
    if (!used)
        return "";
    return arena_format(
        arena,
        "%sUses Winograd's method, which assumes finite data. Its error follows the largest\n"
        "%svalue in a tile, not in the window. Tuning with --exact forbids it.\n",
        margin, margin);
}

static void write_preface(Text *text, const Fleet *fleet, const Task *task, bool openmp)
{
    const Target *first = &task->target;
    if (target_is_gpu(first)) {
        text_add(text,
                 " * Tuned for NVIDIA's %2$s, and runs on that or a later card.\n"
                 " * Every tensor is passed as a pointer into the card's memory.\n"
                 " *\n"
                 " * Link with lib%1$s.so or lib%1$s.a. The driver is loaded by create.\n",
                 fleet->name, first->cpu);
        return;
    }
    int versions =
        fleet->members.count > 0 && task == fleet->members.items[0].task ? fleet->members.count : 1;
    if (versions > 1)
        text_add(text, " * Of these versions, create picks the first that the CPU runs.\n");
    for (int i = 0; i < versions; i++)
        write_target(text, i > 0 ? &fleet->members.items[i].task->target : first, openmp);
    text_add(text, " *\n * Link with lib%1$s.so, or with lib%1$s.a %2$s-lm.\n", fleet->name,
             openmp ? "-lgomp " : "");
}

static void write_types(Text *text, const char *name, bool gpu)
{
    text_add(
        text,
        "enum {\n"
        "    %1$s_OK = %2$d,\n"
        "    %1$s_BAD_SIZE = %3$d, /* a size is out of range, or unfit for a stride; nothing was "
        "written */\n"
        "    %1$s_BAD_INDEX = %4$d%5$s /* an index from the data is out of range; the outputs mean "
        "nothing */\n",
        name, STATUS_OK, STATUS_BAD_SIZE, STATUS_BAD_INDEX, gpu ? "," : "");
    if (gpu)
        text_add(text,
                 "    %1$s_DEVICE_ERROR = %2$d /* the driver failed: see %1$s_device_error */\n",
                 name, STATUS_DEVICE_ERROR);
    text_add(text,
             "};\n\n"
             "/* A plan takes one call at a time. Separate plans may run at once. */\n"
             "typedef struct %1$s_plan %1$s_plan;\n\n",
             name);
}

/* Formats, of the name and the parameters. */
static const char kernel_create[] =
    "/* Copies the constants, which the caller may then free, and allocates all scratch.\n"
    " * Returns NULL when memory runs out or the CPU lacks the instructions. */\n"
    "%1$s_plan *%1$s_create(%2$s);\n\n";

static const char network_create[] =
    "/* Maps the file %1$s.weights, which must not be written to while a plan has it, and\n"
    " * allocates all scratch. Returns NULL if the file cannot be read, is cut short or is of\n"
    " * another compilation, when memory runs out, or if the CPU lacks the instructions. */\n"
    "%1$s_plan *%1$s_create(const char * /* path */);\n\n"
    "/* From now on this plan's calls tell `observer`, unless it is NULL, as each kernel ends. It "
    "is\n"
    " * called on the calling thread, with the kernel's place in %1$s_CALLS. */\n"
    "typedef void (*%1$s_observer)(void * /* context */, int64_t /* call */, const void * /* "
    "result */);\n"
    "void %1$s_observe(%1$s_plan *, %1$s_observer, void * /* context */);\n\n";

/* Formats, of the name, what is said of `create`, and the parameters that end `run`. */
static const char cpu_functions[] =
    "/* 1 if this CPU has the instructions, and otherwise 0. */\n"
    "int %1$s_supported(void);\n\n"
    "%2$s"
    "/* A plan with scratch of its own that shares the constants, or NULL when memory runs\n"
    " * out. The model may be running meanwhile, and plans may be destroyed in any order. */\n"
    "%1$s_plan *%1$s_clone(const %1$s_plan * /* model */);\n\n"
    "/* Returns %1$s_OK, or another of the codes above. Allocates nothing. */\n"
    "int %1$s_run(\n    %1$s_plan *%3$s);\n\n"
    "/* Calls task(data, i) once for each i from 0 to count - 1, on any threads and in any\n"
    " * order, and returns when all have returned. No task waits for another. */\n"
    "typedef void (*%1$s_task)(void * /* data */, int64_t /* i */);\n"
    "typedef void (*%1$s_parallel_for)(\n"
    "    void * /* context */, int64_t /* count */, %1$s_task, void * /* data */);\n\n"
    "/* As %1$s_run, on the caller's threads. The callback is called from this thread, once\n"
    " * for each parallel step. If it is NULL, this thread does all the work. */\n"
    "int %1$s_run_on(\n    %1$s_plan *,\n    %1$s_parallel_for,\n    void * /* context "
    "*/%3$s);\n\n";

static const char gpu_functions[] =
    "/* Uses this thread's CUDA context, or else the first card's primary one, and waits for it.\n"
    " * Copies the constants, which the caller may then free, and allocates all scratch.\n"
    " * Returns NULL if there is no such card or memory runs out. */\n"
    "%1$s_plan *%1$s_create(%2$s);\n\n"
    "/* A CUstream or cudaStream_t for later calls; at first NULL, the default stream. The\n"
    " * plan's earlier calls must be over before it moves to another stream. */\n"
    "void %1$s_set_stream(%1$s_plan *, void * /* stream */);\n\n"
    "/* The CUresult of this library's latest failure in any thread, or 0. */\n"
    "int %1$s_device_error(void);\n\n"
    "/* Queues the work on the plan's stream, and waits for it only if indices from the data\n"
    " * must be checked. Returns %1$s_OK, or another of the codes above. */\n"
    "int %1$s_run(\n    %1$s_plan *%3$s);\n\n";

static void write_functions(Text *text, const Workload *workload, const NetworkFace *network,
                            const char *name, bool gpu)
{
    Text constants = {.arena = text->arena};
    write_tensors(&constants, workload, ROLE_CONST);
    const char *create = constants.length > 0 ? constants.data + strlen(",") : "void";
    if (!gpu)
        create = arena_format(text->arena, network ? network_create : kernel_create, name, create);
    Text call = {.arena = text->arena};
    for (int i = 0; i < workload->sizes.count; i++) {
        if (!network || i != network->state.length_size)
            text_add(&call, ",\n    int64_t /* %s: from %" PRId64 " to %" PRId64 " */",
                     workload->sizes.items[i].name, network ? network->least[i] : 0,
                     workload->sizes.items[i].bound);
    }
    write_tensors(&call, workload, ROLE_INPUT);
    write_tensors(&call, workload, ROLE_OUTPUT);
    text_add(text, gpu ? gpu_functions : cpu_functions, name, create, text_string(&call));
}

static void write_state(Text *text, const char *name, const NetworkFace *network)
{
    const StateFacts *state = &network->state;
    text_add(
        text,
        "/* The plan keeps a state, which is empty or zero in a new plan and in a clone. Only a\n"
        " * call that succeeds changes it. One that would take it past %1$s_MOST_ROWS, or would\n"
        " * change another of its extents, returns %1$s_BAD_SIZE. Its rows take up to\n"
        " * %1$s_STATE_BYTES as they are written. */\n"
        "#define %1$s_MOST_ROWS INT64_C(%2$" PRId64 ")\n"
        "#define %1$s_STATE_BYTES INT64_C(%3$" PRId64 ")\n\n"
        "/* How many rows it has%4$s%5$s. */\n"
        "int64_t %1$s_length(const %1$s_plan *);\n\n"
        "/* Keeps its first rows; with 0 the plan starts again. Returns %1$s_OK, or\n"
        " * %1$s_BAD_SIZE if %6$s. */\n"
        "int %1$s_rewind(%1$s_plan *, int64_t /* rows */);\n\n",
        name, state->most_rows, network->room_bytes,
        state->length_size < 0 ? "" : ": the next call's ",
        state->length_size < 0 ? "" : network->task->workload->sizes.items[state->length_size].name,
        state->rowless > 0 ? "they are neither none nor all" : "it has fewer");
}

static void write_calls(Text *text, const char *name, const Strings *calls)
{
    text_add(text, "/* The task of each kernel that a call runs, in order. */\n#define %s_CALLS",
             name);
    for (int i = 0; i < calls->count; i++)
        text_add(text, "%s\"%s\",", i % 4 ? " " : " \\\n    ", calls->items[i]);
    text_add(text, "\n\n");
}

static void write_layouts(Text *text, const Workload *workload)
{
    bool strided = false;
    bool over = false;
    for (int i = 0; i < workload->tensors.count; i++) {
        strided |= workload->tensors.items[i].strides[0] != NULL;
        over |= workload->tensors.items[i].over >= 0;
    }
    if (strided)
        text_add(text,
                 " * But `stride` gives distances in elements, and the gaps are never touched.\n");
    if (over)
        text_add(text, " * But an output `over` an input may be the very same buffer as that.\n");
}

static bool multiplies_gains(const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        if (stage_scans(stage) && stage->body->operands[2] && type_is_float(stage->body->type))
            return true;
    }
    return false;
}

/* The most scratch of any member, and whether any multiplies gains. */
static Error survey_kernels(Arena *arena, const Fleet *fleet, int64_t *bytes, bool *has_gains)
{
    for (int i = 0; i < fleet->members.count; i++) {
        Strings steps = {0};
        Program *program = NULL;
        TRY(record_steps(arena, fleet->members.items[i].record, &steps));
        TRY(lower_steps(arena, fleet->members.items[i].task, &steps, &program));
        *bytes = larger(*bytes, program_scratch_bytes(program));
        *has_gains = *has_gains || multiplies_gains(program->schedule);
    }
    return success();
}

Error export_header(Arena *arena, const Fleet *fleet, const NetworkFace *network, bool openmp,
                    const char **header)
{
    const char *name = fleet->name;
    const Task *task = network ? network->task : fleet->members.items[0].task;
    Text text = {.arena = arena};
    text_add(&text, "/* %s: a %s generated by kiln %s.\n *\n", name, network ? "network" : "kernel",
             KILN_VERSION);
    write_preface(&text, fleet, task, openmp);
    text_add(&text,
             " *\n"
             " * Tensors are dense and row-major, at any address natural for their element.\n"
             " * f16 and bf16 are held as their bits. An output overlaps no other tensor.\n");
    write_layouts(&text, task->workload);
    int64_t scratch = 0;
    bool has_gains = false;
    TRY(survey_kernels(arena, fleet, &scratch, &has_gains));
    if (has_gains)
        text_add(&text, " * Regroups a recurrence, which assumes that the data, and its gains "
                        "combined over any\n"
                        " * run of steps, are finite. Tuning with --exact forbids it.\n");
    text_add(&text,
             "%2$s */\n"
             "#ifndef KILN_KERNEL_%1$s_H\n#define KILN_KERNEL_%1$s_H\n\n#include <stdint.h>\n\n"
             "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
             name, winograd_caveat(arena, fleet, " * "));
    text_add(&text,
             "/* The scratch that each plan allocates: %2$" PRId64
             " bytes, beside the constants. */\n"
             "#define %1$s_SCRATCH_BYTES INT64_C(%2$" PRId64 ")\n\n",
             name, network ? network->arena_bytes : scratch);
    if (network)
        write_calls(&text, name, &network->calls);
    write_types(&text, name, target_is_gpu(&task->target));
    write_functions(&text, task->workload, network, name, target_is_gpu(&task->target));
    if (network && network->state.tensors > 0)
        write_state(&text, name, network);
    text_add(&text,
             "/* Does nothing with NULL. */\nvoid %1$s_destroy(%1$s_plan *);\n\n"
             "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
             name);
    *header = text_string(&text);
    return success();
}
