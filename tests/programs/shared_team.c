/* Runs two kernels as runtime/kernel.h describes: in one parallel region, on one team, over one
 * dirty block of scratch. It reads pairs of candidates, for fixtures/export/team_first.kiln and
 * team_second.kiln, prints a line for each pair, and writes files in the current folder. */
#include "artifact/link.h"
#include "base/file.h"
#include "base/integer.h"
#include "lower/lower.h"
#include "record/record.h"
#include "runtime/kernel.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* clang-tidy has no omp.h. */
int omp_get_thread_num(void);
int omp_get_num_threads(void);

enum { KERNELS = 2, MOST_ROWS = 24, DEPTH = 20, COLUMNS = 37, MOST_THREADS = 5 };
enum { DIRT = 0xFF /* NaN in every float */, BLOCK_BYTES = 1 << 20 };

static _Alignas(BLOCK_ALIGNMENT) unsigned char constants[KERNELS][BLOCK_BYTES],
    scratch[BLOCK_BYTES];
static float x[MOST_ROWS][DEPTH], h[MOST_ROWS][COLUMNS], y[MOST_ROWS][COLUMNS];
static int32_t picked[MOST_ROWS];

/* Small whole numbers, so that sums are exact in any order. */
static float weight(int column, int k)
{
    return (float)((((column * 5) + (k * 3)) % 7) - 3);
}

static float expected_h(int rows, int row, int column)
{
    float sum = 0;
    for (int k = 0; k < DEPTH; k++)
        sum += (x[rows - 1 - row][k] + 1) * weight(column, k);
    return sum;
}

static float expected_y(int rows, int row, int column)
{
    float total = 0;
    for (int j = 0; j < COLUMNS; j++)
        total += expected_h(rows, rows - 1 - row, j);
    return expected_h(rows, picked[row], column) - total;
}

static void barrier(void)
{
#pragma omp barrier
}

static Error run_both(const CompiledKernel *const *kernels, int threads, int rows, bool stray)
{
    for (int row = 0; row < rows; row++) {
        picked[row] = ((row * 7) + threads) % rows;
        for (int k = 0; k < DEPTH; k++)
            x[row][k] = (float)(((row * 3) + k + threads) % 11);
    }
    if (stray)
        picked[rows - 1] = rows;
    memset(scratch, DIRT, sizeof scratch);
    memset(h, DIRT, sizeof h);
    memset(y, DIRT, sizeof y);
    FrameSlot first[] = {
        {constants[0]}, {scratch}, {.status = STATUS_OK}, {.size = rows}, {x}, {NULL}, {NULL}, {h}};
    FrameSlot second[] = {{constants[1]}, {scratch}, {.status = STATUS_OK},
                          {.size = rows}, {h},       {picked},
                          {NULL},         {y}};
    int64_t granted = 0;
#pragma omp parallel num_threads(threads) reduction(+ : granted)
    {
        Team team = {omp_get_thread_num(), omp_get_num_threads(), .barrier = barrier};
        kernels[0]->drive(first, &team);
        barrier();
        kernels[1]->drive(second, &team);
        granted++;
    }
    if (granted != threads)
        return failure("OpenMP gave %" PRId64 " of %d threads", granted, threads);
    if (first[FRAME_STATUS].status != STATUS_OK ||
        second[FRAME_STATUS].status != (stray ? STATUS_BAD_INDEX : STATUS_OK))
        return failure("the statuses are %d and %d", first[FRAME_STATUS].status,
                       second[FRAME_STATUS].status);
    for (int64_t i = larger(kernels[0]->scratch_bytes, kernels[1]->scratch_bytes); i < BLOCK_BYTES;
         i++) {
        if (scratch[i] != DIRT)
            return failure("byte %" PRId64 ", beyond the scratch, was written", i);
    }
    for (int i = 0; i < rows * COLUMNS && !stray; i++) {
        float expected = expected_y(rows, i / COLUMNS, i % COLUMNS);
        if (y[i / COLUMNS][i % COLUMNS] != expected)
            return failure("with %d rows and %d threads, element %d is %g and not %g", rows,
                           threads, i, y[i / COLUMNS][i % COLUMNS], expected);
    }
    return success();
}

