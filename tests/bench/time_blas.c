/* usage: time_blas LIBRARY.so [TASK]
 * Times OpenBLAS or MKL on a task, or without one prints its version. The two define the same
 * names and neither need be installed, so the library is loaded by hand. */
#include "contest.h"

#include "base/text.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

/* CBLAS's constants. The last three are MKL's own. */
enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };
enum { PACKED = 151, RIGHT_MATRIX = 162, ONE_OFFSET = 173 };

typedef float Dot(int, const float *, int, const float *, int);
typedef void Gemv(int, int, int, int, float, const float *, int, const float *, int, float, float *,
                  int);
typedef void Gemm(int, int, int, int, int, int, float, const float *, int, const float *, int,
                  float, float *, int);
typedef void GemmBatch(int, int, int, int, int, int, float, const float *, int, int, const float *,
                       int, int, float, float *, int, int, int);
typedef size_t PackedSize(int, int, int, int);
typedef void PackScaled(int, int, int, int, int, int, float, const void *, int, void *);
typedef void Pack(int, int, int, int, int, int, const void *, int, void *);
typedef void ComputeF32(int, int, int, int, int, int, const void *, int, const void *, int, float,
                        void *, int);
typedef void ComputeBf16(int, int, int, int, int, int, float, const void *, int, const void *, int,
                         float, void *, int);
typedef void ComputeInt8(int, int, int, int, int, int, int, float, const void *, int, int8_t,
                         const void *, int, int8_t, float, void *, int, const int32_t *);

/* result[m, n] = left[m, k] right[k, n], `batch` times over. */
typedef struct {
    void *routine;
    int batch, m, n, k;
    int right_form, right_stride;
    void *left, *right, *result;
} Product;

static void *library;

/* Sets `call` only if the library has the routine. */
static Product *offer(const Problem *problem, const char *routine, void (*function)(void *),
                      Call *call)
{
    Product *product = NEW(problem->arena, Product);
    *product = (Product){
        .routine = dlsym(library, routine),
        .batch = (int)problem_param(problem, "B", 1),
        .m = (int)problem_param(problem, "M", 1),
        .n = (int)problem_param(problem, "N", 1),
        .k = (int)problem_param(problem, "K", 1),
        .right_form = same_text(problem->workload->name, "matmul") ? AS_IS : TRANSPOSED,
        .left = problem->data[0],
        .right = problem->data[1],
        .result = problem->data[problem->count - 1],
    };
    product->right_stride = product->right_form == AS_IS ? product->n : product->k;
    if (product->routine)
        *call = (Call){function, product};
    return product;
}

static void run_norm(void *state)
{
    const Product *p = state;
    *(float *)p->result = sqrtf(((Dot *)p->routine)(p->m * p->n, p->left, 1, p->left, 1));
}

static void run_gemv(void *state)
{
    const Product *p = state;
    ((Gemv *)p->routine)(ROW_MAJOR, AS_IS, p->n, p->k, 1, p->right, p->k, p->left, 1, 0, p->result,
                         1);
}

static void run_gemm(void *state)
{
    const Product *p = state;
    for (int64_t item = 0; item < p->batch; item++)
        ((Gemm *)p->routine)(ROW_MAJOR, AS_IS, p->right_form, p->m, p->n, p->k, 1,
                             (float *)p->left + item * p->m * p->k, p->k,
                             (float *)p->right + item * p->n * p->k, p->right_stride, 0,
                             (float *)p->result + item * p->m * p->n, p->n);
}

static void run_batch(void *state)
{
    const Product *p = state;
    ((GemmBatch *)p->routine)(ROW_MAJOR, AS_IS, p->right_form, p->m, p->n, p->k, 1, p->left, p->k,
                              p->m * p->k, p->right, p->right_stride, p->n * p->k, 0, p->result,
                              p->n, p->m * p->n, p->batch);
}

static void run_packed_f32(void *state)
{
    const Product *p = state;
    ((ComputeF32 *)p->routine)(ROW_MAJOR, AS_IS, PACKED, p->m, p->n, p->k, p->left, p->k, p->right,
                               p->right_stride, 0, p->result, p->n);
}

