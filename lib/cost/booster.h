/* Grows boosted trees, through XGBoost's C API on one thread. The library takes tens of
 * milliseconds to load, so that happens on first use. */
#pragma once

#include "base/arena.h"

typedef struct {
    const float *values; /* row by row */
    int rows, columns;
} Matrix;

/* Ready for use when zeroed. */
typedef struct {
    void *handle;
    void *examples; /* the matrix that it is being trained on */
    int rounds;
} Booster;

typedef struct {
    const char *name, *value;
} BoosterSetting;

/* `settings` ends with {0}. */
Error booster_start(Booster *booster, Matrix examples, const BoosterSetting *settings);
/* What the trees so far give for each of the examples. Valid until the booster's next call. */
Error booster_fitted(const Booster *booster, const float **scores);
Error booster_add_tree(Booster *booster, float *gradients, float *hessians, int rows);

Error booster_save(Arena *arena, const Booster *booster, const char **text);

void booster_free(Booster *booster);
