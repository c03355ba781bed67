#include "measure/bench.h"

#include "base/integer.h"
#include "base/lock.h"
#include "base/text.h"
#include "measure/strided.h"
#include "record/record.h"
#include "target/host.h"
#include "workload/tree.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A larger input gets no skewed copy. */
#define HUGE_BYTES ((size_t)1 << 28)
/* Less is not worth reading the limits on memory for. */
#define TRIFLING_BYTES 0x1p20
/* To map, fill and hash a byte that a bench holds. */
#define BYTE_SECONDS 1.5e-9
/* A first call that is quicker may be nearly all the cost of starting, or a stall. */
#define QUICK_CALL_SECONDS 0.05
/* A reference's estimate leaves out page faults and near-ties, which add about half. */
#define REFERENCE_MARGIN 1.5

DataSet hard_data_for(const json_t *record)
{
    return record_uses_winograd(record) ? DATA_HARD_WINOGRAD : DATA_HARD;
}

const char *scene_label(Arena *arena, const Bench *bench, const Scene *scene)
{
    Text text = {.arena = arena};
    for (int s = 0; s < bench->workload->sizes.count; s++)
        text_add(&text, "%s %s=%" PRId64, s ? "," : " with", bench->workload->sizes.items[s].name,
                 scene->sizes[s]);
    return text_string(&text);
}

static Scene *new_scene(Bench *bench, const int64_t *sizes)
{
    Scene *scene = NEW(&bench->arena, Scene);
    memcpy(scene->sizes, sizes, sizeof *sizes * (size_t)bench->workload->sizes.count);
    scene->buffers = NEW_ARRAY(&bench->arena, TensorMemory, bench->workload->tensors.count);
    PUSH(&bench->arena, bench->scenes, scene);
    return scene;
}

/* Raises the sizes that outputs' strides use until no elements coincide. False if that fails. */
static bool fit_strides(const Workload *workload, int64_t *sizes)
{
    unsigned uses = 0;
    for (int t = 0; t < workload->tensors.count; t++) {
        const Tensor *tensor = &workload->tensors.items[t];
        for (int d = 0; d < tensor->rank && tensor->strides[0] && tensor->body; d++)
            uses |= tree_uses(tensor->strides[d]);
    }
    for (int64_t slack = 1; slack >= 0 && !workload_strides_fit(workload, sizes); slack--) {
        for (int s = 0; s < workload->sizes.count; s++) {
            if (uses >> (FIRST_SIZE + s) & 1)
                sizes[s] = larger(workload->sizes.items[s].bound - slack, 0);
        }
    }
    return workload_strides_fit(workload, sizes);
}

static void add_scene(Bench *bench, const int64_t *wanted)
{
    int64_t sizes[MAX_SIZES];
    size_t bytes = sizeof *sizes * (size_t)bench->workload->sizes.count;
    if (!fit_strides(bench->workload, memcpy(sizes, wanted, bytes)))
        return;
    for (int i = 0; i < bench->scenes.count; i++) {
        if (memcmp(bench->scenes.items[i]->sizes, sizes, bytes) == 0)
            return;
    }
    new_scene(bench, sizes);
}

/* Long enough for a few full tiles and a partial one, and different for each size. */
static int64_t odd_value(int64_t bound, int size)
{
    int64_t value = smaller(bound - 1, 77 + (6 * size));
    return larger(value - (value % 2 == 0), smaller(bound, 1));
}

static void choose_scenes(Bench *bench)
{
    for (int p = 0; p < bench->task->point_count; p++)
        add_scene(bench, bench->task->points[p]);
    bench->timed_scenes = bench->scenes.count;
    int count = bench->workload->sizes.count;
    enum { ZERO, ONE, ODD, BOUND, KINDS };
    int64_t values[KINDS][MAX_SIZES] = {0};
    for (int s = 0; s < count; s++) {
        values[BOUND][s] = bench->workload->sizes.items[s].bound;
        values[ONE][s] = smaller(values[BOUND][s], 1);
        values[ODD][s] = odd_value(values[BOUND][s], s);
    }
    for (int kind = 0; kind < KINDS; kind++)
        add_scene(bench, values[kind]);
    /* One size at 0 can leave an output to be filled, where all at 0 leave none. */
    for (int s = 0; s < count; s++) {
        int64_t mixed[MAX_SIZES];
        memcpy(mixed, values[ODD], sizeof mixed);
        mixed[s] = 0;
        add_scene(bench, mixed);
    }
}

