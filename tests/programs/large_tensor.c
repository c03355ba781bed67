/* large_tensor LIBRARY checks every result of fixtures/large/large.kiln. It needs 4.3 GB. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const int64_t ROWS = 32771, COLUMNS = 65543;

typedef struct {
    uint8_t *x, *y, *last;
    uint32_t *sums;
} Tensors;

/* Every bit of the offset counts, so that one which wrapped finds another value. */
static uint8_t element(int64_t row, int64_t column)
{
    return (uint8_t)(((uint64_t)((row * COLUMNS) + column) * 0x9E3779B97F4A7C15U) >> 56);
}

static int run_kernel(void *library, const Tensors *tensors)
{
    void *(*create)(void) = (void *(*)(void))dlsym(library, "large_create");
    int (*run)(void *, const uint8_t *, uint8_t *, uint32_t *, uint8_t *) =
        (int (*)(void *, const uint8_t *, uint8_t *, uint32_t *, uint8_t *))dlsym(library,
                                                                                  "large_run");
    void (*destroy)(void *) = (void (*)(void *))dlsym(library, "large_destroy");
    void *plan = create && run && destroy ? create() : NULL;
    if (!plan)
        return -1;
    int status = run(plan, tensors->x, tensors->y, tensors->sums, tensors->last);
    destroy(plan);
    return status;
}

static int64_t count_wrong(const Tensors *tensors)
{
    int64_t wrong = 0;
    for (int64_t row = 0; row < ROWS; row++) {
        uint32_t sum = 0;
        for (int64_t column = 0; column < COLUMNS; column++) {
            uint8_t expected = (uint8_t)(element(ROWS - 1 - row, column) + row);
            wrong += tensors->y[(row * COLUMNS) + column] != expected;
            sum += expected;
        }
        wrong += (tensors->sums[row] != sum) + (tensors->last[row] != element(row, COLUMNS - 1));
    }
    return wrong;
}

static int check(void *library, const Tensors *tensors)
{
    if (!tensors->x || !tensors->y || !tensors->last || !tensors->sums) {
        puts("out of memory");
        return 1;
    }
    for (int64_t row = 0; row < ROWS; row++) {
        for (int64_t column = 0; column < COLUMNS; column++)
            tensors->x[(row * COLUMNS) + column] = element(row, column);
    }
    int status = run_kernel(library, tensors);
    if (status != 0) {
        printf("the kernel failed with status %d\n", status);
        return 1;
    }
    int64_t wrong = count_wrong(tensors);
    printf("%" PRId64 " of %" PRId64 " results are wrong\n", wrong, ROWS * (COLUMNS + 2));
    return wrong != 0;
}

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library) {
        (void)fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "usage: large_tensor LIBRARY");
        return 2;
    }
    size_t rows = (size_t)ROWS;
    const Tensors tensors = {calloc(rows, (size_t)COLUMNS), calloc(rows, (size_t)COLUMNS),
                             calloc(rows, 1), calloc(rows, sizeof(uint32_t))};
    int status = check(library, &tensors);
    free(tensors.x);
    free(tensors.y);
    free(tensors.last);
    free(tensors.sums);
    return status;
}
