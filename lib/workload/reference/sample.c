/* Which elements of a large output are compared. They come in patches, since neighbours share most
 * of what they read through a chain of stencils. The patches lie in the corners, along the edges
 * and across the middle, where borders, partial tiles and threads' shares are. The rest step along
 * every dimension at once, so that with enough of them each row and each column is met. */
#include "base/integer.h"
#include "base/random.h"
#include "workload/reference/evaluator.h"

enum {
    FEWEST_PATCHES = 64,
    LARGEST_PATCH = 1024,
    SHORTEST_RUN = 16, /* along the last dimension: the lanes of a vector */
};

Sample shape_sample(const Tensor *tensor, const StagePlan *stage, int64_t most)
{
    const int64_t *extents = stage->extents;
    bool whole = stage->elements <= most;
    Sample sample = {.patches = 1, .elements = stage->elements};
    for (int d = 0; d < tensor->rank; d++)
        sample.sides[d] = whole ? extents[d] : 1;
    if (whole)
        return sample;
    int64_t volume = 1;
    while (2 * volume <= smaller(most / FEWEST_PATCHES, LARGEST_PATCH)) {
        int grown = tensor->rank - 1;
        bool has_run = sample.sides[grown] >= smaller(SHORTEST_RUN, extents[grown]);
        for (int d = grown - 1; has_run && d >= 0; d--) {
            if (extents[d] * sample.sides[grown] > extents[grown] * sample.sides[d])
                grown = d;
        }
        volume /= sample.sides[grown];
        sample.sides[grown] = smaller(2 * sample.sides[grown], extents[grown]);
        volume *= sample.sides[grown];
    }
    sample.patches = most / volume;
    sample.elements = sample.patches * volume;
    return sample;
}

/* The `step`th place for a side along an extent. Any few in a row are far apart, and none comes
 * twice before the extent is covered. */
static int64_t spread_start(int64_t extent, int64_t side, int64_t step)
{
    int64_t places = larger(ceil_divide(extent, side), 1);
    int64_t stride = (int64_t)((double)places * 0.618) + 1;
    while (common_divisor(stride, places) != 1)
        stride++;
    return smaller(step * stride % places * side, extent - side);
}

/* The first patches are the two ends, the centre and the other corners. */
static void place_patch(const StagePlan *stage, int rank, int64_t patch, Random *random,
                        int64_t *starts)
{
    enum { FIRST, LAST, MIDDLE, ANYWHERE, PLACES };
    int64_t on_borders = stage->sample.patches * 3 / 8;
    int64_t corners = smaller((int64_t)1 << rank, on_borders / 2);
    for (int d = 0; d < rank; d++) {
        int64_t room = stage->extents[d] - stage->sample.sides[d];
        int64_t starts_at[PLACES] = {0, room, room / 2, random_below(random, room + 1)};
        if (patch <= MIDDLE)
            starts[d] = starts_at[patch];
        else if (patch <= corners)
            starts[d] = starts_at[(patch - MIDDLE) >> (rank - 1 - d) & 1];
        else if (patch < on_borders)
            starts[d] = starts_at[random_below(random, PLACES)];
        else /* each dimension sets out from a place of its own, to keep off the diagonal */
            starts[d] = spread_start(stage->extents[d], stage->sample.sides[d], patch + d);
    }
}

void list_sample(const Tensor *tensor, const StagePlan *stage, int64_t *offsets)
{
    const Sample *sample = &stage->sample;
    Random random = random_stream(1, tensor->name);
    for (int64_t patch = 0; patch < sample->patches; patch++) {
        int64_t starts[MAX_RANK];
        place_patch(stage, tensor->rank, patch, &random, starts);
        for (int64_t i = 0; i < sample->elements / sample->patches; i++) {
            int64_t offset = 0;
            int64_t stride = 1;
            int64_t rest = i;
            for (int d = tensor->rank - 1; d >= 0; d--) {
                offset += (starts[d] + (rest % sample->sides[d])) * stride;
                stride *= stage->extents[d];
                rest /= sample->sides[d];
            }
            *offsets++ = offset;
        }
    }
}
