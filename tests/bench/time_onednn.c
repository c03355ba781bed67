/* usage: time_onednn [TASK]
 * Times oneDNN on a task, or without one prints its version. Inputs and outputs keep the
 * workload's layouts; constant weights are reordered beforehand into the one oneDNN asks for. */
#include "contest.h"
#include "onednn_api.h"

#include <math.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ARGUMENTS = 4, MAX_STEPS = 3 };

/* Memory as one argument of a primitive sees it. */
typedef struct {
    int role; /* DNNL_ARG_..., or 0 to end a list */
    void *data;
    Layout layout;
    Layout any; /* set if the primitive may choose another layout */
} View;

typedef struct {
    dnnl_primitive_t primitive;
    int count;
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
} Step;

typedef struct {
    int count;
    Step steps[MAX_STEPS];
} Chain;

static dnnl_engine_t engine;
static dnnl_stream_t stream;

static void require(dnnl_status_t status, const char *action)
{
    if (status != dnnl_success)
        exit(contest_status("oneDNN", failure("cannot %s: %s", action, dnnl_status2str(status))));
}

static void run_chain(void *state)
{
    const Chain *chain = state;
    for (const Step *step = chain->steps; step < chain->steps + chain->count; step++)
        require(dnnl_primitive_execute(step->primitive, stream, step->count, step->arguments),
                "run a primitive");
    require(dnnl_stream_wait(stream), "wait for a primitive");
}

/* Views an operand as a row-major array with the extents `stored`. Letter i of `order` names the
 * stored dimension (from 'a') that is oneDNN's dimension i. */
static View view_as(const Problem *problem, int operand, int role, const int64_t *stored,
                    const char *order)
{
    static const dnnl_data_type_t types[TYPE_COUNT] = {
        [TYPE_F32] = dnnl_f32, [TYPE_BF16] = dnnl_bf16, [TYPE_I32] = dnnl_s32,
        [TYPE_I8] = dnnl_s8,   [TYPE_U8] = dnnl_u8,
    };
    dnnl_dims_t extents = {0}, strides = {0};
    int rank = 0;
    while (order[rank])
        rank++;
    for (int dimension = 0; dimension < rank; dimension++) {
        int place = order[dimension] - 'a';
        extents[dimension] = stored[place];
        strides[dimension] = 1;
        for (int inner = place + 1; inner < rank; inner++)
            strides[dimension] *= stored[inner];
    }
    const Tensor *tensor = problem->tensors[operand];
    dnnl_data_type_t type = types[tensor->type];
    View view = {.role = role,
                 .data = problem->data[operand],
                 .layout = onednn_layout(problem->arena, type, rank, extents, strides)};
    require(view.layout ? dnnl_success : dnnl_invalid_arguments, "describe a tensor");
    if (tensor->role == ROLE_CONST && role == DNNL_ARG_WEIGHTS)
        view.any = onednn_layout(problem->arena, type, rank, extents, NULL);
    return view;
}

static View view_of(const Problem *problem, int operand, int role, const char *order)
{
    dnnl_dims_t stored = {0};
    for (int dimension = 0; dimension < problem->tensors[operand]->rank; dimension++)
        stored[dimension] = problem_extent(problem, operand, dimension);
    return view_as(problem, operand, role, stored, order);
}

static View output_of(const Problem *problem, const char *order)
{
    return view_of(problem, problem->count - 1, DNNL_ARG_DST, order);
}

static dnnl_memory_t bind_view(const View *view, const_dnnl_primitive_desc_t user)
{
    dnnl_memory_t plain, reordered;
    require(dnnl_memory_create(&plain, view->layout, engine, view->data), "wrap a tensor");
    if (!view->any)
        return plain;
    Layout chosen = dnnl_primitive_desc_query_md(user, dnnl_query_exec_arg_md, view->role);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): oneDNN's own way to ask for an allocation
    require(dnnl_memory_create(&reordered, chosen, engine, DNNL_MEMORY_ALLOCATE), "hold weights");
    Chain reorder = {
        .count = 1,
        .steps = {{.count = 2, .arguments = {{DNNL_ARG_FROM, plain}, {DNNL_ARG_TO, reordered}}}},
    };
    dnnl_primitive_desc_t description;
    require(dnnl_reorder_primitive_desc_create(&description, view->layout, engine, chosen, engine,
                                               NULL),
            "describe a reorder");
    require(dnnl_primitive_create(&reorder.steps[0].primitive, description), "make a reorder");
    run_chain(&reorder);
    return reordered;
}

static Layout layout_for(const View views[MAX_ARGUMENTS], int role)
{
    for (const View *view = views; view < views + MAX_ARGUMENTS; view++)
        if (view->role == role)
            return view->any ? view->any : view->layout;
    return NULL;
}