static bool has_buffer(const Bench *bench, const Scene *scene, const Tensor *tensor)
{
    return tensor->role != ROLE_LET &&
           (tensor->role != ROLE_CONST || scene == bench->scenes.items[0]);
}

static size_t spanned_bytes(const Bench *bench, const Scene *scene, const Tensor *tensor)
{
    return (size_t)tensor_span(bench->workload, tensor, scene->sizes) *
           (size_t)type_info[tensor->type].bytes;
}

static double scene_bytes(const Bench *bench, const Scene *scene)
{
    double total = 0;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        const Tensor *tensor = &bench->workload->tensors.items[t];
        if (!has_buffer(bench, scene, tensor))
            continue;
        size_t bytes = spanned_bytes(bench, scene, tensor);
        if (tensor->strides[0])
            total += (double)tensor_bytes(bench->workload, tensor, scene->sizes);
        if (tensor->role == ROLE_OUTPUT) /* with its bounds, and a bit for each element */
            total += (double)bytes * (bytes < HUGE_BYTES ? 3.125 : 1.125);
        else /* a plan copies the constants */
            total += (double)bytes * (1 + (bytes % whole_pages(1) != 0) + (bytes < HUGE_BYTES) +
                                      (tensor->role == ROLE_CONST));
    }
    return total;
}

/* A wrong kernel could guess an extreme in a known place, so these come beside the rest. */
static void add_peak_scenes(Bench *bench)
{
    bool affordable = scene_bytes(bench, bench->scenes.items[0]) < (double)HUGE_BYTES;
    for (Reducer peak = REDUCE_MAX; affordable && peak <= REDUCE_MIN; peak++) {
        bool used = false;
        for (int t = 0; t < bench->workload->tensors.count; t++)
            used |=
                bench->workload->tensors.items[t].reducer == peak ||
                bench->workload->tensors.items[t].reducer == peak + (REDUCE_ARGMAX - REDUCE_MAX);
        if (used)
            new_scene(bench, bench->task->points[0])->peak = peak;
    }
}

/* A named input has its shape at the sizes' bounds; a scene takes the leading corner of it. */
static void copy_corner(const Workload *workload, const Tensor *tensor, const int64_t *sizes,
                        int dimension, const char *from, char **to)
{
    size_t stride = (size_t)type_info[tensor->type].bytes;
    for (int d = dimension + 1; d < tensor->rank; d++)
        stride *= (size_t)tensor_extent(workload, tensor, d, NULL);
    int64_t extent = tensor->rank ? tensor_extent(workload, tensor, dimension, sizes) : 1;
    int64_t whole = tensor->rank ? tensor_extent(workload, tensor, dimension, NULL) : 1;
    if (dimension + 1 >= tensor->rank && extent <= whole) {
        *to = mempcpy(*to, from, stride * (size_t)extent);
        return;
    }
    /* An extent such as 9 - L is longest at the smallest size; the data then repeats. */
    for (int64_t i = 0; i < extent && whole > 0; i++) {
        const char *part = from + (stride * (size_t)(i % whole));
        if (dimension + 1 < tensor->rank)
            copy_corner(workload, tensor, sizes, dimension + 1, part, to);
        else
            *to = mempcpy(*to, part, stride);
    }
}

static Error fill_input(const Bench *bench, const Scene *scene, int index, char *elements)
{
    const Tensor *tensor = &bench->workload->tensors.items[index];
    for (int i = 0; i < bench->task->inputs.count; i++) {
        if (bench->task->inputs.items[i].tensor != index)
            continue;
        void *loaded;
        size_t bytes;
        TRY(task_load_input(bench->task, &bench->task->inputs.items[i], &loaded, &bytes));
        bool fits = bytes == tensor_bytes(bench->workload, tensor, NULL);
        if (fits && bytes > 0)
            copy_corner(bench->workload, tensor, scene->sizes, 0, loaded, &elements);
        free(loaded);
        return fits ? success()
                    : failure("the data given for '%s' has another shape", tensor->name);
    }
    int64_t count = tensor_elements(bench->workload, tensor, scene->sizes);
    int draw = scene->first_draw ? 0 : bench->draws[index];
    int last = tensor->rank - 1;
    bool is_free = free_tensors(bench->task) >> index & 1;
    if (bench->data != DATA_PLAIN && is_free)
        draw_hard_data(tensor, draw, scene->peak, elements, count,
                       last < 0 ? 1 : tensor_extent(bench->workload, tensor, last, scene->sizes));
    else
        draw_test_data(tensor, draw, is_free ? scene->peak : REDUCE_NONE, elements, count);
    return success();
}