static void run_packed_bf16(void *state)
{
    const Product *p = state;
    ((ComputeBf16 *)p->routine)(ROW_MAJOR, AS_IS, PACKED, p->m, p->n, p->k, 1, p->left, p->k,
                                p->right, p->right_stride, 0, p->result, p->n);
}

static void run_packed_int8(void *state)
{
    const Product *p = state;
    const int32_t offset = 0;
    ((ComputeInt8 *)p->routine)(ROW_MAJOR, AS_IS, PACKED, ONE_OFFSET, p->m, p->n, p->k, 1, p->left,
                                p->k, 0, p->right, p->right_stride, 0, 0, p->result, p->n, &offset);
}

/* sdot, because snrm2 pays for a guard against overflow that the workload does not ask for. */
static Error prepare_norm(const Problem *problem, Call *call)
{
    offer(problem, "cblas_sdot", run_norm, call);
    return success();
}

static Error prepare_gemv(const Problem *problem, Call *call)
{
    if (problem_param(problem, "M", 1) == 1)
        offer(problem, "cblas_sgemv", run_gemv, call);
    return success();
}

static Error prepare_gemm(const Problem *problem, Call *call)
{
    offer(problem, "cblas_sgemm", run_gemm, call);
    return success();
}

static Error prepare_batch(const Problem *problem, Call *call)
{
    offer(problem, "cblas_sgemm_batch_strided", run_batch, call);
    return success();
}

/* MKL can put a constant matrix into its own layout beforehand. */
static Error prepare_packed(const Problem *problem, Call *call)
{
    static const struct {
        const char *stem;
        void (*run)(void *);
    } families[TYPE_COUNT] = {
        [TYPE_F32] = {"cblas_sgemm", run_packed_f32},
        [TYPE_BF16] = {"cblas_gemm_bf16bf16f32", run_packed_bf16},
        [TYPE_I8] = {"cblas_gemm_s8u8s32", run_packed_int8},
    };
    Arena *arena = problem->arena;
    Type type = problem->tensors[1]->type;
    const char *stem = families[type].stem;
    void *pack = dlsym(library, arena_format(arena, "%s_pack", stem));
    void *size = dlsym(library, arena_format(arena, "%s_pack_get_size", stem));
    if (!pack || !size)
        return success();
    Product *p = offer(problem, arena_format(arena, "%s_compute", stem), families[type].run, call);
    TRY(allocate_buffer(((PackedSize *)size)(RIGHT_MATRIX, p->m, p->n, p->k), &p->right));
    if (type == TYPE_F32)
        ((PackScaled *)pack)(ROW_MAJOR, RIGHT_MATRIX, p->right_form, p->m, p->n, p->k, 1,
                             problem->data[1], p->right_stride, p->right);
    else
        ((Pack *)pack)(ROW_MAJOR, RIGHT_MATRIX, p->right_form, p->m, p->n, p->k, problem->data[1],
                       p->right_stride, p->right);
    return success();
}

static const Method methods[] = {
    {"matmul", "sgemm", prepare_gemm},
    {"dense", "sgemm", prepare_gemm},
    {"dense", "sgemv", prepare_gemv},
    {"dense", "packed sgemm", prepare_packed},
    {"dense_bf16", "packed gemm", prepare_packed},
    {"dense_int8", "packed gemm", prepare_packed},
    {"batch_matmul", "sgemm", prepare_gemm},
    {"batch_matmul", "batched sgemm", prepare_batch},
    {"norm", "sdot", prepare_norm},
    {0},
};

static Error print_version(void)
{
    char *(*openblas)(void) = (char *(*)(void))dlsym(library, "openblas_get_config");
    void (*mkl)(char *, int) = (void (*)(char *, int))dlsym(library, "MKL_Get_Version_String");
    char text[256] = "";
    if (!openblas && !mkl)
        return failure("the library is neither OpenBLAS nor MKL");
    if (mkl)
        mkl(text, sizeof text - 1);
    puts(openblas ? openblas() : text);
    return success();
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3)
        return contest_status("BLAS", failure("usage: time_blas LIBRARY.so [TASK]"));
    /* MKL's parts look for one another's names in the global scope. */
    library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return contest_status("BLAS", failure("%s", dlerror()));
    return contest_status(argv[1], argc == 3 ? run_methods(argv[2], methods) : print_version());
}