/* Adds a primitive to those that `call` runs. If oneDNN does not implement it for this machine,
 * empties `call` and returns false. */
static bool add_step(const Problem *problem, Operation operation, const View views[MAX_ARGUMENTS],
                     Call *call)
{
    operation.source = layout_for(views, DNNL_ARG_SRC);
    operation.weights = layout_for(views, DNNL_ARG_WEIGHTS);
    operation.bias = layout_for(views, DNNL_ARG_BIAS);
    operation.destination = layout_for(views, DNNL_ARG_DST);
    dnnl_primitive_desc_t description;
    dnnl_status_t status = onednn_describe(engine, &operation, &description);
    if (status == dnnl_unimplemented) {
        *call = (Call){0};
        return false;
    }
    require(status, "describe a primitive");
    Chain *chain = call->state ? call->state : NEW(problem->arena, Chain);
    *call = (Call){run_chain, chain};
    Step *step = &chain->steps[chain->count++];
    require(dnnl_primitive_create(&step->primitive, description), "make a primitive");
    for (const View *view = views; view < views + MAX_ARGUMENTS && view->role; view++)
        step->arguments[step->count++] =
            (dnnl_exec_arg_t){view->role, bind_view(view, description)};
    return true;
}

static Error prepare_product(const Problem *problem, const char *order, const char *right_order,
                             Call *call)
{
    View views[MAX_ARGUMENTS] = {view_of(problem, 0, DNNL_ARG_SRC, order),
                                 view_of(problem, 1, DNNL_ARG_WEIGHTS, right_order),
                                 output_of(problem, order)};
    add_step(problem, (Operation){.kind = dnnl_matmul}, views, call);
    return success();
}

static Error prepare_matmul(const Problem *problem, Call *call)
{
    return prepare_product(problem, "ab", "ab", call);
}

static Error prepare_dense(const Problem *problem, Call *call)
{
    return prepare_product(problem, "ab", "ba", call);
}

static Error prepare_batch_matmul(const Problem *problem, Call *call)
{
    return prepare_product(problem, "abc", "acb", call);
}

static Error prepare_dense_gelu(const Problem *problem, Call *call)
{
    dnnl_dims_t row = {1, problem_extent(problem, 2, 0)};
    View views[MAX_ARGUMENTS] = {
        view_of(problem, 0, DNNL_ARG_SRC, "ab"), view_of(problem, 1, DNNL_ARG_WEIGHTS, "ba"),
        view_as(problem, 2, DNNL_ARG_BIAS, row, "ab"), output_of(problem, "ab")};
    Operation operation = {.kind = dnnl_matmul, .epilogue = dnnl_eltwise_gelu_erf};
    add_step(problem, operation, views, call);
    return success();
}

/* Images are stored as NHWC, and oneDNN numbers their dimensions as NCHW. */
static const char image_order[] = "adbc";

static Operation sliding(const Problem *problem, dnnl_primitive_kind_t kind,
                         dnnl_alg_kind_t algorithm)
{
    Operation operation = {.kind = kind, .algorithm = algorithm};
    for (int axis = 0; axis < 2; axis++) {
        operation.window[axis] = problem_param(problem, "R", 1);
        operation.strides[axis] = problem_param(problem, "S", 1);
        operation.gaps[axis] = problem_param(problem, "D", 1) - 1;
        operation.padding[axis] = problem_param(problem, "P", 0);
    }
    return operation;
}

/* The filter is stored as [row, column, input in group, group, output in group]. */
static View filter_of(const Problem *problem)
{
    int64_t groups = problem_param(problem, "G", problem_param(problem, "C", 1));
    int64_t side = problem_param(problem, "R", 1);
    int64_t inputs = problem_extent(problem, 0, 3) / groups;
    int64_t outputs = problem_extent(problem, problem->count - 1, 3) / groups;
    if (groups == 1)
        return view_as(problem, 1, DNNL_ARG_WEIGHTS, (dnnl_dims_t){side, side, inputs, outputs},
                       "dcab");
    return view_as(problem, 1, DNNL_ARG_WEIGHTS, (dnnl_dims_t){side, side, inputs, groups, outputs},
                   "decab");
}

static Error prepare_convolution(const Problem *problem, dnnl_alg_kind_t algorithm, Call *call)
{
    Operation operation = sliding(problem, dnnl_convolution, algorithm);
    operation.epilogue = dnnl_eltwise_relu;
    View views[MAX_ARGUMENTS] = {view_of(problem, 0, DNNL_ARG_SRC, image_order), filter_of(problem),
                                 view_of(problem, 2, DNNL_ARG_BIAS, "a"),
                                 output_of(problem, image_order)};
    add_step(problem, operation, views, call);
    return success();
}