static Error out_of_memory(const Tensor *tensor)
{
    return failure("its tensors do not fit in memory: there is no room for '%s'", tensor->name);
}

/* Its gaps are NaN. Where its elements coincide, the last one drawn stands for them all. */
static Error fill_strided(const Bench *bench, const Scene *scene, int index, const Region *region)
{
    const Tensor *tensor = &bench->workload->tensors.items[index];
    char *dense = scene->buffers[index].dense;
    TRY(fill_input(bench, scene, index, dense));
    memset(region->start, 0xFF, region->bytes);
    copy_strided(bench->workload, tensor, scene->sizes, INTO_STRIDES, dense, region->start);
    copy_strided(bench->workload, tensor, scene->sizes, OUT_OF_STRIDES, dense, region->start);
    return success();
}

static Error place_input(const Bench *bench, Scene *scene, int index)
{
    const Tensor *tensor = &bench->workload->tensors.items[index];
    TensorMemory *buffer = &scene->buffers[index];
    size_t offsets[PLACE_COUNT] = {
        [PLACE_AT_END] = whole_pages(buffer->bytes) - buffer->bytes,
        [PLACE_SKEWED] = buffer->bytes < HUGE_BYTES ? (size_t)type_info[tensor->type].bytes : 0};
    for (int place = PLACE_AT_START; place >= 0; place--) {
        Region *region = &buffer->regions[place];
        buffer->at[place] = buffer->at[PLACE_AT_START];
        if (place != PLACE_AT_START && offsets[place] == 0)
            continue;
        if (!region_map(region, offsets[place] + buffer->bytes, false))
            return out_of_memory(tensor);
        buffer->at[place] = region->start + offsets[place];
        if (place == PLACE_AT_START) {
            TRY(buffer->dense ? fill_strided(bench, scene, index, region)
                              : fill_input(bench, scene, index, region->start));
        } else {
            /* NaN beside the data shows a stray read whose value is used. */
            memset(region->start, 0xFF, region->bytes);
            memcpy(buffer->at[place], buffer->at[PLACE_AT_START], buffer->bytes);
        }
        region_protect(region, PROT_READ);
    }
    return success();
}

static Error place_output(const Tensor *tensor, TensorMemory *buffer)
{
    Region *region = &buffer->regions[0];
    size_t skew = (size_t)type_info[tensor->type].bytes;
    if (!region_map(region, buffer->bytes + skew, true))
        return out_of_memory(tensor);
    buffer->at[PLACE_AT_END] = region->start + region->bytes - buffer->bytes;
    buffer->at[PLACE_SKEWED] = region->start + skew;
    buffer->at[PLACE_AT_START] = region->start;
    return success();
}

static void free_scene(const Bench *bench, Scene *scene)
{
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        for (int place = 0; place < PLACE_COUNT; place++)
            region_unmap(&scene->buffers[t].regions[place]);
        free(scene->buffers[t].dense);
        scene->buffers[t].dense = NULL;
    }
    reference_free(&scene->reference);
}

static Coverage scene_coverage(const Bench *bench, const Scene *scene, Effort effort)
{
    effort.seconds /= REFERENCE_MARGIN * bench->scenes.count;
    return reference_coverage(bench->workload, scene->sizes, effort);
}

double longest_repeated_call(const Bench *bench)
{
    double share = bench->effort.seconds / PLACE_COUNT / bench->scenes.count;
    return share > 0 ? fmax(share, QUICK_CALL_SECONDS) : INFINITY;
}

static Error prepare_scene(Bench *bench, Scene *scene)
{
    free_scene(bench, scene);
    const void *given[MAX_TENSORS] = {0};
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        const Tensor *tensor = &bench->workload->tensors.items[t];
        if (has_buffer(bench, scene, tensor)) {
            scene->buffers[t].bytes = spanned_bytes(bench, scene, tensor);
            if (tensor->strides[0])
                scene->buffers[t].dense =
                    malloc(tensor_bytes(bench->workload, tensor, scene->sizes) + 1);
            if (tensor->strides[0] && !scene->buffers[t].dense)
                return out_of_memory(tensor);
            TRY(tensor->body ? place_output(tensor, &scene->buffers[t])
                             : place_input(bench, scene, t));
        }
        const Scene *owner = tensor->role == ROLE_CONST ? bench->scenes.items[0] : scene;
        given[t] = tensor->body ? NULL : memory_elements(&owner->buffers[t], PLACE_AT_START);
    }
    /* Several times what a plain loop nest that misses the cache would take. */
    double work = workload_flops(bench->workload, scene->sizes) + scene_bytes(bench, scene);
    scene->time_limit =
        bench->timeout > 0 ? bench->timeout : (3 + (work * 1e-8)) * (host_is_emulated() ? 20 : 1);
    Coverage coverage = scene_coverage(bench, scene, bench->effort);
    Effort unhurried = {.level = bench->effort.level};
    if (bench->effort.seconds > 0)
        bench->hurried |= coverage.samples < scene_coverage(bench, scene, unhurried).samples;
    return cached_reference(bench->workload, scene->sizes, given, bench->data, coverage,
                            &scene->reference);
}

