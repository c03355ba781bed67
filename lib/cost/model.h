/* A learned cost model. It corrects the analytic one: its trees give, for each store, the
 * logarithm of a factor on its estimated time. So a model that has seen little still ranks as the
 * one that it started from does. */
#pragma once

#include "cost/forest.h"

/* The stores that matter to a program's time. */
typedef struct {
    int count;
    Features *features;
    const Store **stores;
    double *shares;    /* of that time */
    double efficiency; /* as Profile has it */
} Rows;

/* The result lives in `arena`, but for the stores themselves. */
Rows rows_of(Arena *arena, const Profile *profile);

/* Multiplies each row's time by e to the power of its correction. */
void correct_rows(Rows *rows, const float *corrections);
/* The same, with the corrections that the trees give. */
void apply_forest(Arena *arena, const Forest *forest, Rows *rows);

/* With no trees, it is the analytic model. */
typedef struct {
    Forest forest;
    json_t *scales; /* from efficiency to a share of the task's best throughput, by task id */
    double scale;   /* for any other task */
    bool adds;      /* format 1: the trees' values are added to the rows' scores */
} Model;

double model_scale(const Model *model, const char *task_id);

/* Sets a score for each of the rows, which add up to the program's. */
void score_rows(Arena *arena, const Model *model, const char *task_id, Rows *rows, double *scores);

/* ---- model_file.c */

/* `name` is "analytic", "builtin" or a path. Even if it fails, end with model_free. */
Error model_read(Arena *arena, const char *name, Model *model);
Error model_write(Arena *arena, const Model *model, const char *path);
void model_free(Model *model);
