/* Checking a kernel, in a child. */
#include "base/integer.h"
#include "base/text.h"
#include "measure/kernel.h"
#include "measure/strided.h"
#include "workload/reference/element.h"

#include <inttypes.h>
#include <stdlib.h>

/* Outputs are filled with another byte before each call. Any value may be some element's right
 * answer, but an element that shows each poison in turn was never written. */
static const unsigned char poisons[PLACE_COUNT] = {0xFF, 0x7B, 0xDA};

enum { WORD_BITS = 64 };
/* Constants of at most so many bytes are quick enough to pack from every placement in a search. */
enum { SMALL_CONSTANTS = 1 << 17 };
/* How much longer than a CPU's kernel an emulated one may take, unless a timeout was given. */
enum { EMULATION_SLOWDOWN = 100 };

/* The elements of an output that have shown every poison so far. */
typedef struct {
    uint64_t *bits;
    int64_t first; /* -1 if there are none */
} Unwritten;

typedef struct {
    Child *child;
    const Scene *scene;
    const Tensor *tensor;
    const TensorMemory *buffer;
    Placement placement;
    bool in_place;
} Output;

/* "Y[3, 4] with M=5" */
static const char *element_label(const Output *output, int64_t offset)
{
    const Bench *bench = output->child->bench;
    const Tensor *tensor = output->tensor;
    int64_t at[MAX_RANK];
    for (int d = tensor->rank - 1; d >= 0; d--) {
        int64_t extent = tensor_extent(bench->workload, tensor, d, output->scene->sizes);
        at[d] = offset % extent;
        offset /= extent;
    }
    Text text = {.arena = &output->child->arena};
    text_add(&text, "%s[", tensor->name);
    for (int d = 0; d < tensor->rank; d++)
        text_add(&text, "%s%" PRId64, d ? ", " : "", at[d]);
    text_add(&text, "]%s%s%s", scene_label(text.arena, bench, output->scene),
             bench->data == DATA_PLAIN ? "" : " on hard data", output->in_place ? " in place" : "");
    return text_string(&text);
}

static const char *value_text(Arena *arena, Type type, const void *elements, int64_t at)
{
    if (!type_info[type].is_float)
        return arena_format(arena, "%" PRId64, load_whole(type, elements, at));
    return arena_format(arena, "%.*g", type == TYPE_F64 ? 15 : 8, load_real(type, elements, at));
}

