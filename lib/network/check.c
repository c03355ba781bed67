/* The library runs once, and the result of each call is kept. The reference evaluator then goes
 * through the unfused graph from the same inputs. Rounding errors add up along a network, and a
 * near-tie may fall either way, so where the two part, each task from there on is judged by itself:
 * as a kernel is, against the unfused nodes that it stands for, on the library's own inputs to it.
 */
#include "network/trial.h"

#include "base/integer.h"
#include "base/lock.h"
#include "base/processes.h"
#include "workload/reference/element.h"
#include "workload/reference/reference.h"

#include <inttypes.h>
#include <stdlib.h>

/* Of |expected| and the root mean square, as for a kernel in f32. */
static const double TOLERANCE = 1e-4;
/* A small size that leaves a part of every tile empty. */
enum { ODD_SIZE = 7 };

typedef struct {
    NetworkTrial trial;
    Graph *graph;
    Error *if_it_dies;
    bool parted;              /* some run has left the unfused graph */
    bool *judged;             /* by task: whether one of its calls has been, in full */
    double error;             /* in the worst output: its largest, over its largest value */
    double rounding;          /* the same, against the network without --precision */
    int64_t elements, blanks; /* of the latest outputs; the latter are NaN */
} Checker;

static const Task *task_of(const Checker *checker, int64_t call)
{
    const Network *network = &checker->trial.assembly->network;
    return &network->tasks.items[network->calls.items[call].forms[checker->trial.variant].task]
                .task;
}

static void expect_call(const Checker *checker, int64_t call)
{
    if (call < checker->trial.assembly->network.calls.count)
        *checker->if_it_dies =
            failure("its check failed: the task %s crashed", task_of(checker, call)->name);
}

/* In row-major order, however it lies. */
static void keep_result(void *context, int64_t call, const void *result)
{
    Checker *checker = context;
    Graph *graph = checker->graph;
    Node *node = checker->trial.assembly->network.calls.items[call].result;
    expect_call(checker, call + 1);
    if (node->altered || node->role == ROLE_OUTPUT)
        return;
    char *kept = allocate_or_exit((size_t)node_bytes(graph, node, checker->trial.sizes) + 1);
    trial_copy(&checker->trial, node, kept, (char *)result, false);
    checker->trial.values[node->number] = kept;
}

static double element_of(Type type, const void *elements, int64_t at)
{
    return type_info[type].is_float ? load_real(type, elements, at)
                                    : (double)load_whole(type, elements, at);
}

typedef struct {
    bool agrees;
    double error; /* the largest, over the largest value */
    int64_t elements, blanks;
} Comparison;

static Comparison compare(const Checker *checker, const Node *node, const void *expected)
{
    const void *got = checker->trial.values[node->number];
    int64_t bytes = node_bytes(checker->graph, node, checker->trial.sizes);
    int64_t count = bytes / type_info[node->type].bytes;
    double squares = 0;
    double largest = 0;
    int64_t blanks = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = element_of(node->type, expected, i);
        squares += isfinite(value) ? value * value : 0;
        largest = isfinite(value) ? greater(largest, fabs(value)) : largest;
        blanks += isnan(value) != 0;
    }
    double typical = sqrt(squares / (double)larger(count, 1));
    double worst = 0;
    bool within = true;
    for (int64_t i = 0; i < count; i++) {
        double value = element_of(node->type, expected, i);
        double own = element_of(node->type, got, i);
        double error = own == value || (isnan(own) && isnan(value)) ? 0 : fabs(own - value);
        within &= error == 0 || (isfinite(value) && error <= TOLERANCE * (fabs(value) + typical));
        worst = greater(error, worst);
    }
    return (Comparison){type_info[node->type].is_float ? within
                                                       : memcmp(got, expected, (size_t)bytes) == 0,
                        worst / (largest > 0 ? largest : 1), count, blanks};
}

/* The unfused nodes between the values that the library gave and this one, in order. */
static Nodes unfused_members(const Checker *checker, Node *result)
{
    Arena *arena = checker->graph->arena;
    Nodes members = {0};
    PUSH(arena, members, result);
    for (int i = 0; i < members.count && members.count <= MAX_TENSORS; i++) {
        Formulas reads = formula_reads(arena, members.items[i]->unfused.body);
        for (int j = 0; j < reads.count; j++) {
            Node *source = reads.items[j]->node;
            if (source->role != ROLE_CONST && !checker->trial.values[source->number] &&
                !HOLDS(members, source))
                PUSH(arena, members, source);
        }
    }
    sort_by_number(members);
    return members;
}

