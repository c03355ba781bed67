/* Calls an exported kernel, and compares its result with a plain loop.
 *
 *     kiln tune examples/dense.kiln --time 10 -o out/
 *     cc -Iout examples/call_dense.c out/libdense.a -lgomp -lm -o call_dense
 *     ./call_dense
 */
#include "dense.h"

#include <math.h>
#include <stdio.h>

/* The shapes that dense.h documents. */
enum { M = 1, N = 1000, K = 2048 };

static float x[M][K], weights[N][K], y[M][N];

static void fill(float *row, int seed)
{
    for (int k = 0; k < K; k++)
        row[k] = sinf((float)(seed + (k * k)));
}

static double largest_error(void)
{
    double largest = 0;
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            double sum = 0;
            for (int k = 0; k < K; k++)
                sum += (double)x[i][k] * weights[j][k];
            double error = fabs(sum - y[i][j]);
            largest = error <= largest ? largest : error;
        }
    }
    return largest;
}

int main(void)
{
    for (int j = 0; j < N; j++)
        fill(weights[j], j);
    for (int i = 0; i < M; i++)
        fill(x[i], N + i);

    /* Once: the plan takes its own, repacked copy of the weights. */
    dense_plan *plan = dense_create(&weights[0][0]);
    if (!plan) {
        fprintf(stderr, "out of memory, or the kernel is for another CPU\n");
        return 1;
    }

    /* As often as you like. */
    int status = dense_run(plan, &x[0][0], &y[0][0]);

    dense_destroy(plan);
    if (status != dense_OK) {
        fprintf(stderr, "dense_run returned %d\n", status);
        return 1;
    }
    double error = largest_error();
    printf("y[0][0] = %g, largest error %.1e\n", y[0][0], error);
    return error < 0.05 ? 0 : 1;
}