static bool all_are(const char *bytes, size_t length, unsigned char value)
{
    return length == 0 ||
           ((unsigned char)bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static bool blame_unwritten(const Output *output, int64_t offset)
{
    return child_blame(output->child, FAULT_WRONG_ANSWER,
                       failure("%s was not written", element_label(output, offset)));
}

static bool check_gaps(const Output *output, const Expected *expected, const char *elements)
{
    Type type = output->tensor->type;
    const Gap *gap = expected_first_gap(expected, type, elements);
    if (!gap)
        return true;
    Arena *arena = &output->child->arena;
    int64_t offset = expected->offsets ? expected->offsets[gap->position] : gap->position;
    Type wide = type_info[type].is_float ? TYPE_F64 : TYPE_I64;
    return child_blame(
        output->child, FAULT_WRONG_ANSWER,
        failure("%s is %s, but one side of a near-tie gives at most %s and the other at least %s",
                element_label(output, offset), value_text(arena, type, elements, offset),
                value_text(arena, wide, &gap->ends, 0), value_text(arena, wide, &gap->ends, 1)));
}

static bool check_values(const Output *output, const Expected *expected)
{
    Type type = output->tensor->type;
    const char *elements = memory_elements(output->buffer, output->placement);
    int64_t miss = expected_first_miss(expected, type, elements);
    if (miss < 0)
        return check_gaps(output, expected, elements);
    int64_t offset = expected->offsets ? expected->offsets[miss] : miss;
    int width = type_info[type].bytes;
    if (all_are(elements + (offset * width), (size_t)width, poisons[output->placement]))
        return blame_unwritten(output, offset);
    Arena *arena = &output->child->arena;
    const char *low = value_text(arena, bound_type(type), expected->low, miss);
    const char *high = value_text(arena, bound_type(type), expected->high, miss);
    const char *range =
        same_text(low, high) ? low : arena_format(arena, "from %s to %s", low, high);
    return child_blame(
        output->child, FAULT_WRONG_ANSWER,
        failure("%s is %s, but must be %s%s", element_label(output, offset),
                value_text(arena, type, elements, offset), range,
                output->placement == PLACE_AT_END ? "" : " (not on the first call)"));
}

/* Leaves the elements in the buffer's `dense`. With poison in their places, all must be poison. */
static bool check_between_strides(const Output *output)
{
    const Workload *workload = output->child->bench->workload;
    const TensorMemory *buffer = output->buffer;
    const int64_t *sizes = output->scene->sizes;
    char *start = buffer->at[output->placement];
    size_t bytes = tensor_bytes(workload, output->tensor, sizes);
    unsigned char poison = poisons[output->placement];
    copy_strided(workload, output->tensor, sizes, OUT_OF_STRIDES, buffer->dense, start);
    char *filler = malloc(bytes + 1);
    if (!filler)
        return child_try(output->child, failure("out of memory"));
    copy_strided(workload, output->tensor, sizes, INTO_STRIDES, memset(filler, poison, bytes),
                 start);
    free(filler);
    bool untouched = all_are(start, buffer->bytes, poison);
    copy_strided(workload, output->tensor, sizes, INTO_STRIDES, buffer->dense, start);
    return untouched || child_blame(output->child, FAULT_RUNTIME,
                                    failure("run%s wrote in a gap between the elements of '%s'",
                                            scene_label(&output->child->arena, output->child->bench,
                                                        output->scene),
                                            output->tensor->name));
}

/* The guards are whole pages, so beside the tensor lie bytes that only their poison protects. */
static bool check_margins(const Output *output)
{
    const TensorMemory *buffer = output->buffer;
    const Region *region = &buffer->regions[0];
    const char *start = buffer->at[output->placement];
    size_t before = (size_t)(start - region->start);
    unsigned char poison = poisons[output->placement];
    bool clean_before = all_are(region->start, before, poison);
    if (clean_before &&
        all_are(start + buffer->bytes, region->bytes - before - buffer->bytes, poison))
        return true;
    Child *child = output->child;
    return child_blame(child, FAULT_RUNTIME,
                       failure("run%s wrote out of bounds, %s of '%s'",
                               scene_label(&child->arena, child->bench, output->scene),
                               clean_before ? "past the end" : "before the start",
                               output->tensor->name));
}

#define FIND_POISON(name, Element)                                                                 \
    static uint64_t name(const void *elements, int count, unsigned char poison)                    \
    {                                                                                              \
        const Element *items = elements;                                                           \
        Element pattern = (Element)(poison * 0x0101010101010101U);                                 \
        Element found = count < WORD_BITS;                                                         \
        for (int i = 0; count == WORD_BITS && i < WORD_BITS; i++)                                  \
            found |= items[i] == pattern;                                                          \
        uint64_t bits = 0;                                                                         \
        for (int i = 0; found && i < count; i++)                                                   \
            bits |= (uint64_t)(items[i] == pattern) << i;                                          \
        return bits;                                                                               \
    }

FIND_POISON(find_poison_1, uint8_t)
FIND_POISON(find_poison_2, uint16_t)
FIND_POISON(find_poison_4, uint32_t)
FIND_POISON(find_poison_8, uint64_t)

static uint64_t (*const poison_finders[])(const void *, int, unsigned char) = {
    [1] = find_poison_1, [2] = find_poison_2, [4] = find_poison_4, [8] = find_poison_8};

static bool track_unwritten(const Output *output, Unwritten *unwritten)
{
    bool first_call = output->placement == PLACE_AT_END;
    if (!first_call && unwritten->first < 0)
        return true;
    const TensorMemory *buffer = output->buffer;
    int width = type_info[output->tensor->type].bytes;
    int64_t count =
        tensor_elements(output->child->bench->workload, output->tensor, output->scene->sizes);
    unwritten->first = -1;
    for (int64_t start = 0; start < count; start += WORD_BITS) {
        if (!first_call && !unwritten->bits[start / WORD_BITS])
            continue;
        uint64_t bits = poison_finders[width](
            memory_elements(buffer, output->placement) + (start * width),
            (int)smaller(WORD_BITS, count - start), poisons[output->placement]);
        if (first_call && !bits)
            continue;
        if (!unwritten->bits) /* it lasts as long as the child */
            unwritten->bits = calloc((size_t)ceil_divide(count, WORD_BITS), sizeof bits);
        if (!unwritten->bits)
            return child_try(output->child, failure("out of memory"));
        bits &= first_call ? bits : unwritten->bits[start / WORD_BITS];
        unwritten->bits[start / WORD_BITS] = bits;
        if (bits && unwritten->first < 0)
            unwritten->first = start + __builtin_ctzll(bits);
    }
    return true;
}

/* `unwritten` has an entry for each tensor. Sets `doubt` if another call is needed to settle it. */
static bool check_call(const LoadedKernel *kernel, int index, Placement placement,
                       Unwritten *unwritten, bool *doubt, double *seconds)
{
    const Bench *bench = kernel->child->bench;
    const Scene *scene = bench->scenes.items[index];
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        const Region *region = &scene->buffers[t].regions[0];
        if (bench->workload->tensors.items[t].role != ROLE_OUTPUT)
            continue;
        if (placement == PLACE_AT_END)
            region_populate(region);
        memset(region->start, poisons[placement], region->bytes);
        const Tensor *tensor = &bench->workload->tensors.items[t];
        if (kernel->in_place && tensor->over >= 0)
            copy_strided(bench->workload, tensor, scene->sizes, INTO_STRIDES,
                         memory_elements(&scene->buffers[tensor->over], placement),
                         scene->buffers[t].at[placement]);
    }
    if (!kernel_call_once(kernel, index, placement, seconds))
        return false;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        Output output = {kernel->child,      scene,     &bench->workload->tensors.items[t],
                         &scene->buffers[t], placement, kernel->in_place};
        if (output.tensor->role != ROLE_OUTPUT)
            continue;
        if (!check_margins(&output) || (output.buffer->dense && !check_between_strides(&output)) ||
            !check_values(&output, &scene->reference.outputs[t]))
            return false;
        if (kernel->in_place)
            continue;
        if (!track_unwritten(&output, &unwritten[t]))
            return false;
        if (unwritten[t].first >= 0 && placement == PLACE_AT_START)
            return blame_unwritten(&output, unwritten[t].first);
        *doubt |= unwritten[t].first >= 0;
    }
    return true;
}