static Error judge_alone(const Checker *checker, Node *node, bool uses_winograd, Effort effort)
{
    GraphExcerpt excerpt =
        graph_excerpt(checker->graph, unfused_members(checker, node), checker->trial.sizes, true);
    Workload *workload = NULL;
    if (workload_parse(checker->graph->arena, node->kind, excerpt.source, NULL, 0, &workload)
            .failed)
        return failure("its result differs, and it stands for too many nodes to be judged alone");
    const void *given[MAX_TENSORS] = {0};
    for (int i = 0; i < excerpt.operands.count; i++) {
        Node *source = excerpt.operands.items[i];
        if (source->role == ROLE_CONST)
            TRY(evaluate_constant(checker->graph, source));
        given[i] =
            source->role == ROLE_CONST ? source->elements : checker->trial.values[source->number];
    }
    Reference reference;
    Coverage coverage = reference_coverage(workload, NULL, effort);
    TRY(reference_evaluate(workload, NULL, given, uses_winograd ? DATA_HARD_WINOGRAD : DATA_PLAIN,
                           coverage, &reference));
    const Expected *expected = &reference.outputs[workload->tensors.count - 1];
    const void *got = checker->trial.values[node->number];
    int64_t miss = expected_first_miss(expected, node->type, got);
    int64_t at = miss >= 0 && expected->offsets ? expected->offsets[miss] : miss;
    Error error = miss < 0
                      ? success()
                      : failure("element %" PRId64 " of its result is %.9g, not from %.9g to %.9g",
                                at, element_of(node->type, got, at),
                                element_of(bound_type(node->type), expected->low, miss),
                                element_of(bound_type(node->type), expected->high, miss));
    reference_free(&reference);
    return error;
}

/* A task's later calls differ only in what they are given, so a small sample will do for them. */
static Error judge_result(Checker *checker, Node *node, int call)
{
    const double REPEAT_SECONDS = 0.01;
    const Assembly *assembly = checker->trial.assembly;
    Effort effort = {.level = EFFORT_FULL};
    if (call >= assembly->network.calls.count) {
        Error error = judge_alone(checker, node, false, effort);
        return error.failed
                   ? failure("its check failed, first in %s: %s", node->label, error.message)
                   : error;
    }
    int task = assembly->network.calls.items[call].forms[checker->trial.variant].task;
    const Choice *kernel = &assembly->kernels.members.items[task];
    effort.seconds = checker->judged[task] ? REPEAT_SECONDS : 0;
    checker->judged[task] = true;
    Error error = judge_alone(checker, node, record_uses_winograd(kernel->record), effort);
    return error.failed
               ? failure("its check failed, first in call %d, of the task %s (%.8s) that ends with "
                         "%s: %s%s",
                         call, kernel->name, kernel->task->id.hex, node->label, error.message,
                         checker->graph->exact ? ""
                                               : "; if the data come near overflow, try --exact")
               : error;
}

/* The results of the calls, in order, and then the outputs that are made of parts. */
static Error compare_results(Checker *checker, Nodes results, void **expected)
{
    bool parted = false;
    checker->judged =
        NEW_ARRAY(checker->graph->arena, bool, checker->trial.assembly->network.tasks.count);
    for (int i = 0; i < results.count; i++) {
        Node *node = results.items[i];
        if (node->altered)
            continue;
        if (!parted)
            TRY(evaluate_nodes(checker->graph, (Nodes){&node, 1, 1}, checker->trial.sizes,
                               expected));
        /* Against itself, it is only counted. */
        Comparison found =
            compare(checker, node, (parted ? checker->trial.values : expected)[node->number]);
        if (node->role == ROLE_OUTPUT) {
            checker->error = fmax(checker->error, found.error);
            checker->elements += found.elements;
            checker->blanks += found.blanks;
        }
        parted |= !found.agrees;
        if (parted)
            TRY(judge_result(checker, node, i));
    }
    checker->parted |= parted;
    return success();
}

