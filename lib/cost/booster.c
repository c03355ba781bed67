#include "cost/booster.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xgboost/c_api.h>

#define XGBOOST_FUNCTIONS(EACH)                                                                    \
    EACH(XGBGetLastError)                                                                          \
    EACH(XGDMatrixCreateFromMat_omp)                                                               \
    EACH(XGDMatrixFree)                                                                            \
    EACH(XGBoosterCreate)                                                                          \
    EACH(XGBoosterFree)                                                                            \
    EACH(XGBoosterSetParam)                                                                        \
    EACH(XGBoosterPredictFromDMatrix)                                                              \
    EACH(XGBoosterSaveModelToBuffer)

#define DECLARE(function) __typeof__(function) *(function);
#define FIND(function)                                                                             \
    if (!find_function(library, #function, (void *)&api.function))                                 \
        return failure("this XGBoost has no %s; kiln needs 1.7 or later", #function);

static struct {
    XGBOOST_FUNCTIONS(DECLARE)
    /* Version 2.1 brought the first of these and deprecated the second. */
    int (*train_one)(BoosterHandle, DMatrixHandle, int, const char *, const char *);
    int (*boost_one)(BoosterHandle, DMatrixHandle, float *, float *, bst_ulong);
} api;

static bool find_function(void *library, const char *name, void *slot)
{
    void *address = dlsym(library, name);
    memcpy(slot, (const void *)&address, sizeof address);
    return address;
}

static Error load_library(void)
{
    if (api.train_one || api.boost_one)
        return success();
    void *library = dlopen("libxgboost.so", RTLD_LAZY);
    if (!library)
        library = dlopen("libxgboost.so.0", RTLD_LAZY);
    if (!library)
        return failure("cannot load XGBoost (on Debian, install libxgboost-dev): %s", dlerror());
    XGBOOST_FUNCTIONS(FIND)
    if (!find_function(library, "XGBoosterTrainOneIter", (void *)&api.train_one) &&
        !find_function(library, "XGBoosterBoostOneIter", (void *)&api.boost_one))
        return failure("this XGBoost cannot train with an objective of kiln's own");
    return success();
}

/* Its messages go on with a stack trace. */
static Error checked(int status)
{
    if (status == 0)
        return success();
    const char *message = api.XGBGetLastError();
    return failure("XGBoost: %.*s", (int)strcspn(message, "\n"), message);
}

Error booster_start(Booster *booster, Matrix examples, const BoosterSetting *settings)
{
    TRY(load_library());
    TRY(checked(api.XGDMatrixCreateFromMat_omp(examples.values, (bst_ulong)examples.rows,
                                               (bst_ulong)examples.columns, NAN, &booster->examples,
                                               1)));
    TRY(checked(api.XGBoosterCreate(&booster->examples, 1, &booster->handle)));
    TRY(checked(api.XGBoosterSetParam(booster->handle, "verbosity", "0")));
    TRY(checked(api.XGBoosterSetParam(booster->handle, "nthread", "1")));
    for (; settings->name; settings++)
        TRY(checked(api.XGBoosterSetParam(booster->handle, settings->name, settings->value)));
    return success();
}

Error booster_fitted(const Booster *booster, const float **scores)
{
    /* `cache_id` is needed by 1.7, though its header does not say so. */
    static const char how[] = "{\"type\":1,\"training\":true,\"iteration_begin\":0,"
                              "\"iteration_end\":0,\"strict_shape\":false,\"missing\":NaN,"
                              "\"cache_id\":0}";
    const bst_ulong *shape = NULL;
    bst_ulong rank = 0;
    return checked(api.XGBoosterPredictFromDMatrix(booster->handle, booster->examples, how, &shape,
                                                   &rank, scores));
}

typedef struct {
    char text[128];
} ArrayInterface;

/* NumPy's description of an array, by which XGBoost takes one without copying it. */
static ArrayInterface describe(Matrix matrix)
{
    ArrayInterface array;
    snprintf(array.text, sizeof array.text,
             "{\"data\":[%" PRIuPTR ",true],\"shape\":[%d,%d],\"typestr\":\"<f4\",\"version\":3}",
             (uintptr_t)matrix.values, matrix.rows, matrix.columns);
    return array;
}

Error booster_add_tree(Booster *booster, float *gradients, float *hessians, int rows)
{
    if (!api.train_one)
        return checked(api.boost_one(booster->handle, booster->examples, gradients, hessians,
                                     (bst_ulong)rows));
    ArrayInterface first = describe((Matrix){gradients, rows, 1});
    ArrayInterface second = describe((Matrix){hessians, rows, 1});
    return checked(api.train_one(booster->handle, booster->examples, booster->rounds++, first.text,
                                 second.text));
}

Error booster_save(Arena *arena, const Booster *booster, const char **text)
{
    bst_ulong length = 0;
    const char *bytes = NULL;
    TRY(checked(
        api.XGBoosterSaveModelToBuffer(booster->handle, "{\"format\":\"json\"}", &length, &bytes)));
    *text = arena_string(arena, bytes, length);
    return success();
}

void booster_free(Booster *booster)
{
    if (booster->handle)
        api.XGBoosterFree(booster->handle);
    if (booster->examples)
        api.XGDMatrixFree(booster->examples);
    *booster = (Booster){0};
}