static Error prepare_scenes(Bench *bench, int first, int end)
{
    for (int i = first; i < end && i < bench->scenes.count; i++) {
        Scene *scene = bench->scenes.items[i];
        Error error = prepare_scene(bench, scene);
        if (error.failed && (i < bench->timed_scenes || !scene->reference.bad_index))
            return error;
        if (error.failed) {
            /* Indices that suit the sizes tuned for need not suit the others. */
            free_scene(bench, scene);
            bench->scenes.items[i--] = bench->scenes.items[--bench->scenes.count];
            continue;
        }
        for (int t = 0; t < bench->workload->tensors.count; t++)
            bench->sampled |= scene->reference.outputs[t].offsets != NULL;
    }
    return success();
}

/* The timed scenes choose the draws. In the others a size of 0 may rightly give NaN. */
static Error prepare_plain(Bench *bench)
{
    TRY(choose_draws(bench, prepare_scenes));
    /* The data that was given up still shows whether NaN is where it belongs. */
    bool redrawn = false;
    for (int t = 0; t < bench->workload->tensors.count; t++)
        redrawn |= bench->draws[t] > 0 && bench->workload->tensors.items[t].role == ROLE_INPUT;
    if (redrawn) {
        Scene *scene = new_scene(bench, bench->task->points[0]);
        scene->first_draw = true;
        bench->bytes += scene_bytes(bench, scene);
    }
    return prepare_scenes(bench, bench->timed_scenes, bench->scenes.count);
}

Error bench_fill(Bench *bench, DataSet data)
{
    bench->data = data;
    /* This is as hard on another process's timing as compiling is. */
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = bench->data == DATA_PLAIN ? prepare_plain(bench)
                                            : prepare_scenes(bench, 0, bench->scenes.count);
    machine_unlock();
    return error;
}

Error bench_prepare(const Task *task, double timeout, Effort effort, Bench *bench)
{
    *bench =
        (Bench){.task = task, .workload = task->workload, .timeout = timeout, .effort = effort};
    TRY(target_runs_here(&task->target));
    choose_scenes(bench);
    add_peak_scenes(bench);
    for (int i = 0; i < bench->scenes.count; i++)
        bench->bytes += scene_bytes(bench, bench->scenes.items[i]);
    double available = bench->bytes < TRIFLING_BYTES ? INFINITY : (double)host_memory_left();
    if (bench->bytes > available)
        return failure("its tensors do not fit in memory: checking it takes %.3g GB, and %.3g GB "
                       "is available, of %s",
                       bench->bytes / 1e9, available / 1e9, host_memory_limit());
    return bench_fill(bench, DATA_PLAIN);
}

BenchCost bench_cost(const Task *task, double check_time)
{
    Bench bench = {.task = task, .workload = task->workload};
    choose_scenes(&bench);
    add_peak_scenes(&bench);
    BenchCost cost = {.scenes = bench.scenes.count};
    for (int i = 0; i < bench.scenes.count; i++) {
        const Scene *scene = bench.scenes.items[i];
        Coverage search = scene_coverage(&bench, scene, (Effort){EFFORT_SEARCH, check_time});
        Coverage plain = scene_coverage(&bench, scene, (Effort){.level = EFFORT_FULL});
        Coverage hard = scene_coverage(&bench, scene, (Effort){.level = EFFORT_SECOND_PASS});
        cost.setup += scene_bytes(&bench, scene) * BYTE_SECONDS;
        cost.reference += search.seconds * REFERENCE_MARGIN;
        cost.export += ((plain.samples == search.samples ? 0 : plain.seconds) + hard.seconds) *
                       REFERENCE_MARGIN;
    }
    bench_free(&bench);
    return cost;
}

void bench_free(Bench *bench)
{
    for (int i = 0; i < bench->scenes.count; i++)
        free_scene(bench, bench->scenes.items[i]);
    arena_free(&bench->arena);
    *bench = (Bench){0};
}