/* How far the outputs are from those of the network as its file has it. */
static Error measure_rounding(Checker *checker)
{
    const Graph *graph = checker->graph;
    Graph *unrounded = checker->trial.assembly->network.unrounded;
    void **values = NEW_ARRAY(graph->arena, void *, unrounded->numbers);
    Nodes outputs = {0};
    for (int i = 0; i < graph->inputs.count; i++)
        values[unrounded->inputs.items[i].node->number] =
            checker->trial.values[graph->inputs.items[i].node->number];
    for (int i = 0; i < graph->outputs.count; i++)
        PUSH(graph->arena, outputs, unrounded->outputs.items[i].node);
    TRY(evaluate_nodes(unrounded, outputs, checker->trial.sizes, values));
    for (int i = 0; i < outputs.count; i++) {
        void *expected = values[outputs.items[i]->number];
        checker->rounding =
            fmax(checker->rounding, compare(checker, graph->outputs.items[i].node, expected).error);
        free(expected);
    }
    return success();
}

static Error check_at(Checker *checker, const int64_t *sizes, int draw)
{
    NetworkTrial *trial = &checker->trial;
    const Network *network = &trial->assembly->network;
    Graph *graph = checker->graph;
    TRY(trial_fill(trial, sizes, draw));
    expect_call(checker, 0);
    TRY(trial_run(trial, keep_result, checker));
    trial_copy_state(trial, false);
    *checker->if_it_dies = failure("the reference of its check failed");
    void **expected = NEW_ARRAY(graph->arena, void *, graph->numbers);
    for (int i = 0; i < graph->inputs.count; i++)
        expected[graph->inputs.items[i].node->number] =
            trial->values[graph->inputs.items[i].node->number];
    Nodes results = {0};
    for (int i = 0; i < network->calls.count; i++)
        PUSH(graph->arena, results, network->calls.items[i].result);
    for (int i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i].node->parts.count > 0)
            PUSH(graph->arena, results, graph->outputs.items[i].node);
    }
    checker->elements = checker->blanks = 0;
    TRY(compare_results(checker, results, expected));
    for (int i = 0; i < results.count; i++) {
        free(expected[results.items[i]->number]);
        if (results.items[i]->role == ROLE_LET)
            free(trial->values[results.items[i]->number]);
    }
    return network->unrounded ? measure_rounding(checker) : success();
}

static bool tells_little(const Checker *checker)
{
    return checker->blanks * 50 > checker->elements;
}

/* At the sizes of each variant, and at small ones; or at those of the files. */
static Error check_all(void *context, Error *if_it_dies)
{
    Assembly *assembly = context;
    const Network *network = &assembly->network;
    Checker checker = {.graph = network->graph, .if_it_dies = if_it_dies};
    TRY(trial_open(assembly, false, &checker.trial));
    bool has_files = assembly->choices->inputs.count > 0;
    const int64_t *largest = network->variants.items[network->variants.count - 1].sizes;
    int draw = 0;
    TRY(check_at(&checker, largest, draw));
    if (tells_little(&checker))
        TRY(check_at(&checker, largest, ++draw));
    if (tells_little(&checker))
        assembly_note(assembly,
                      "warning: on the test data, %" PRId64 " of %" PRId64
                      " elements of the outputs are NaN, "
                      "so a wrong kernel could pass; give real data with --input",
                      checker.blanks, checker.elements);
    bool *checked = NEW_ARRAY(network->graph->arena, bool, network->variants.count);
    checked[checker.trial.variant] = true;
    /* Files fix the sizes, so the kernels for other sizes get test data. */
    TaskChoices without_files = *assembly->choices;
    without_files.inputs.count = 0;
    assembly->choices = &without_files;
    for (int i = 0; i < network->variants.count; i++) {
        if (!checked[i])
            TRY(check_at(&checker, network->variants.items[i].sizes, draw));
    }
    int64_t small[MAX_SIZES] = {0};
    for (int i = 0; i < network->graph->sizes.count; i++) {
        const GraphSize *size = &network->graph->sizes.items[i];
        small[i] = smaller(size->least + ODD_SIZE, size->bound);
    }
    if (network->graph->sizes.count > 0 && !has_files)
        TRY(check_at(&checker, small, draw));
    assembly_note(assembly,
                  checker.parted ? "checked against the unfused graph, and task by task from where "
                                   "rounding parts the two"
                                 : "checked against the unfused graph: the largest error is %.1e "
                                   "of an output's largest value",
                  checker.error);
    if (network->unrounded)
        assembly_note(assembly,
                      "in bf16, on %s, an output is off by %.1e of its largest value in f32",
                      has_files ? "the data of --input" : "test data", checker.rounding);
    return success();
}

Error check_network(Assembly *assembly)
{
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = run_isolated(check_all, assembly);
    machine_unlock();
    if (error.failed)
        return failure("%s: %s", assembly->network.name, error.message);
    return assembly->profile ? run_isolated(profile_network, assembly) : success();
}