/* Calls the kernel in every scene, and lowers `seconds` to the mean time of the timed ones. */
static bool check_scenes(const LoadedKernel *kernel, Placement placement, Unwritten *unwritten,
                         bool *doubt, double *seconds)
{
    const Bench *bench = kernel->child->bench;
    double logarithms = 0;
    for (int i = 0; i < bench->scenes.count; i++, unwritten += bench->workload->tensors.count) {
        double taken;
        if (!check_call(kernel, i, placement, unwritten, doubt, &taken))
            return false;
        logarithms += i < bench->timed_scenes ? log(taken) : 0;
    }
    *seconds = fmin(*seconds, exp(logarithms / bench->timed_scenes));
    return true;
}

static bool verify_apart(LoadedKernel *kernel, bool thorough, double too_slow, Unwritten *unwritten,
                         double *seconds)
{
    const Bench *bench = kernel->child->bench;
    size_t constants = 0;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        if (bench->workload->tensors.items[t].role == ROLE_CONST)
            constants += bench->scenes.items[0]->buffers[t].bytes;
    }
    bool repack = constants > 0 && (thorough || constants <= SMALL_CONSTANTS);
    *seconds = INFINITY;
    for (Placement placement = 0; placement < PLACE_COUNT; placement++) {
        bool doubt = false;
        if (!kernel->plan && !kernel_create(kernel, placement))
            return false;
        if (!check_scenes(kernel, placement, unwritten, &doubt, seconds))
            return false;
        CheckingCalls *calls = &kernel->child->report->checking;
        *calls = (CheckingCalls){placement == 0 ? *seconds : calls->first, *seconds};
        if (*seconds > too_slow && !doubt)
            return true;
        /* The first plan has had two calls, so the other placements of the constants get theirs. */
        if (repack && placement == PLACE_SKEWED) {
            if (!kernel_create(kernel, PLACE_SKEWED))
                return false;
            kernel_destroy(kernel);
        }
    }
    return true;
}

bool verify_kernel(LoadedKernel *kernel, bool thorough, double too_slow, double *seconds)
{
    const Bench *bench = kernel->child->bench;
    const Workload *workload = bench->workload;
    Unwritten *unwritten =
        NEW_ARRAY(&kernel->child->arena, Unwritten, bench->scenes.count * workload->tensors.count);
    bool is_timed_in_place = kernel->in_place;
    kernel->in_place = false;
    if (!verify_apart(kernel, thorough, too_slow, unwritten, seconds))
        return false;
    if (!overwritten_inputs(workload))
        return true;
    kernel->in_place = true;
    double in_place = INFINITY;
    if (!check_scenes(kernel, PLACE_AT_START, unwritten, &(bool){false}, &in_place))
        return false;
    kernel->in_place = is_timed_in_place;
    *seconds = kernel->in_place ? in_place : *seconds;
    return true;
}

static void check_job(Child *child, const void *context)
{
    const Library *library = context;
    const Bench *bench = child->bench;
    for (int i = 0; library->emulated && bench->timeout == 0 && i < bench->scenes.count; i++)
        bench->scenes.items[i]->time_limit *= EMULATION_SLOWDOWN;
    LoadedKernel kernel;
    child->report->samples[0].count = 1;
    if (kernel_load(child, 0, library->path, library->name, &kernel) &&
        (!library->emulated || kernel_emulate(&kernel)) &&
        verify_kernel(&kernel, true, longest_repeated_call(bench),
                      child->report->samples[0].seconds))
        kernel_destroy(&kernel);
}

Error check_on_bench(const Bench *bench, Library library, Report *report)
{
    return contain(bench, false, check_job, &library, report);
}