static Error check(const CompiledKernel *const *kernels)
{
    float w[COLUMNS][DEPTH];
    for (int i = 0; i < COLUMNS * DEPTH; i++)
        w[i / DEPTH][i % DEPTH] = weight(i / DEPTH, i % DEPTH);
    memset(constants, 0, sizeof constants);
    for (int i = 0; i < KERNELS; i++) {
        if (larger(kernels[i]->constant_bytes, kernels[i]->scratch_bytes) > BLOCK_BYTES)
            return failure("the blocks are too small");
        memset(scratch, DIRT, sizeof scratch);
        /* Only the first kernel has a constant, its second tensor. */
        kernels[i]->prepare(
            (FrameSlot[FRAME_SIZES + 5]){{constants[i]}, {scratch}, [FRAME_SIZES + 2] = {w}});
    }
    memset(w, DIRT, sizeof w);
    const int rows[] = {MOST_ROWS, 7, 1, 0};
    for (int threads = 1; threads <= MOST_THREADS; threads++) {
        TRY(run_both(kernels, threads, MOST_ROWS, true));
        for (int i = 0; i < COUNT(rows); i++)
            TRY(run_both(kernels, threads, rows[i], false));
    }
    return success();
}

static Error compile(Arena *arena, const json_t *record, const char *name, Code *object)
{
    const Task *task = NULL;
    Strings steps = {0};
    Program *program = NULL;
    TRY(task_from_record(record, &task));
    TRY(record_steps(arena, record, &steps));
    TRY(lower_steps(arena, task, &steps, &program));
    return compile_program(arena, task, program, name, CODE_BARE, object);
}

/* Both kernels go into one library, so their symbols must not clash. */
static Error test_pair(Arena *arena, json_t *const *records, const char *path)
{
    static const char *const names[] = {"first", "second"};
    Strings objects = {0};
    Strings symbols = {0};
    Code object = {0};
    for (int i = 0; i < KERNELS; i++) {
        TRY(compile(arena, records[i], names[i], &object));
        PUSH(arena, objects, arena_format(arena, "%s.o", names[i]));
        PUSH(arena, symbols, arena_format(arena, "%s_kernel", names[i]));
        TRY(file_write(objects.items[i], object.bytes, object.length));
    }
    TRY(link_merged(arena, &objects, "both.o", &object));
    TRY(link_shared(arena, object, "both.so", path));
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return failure("%s", dlerror());
    const CompiledKernel *kernels[] = {dlsym(library, symbols.items[0]),
                                       dlsym(library, symbols.items[1])};
    if (!kernels[0] || !kernels[1])
        return failure("a kernel is missing");
    TRY(check(kernels));
    printf("right: threads %" PRId64 " and %" PRId64 ", scratch %s\n", kernels[0]->threads,
           kernels[1]->threads,
           kernels[0]->scratch_bytes > 0 && kernels[1]->scratch_bytes > 0 ? "shared"
                                                                          : "not shared");
    return success();
}

int main(void)
{
    for (int pair = 1;; pair++) {
        json_t *records[KERNELS];
        for (int i = 0; i < KERNELS; i++)
            records[i] = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
        if (!records[0])
            return !feof(stdin);
        Arena arena = {0};
        Error error = test_pair(&arena, records, arena_format(&arena, "./pair%d.so", pair));
        arena_free(&arena);
        for (int i = 0; i < KERNELS; i++)
            json_decref(records[i]);
        if (error.failed) {
            (void)fprintf(stderr, "pair %d: %s\n", pair, error.message);
            return 1;
        }
    }
}