static Error prepare_direct(const Problem *problem, Call *call)
{
    return prepare_convolution(problem, dnnl_convolution_direct, call);
}

static Error prepare_winograd(const Problem *problem, Call *call)
{
    return prepare_convolution(problem, dnnl_convolution_winograd, call);
}

static Error prepare_transposed(const Problem *problem, Call *call)
{
    View views[MAX_ARGUMENTS] = {view_of(problem, 0, DNNL_ARG_SRC, image_order), filter_of(problem),
                                 output_of(problem, image_order)};
    add_step(problem, sliding(problem, dnnl_deconvolution, dnnl_deconvolution_direct), views, call);
    return success();
}

static Error prepare_max_pool(const Problem *problem, Call *call)
{
    View views[MAX_ARGUMENTS] = {view_of(problem, 0, DNNL_ARG_SRC, image_order),
                                 output_of(problem, image_order)};
    add_step(problem, sliding(problem, dnnl_pooling, dnnl_pooling_max), views, call);
    return success();
}

static Error prepare_softmax(const Problem *problem, Call *call)
{
    View views[MAX_ARGUMENTS] = {view_of(problem, 0, DNNL_ARG_SRC, "ab"), output_of(problem, "ab")};
    add_step(problem, (Operation){.kind = dnnl_softmax, .axis = 1}, views, call);
    return success();
}

static Error prepare_layer_norm(const Problem *problem, Call *call)
{
    int epsilon = workload_param(problem->workload, "EPSILON");
    if (epsilon < 0)
        return failure("the workload has no EPSILON");
    Operation operation = {.kind = dnnl_layer_normalization,
                           .epsilon = (float)problem->workload->params.items[epsilon].real};
    View views[MAX_ARGUMENTS] = {
        view_of(problem, 0, DNNL_ARG_SRC, "ab"), view_of(problem, 1, DNNL_ARG_SCALE, "a"),
        view_of(problem, 2, DNNL_ARG_SHIFT, "a"), output_of(problem, "ab")};
    add_step(problem, operation, views, call);
    return success();
}

/* A product with the scaling fused, a softmax in place, and a second product. */
static Error prepare_attention(const Problem *problem, Call *call)
{
    int64_t heads = problem_param(problem, "B", 1), length = problem_param(problem, "L", 1);
    View written = view_as(problem, 0, DNNL_ARG_DST, (dnnl_dims_t){heads, length, length}, "abc");
    TRY(allocate_buffer((size_t)(heads * length * length) * sizeof(float), &written.data));
    View read = written;
    read.role = DNNL_ARG_SRC;

    Operation scaled = {.kind = dnnl_matmul,
                        .epilogue = dnnl_eltwise_linear,
                        .alpha = 1 / sqrtf((float)problem_param(problem, "D", 1))};
    View score[MAX_ARGUMENTS] = {view_of(problem, 0, DNNL_ARG_SRC, "abc"),
                                 view_of(problem, 1, DNNL_ARG_WEIGHTS, "acb"), written};
    View normalise[MAX_ARGUMENTS] = {read, written};
    View mix[MAX_ARGUMENTS] = {read, view_of(problem, 2, DNNL_ARG_WEIGHTS, "abc"),
                               output_of(problem, "abc")};
    if (add_step(problem, scaled, score, call) &&
        add_step(problem, (Operation){.kind = dnnl_softmax, .axis = 2}, normalise, call))
        add_step(problem, (Operation){.kind = dnnl_matmul}, mix, call);
    return success();
}

static const Method methods[] = {
    {"matmul", "matmul", prepare_matmul},
    {"dense", "matmul", prepare_dense},
    {"dense_int8", "matmul", prepare_dense},
    {"dense_bf16", "matmul", prepare_dense},
    {"dense_gelu", "matmul", prepare_dense_gelu},
    {"batch_matmul", "matmul", prepare_batch_matmul},
    {"conv2d", "direct", prepare_direct},
    {"conv2d", "winograd", prepare_winograd},
    {"depthwise", "direct", prepare_direct},
    {"conv2d_transposed", "direct", prepare_transposed},
    {"max_pool", "pooling", prepare_max_pool},
    {"softmax", "softmax", prepare_softmax},
    {"layer_norm", "layer normalization", prepare_layer_norm},
    {"attention", "three primitives", prepare_attention},
    {0},
};

int main(int argc, char **argv)
{
    if (argc < 2) {
        const dnnl_version_t *version = dnnl_version();
        printf("%d.%d.%d\n", version->major, version->minor, version->patch);
        return 0;
    }
    require(dnnl_engine_create(&engine, dnnl_cpu, 0), "open the CPU");
    require(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags), "open a stream");
    return contest_status("oneDNN", run_methods(argv[1], methods));
}
