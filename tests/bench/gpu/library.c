/* cuBLAS and cuDNN behind the interface of a kernel, so that `kiln run` checks and times them as it
 * does kiln's own. All is in f32, without TF32. Compile it with METHOD, the name of a row of
 * `methods`, and PARAMETERS, the task's as " M=1 N=2". */
#include <cublas_v2.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef METHOD
#define METHOD ""
#define PARAMETERS ""
#endif

typedef struct {
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    cudnnTensorDescriptor_t in, out, bias_shape;
    cudnnFilterDescriptor_t filter_shape;
    cudnnConvolutionDescriptor_t convolution;
    cudnnActivationDescriptor_t relu;
    cudnnConvolutionFwdAlgo_t algorithm;
    float *scratch, *filter, *bias;
    size_t scratch_bytes;
    int b, m, n, k;
} Plan;

typedef struct {
    const char *name;
    bool (*prepare)(Plan *plan, float *const *constants);
    bool (*run)(const Plan *plan, float *const *tensors);
} Method;

static const float one = 1, zero = 0;

/* The machine that runs it may have other versions than the one that compiled it. */
static void *find(const char *function)
{
    static const char *const libraries[] = {"libcuda.so.1", "libcublas.so.13", "libcublas.so.12",
                                            "libcublas.so", "libcudnn.so.9",   "libcudnn.so.8"};
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY);
        void *address = library ? dlsym(library, function) : NULL;
        if (address)
            return address;
    }
    fprintf(stderr, "%s: no library on this machine has %s\n", METHOD, function);
    return NULL;
}

int cuMemAlloc_v2(float **pointer, size_t bytes);
int cuMemcpyDtoD_v2(float *to, const float *from, size_t bytes);
int cuCtxSynchronize(void);

#define SPELL(function) #function

/* Returns false from the calling function unless the library's function is there and gives 0. */
#define CALL(function, ...)                                                                        \
    do {                                                                                           \
        static __typeof__(function) *found;                                                        \
        found = found ? found : (__typeof__(function) *)find(SPELL(function));                     \
        int status = found ? (int)found(__VA_ARGS__) : -1;                                         \
        if (status > 0)                                                                            \
            fprintf(stderr, "%s: %s gave %d\n", METHOD, #function, status);                        \
        if (status != 0)                                                                           \
            return false;                                                                          \
    } while (0)

static int parameter(const char *name)
{
    char key[32];
    snprintf(key, sizeof key, " %s=", name);
    const char *found = strstr(PARAMETERS, key);
    return found ? (int)strtol(found + strlen(key), NULL, 10) : 1;
}

static bool start_cublas(Plan *plan, float *const *constants)
{
    (void)constants;
    plan->b = parameter("B");
    plan->m = parameter("M");
    plan->n = parameter("N");
    plan->k = parameter("K");
    CALL(cublasCreate, &plan->blas);
    CALL(cublasSetMathMode, plan->blas, CUBLAS_DEFAULT_MATH);
    return true;
}

/* cuBLAS is column-major, so each product is that of the transposes, the other way round. */
static bool run_matmul(const Plan *plan, float *const *tensors)
{
    CALL(cublasSgemm, plan->blas, CUBLAS_OP_N, CUBLAS_OP_N, plan->n, plan->m, plan->k, &one,
         tensors[1], plan->n, tensors[0], plan->k, &zero, tensors[2], plan->n);
    return true;
}

static bool multiply_by_keys(const Plan *plan, float scale, float *const *tensors, float *scores)
{
    long long m = plan->m, n = plan->n, k = plan->k;
    CALL(cublasSgemmStridedBatched, plan->blas, CUBLAS_OP_T, CUBLAS_OP_N, plan->n, plan->m, plan->k,
         &scale, tensors[1], plan->k, n * k, tensors[0], plan->k, m * k, &zero, scores, plan->n,
         m * n, plan->b);
    return true;
}

static bool run_scores(const Plan *plan, float *const *tensors)
{
    return multiply_by_keys(plan, 1, tensors, tensors[2]);
}

static bool describe(cudnnTensorDescriptor_t *tensor, int n, int h, int w, int c)
{
    CALL(cudnnCreateTensorDescriptor, tensor);
    CALL(cudnnSetTensor4dDescriptor, *tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, n, c, h, w);
    return true;
}

static bool prepare_softmax(Plan *plan, float *const *constants)
{
    (void)constants;
    CALL(cudnnCreate, &plan->dnn);
    return describe(&plan->in, parameter("M"), 1, 1, parameter("N"));
}

static bool run_softmax(const Plan *plan, float *const *tensors)
{
    CALL(cudnnSoftmaxForward, plan->dnn, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_INSTANCE, &one,
         plan->in, tensors[0], &zero, plan->in, tensors[1]);
    return true;
}

static bool prepare_attention(Plan *plan, float *const *constants)
{
    if (!start_cublas(plan, constants))
        return false;
    plan->m = plan->n = parameter("L");
    plan->k = parameter("D");
    CALL(cudnnCreate, &plan->dnn);
    CALL(cuMemAlloc_v2, &plan->scratch, sizeof(float) * (size_t)plan->b * plan->m * plan->n);
    return describe(&plan->in, plan->b * plan->m, 1, 1, plan->n);
}

static bool run_attention(const Plan *plan, float *const *tensors)
{
    long long length = plan->m, depth = plan->k;
    if (!multiply_by_keys(plan, 1 / sqrtf((float)depth), tensors, plan->scratch) ||
        !run_softmax(plan, (float *const[]){plan->scratch, plan->scratch}))
        return false;
    CALL(cublasSgemmStridedBatched, plan->blas, CUBLAS_OP_N, CUBLAS_OP_N, plan->k, plan->m, plan->n,
         &one, tensors[2], plan->k, length * depth, plan->scratch, plan->n, length * length, &zero,
         tensors[3], plan->k, length * depth, plan->b);
    return true;
}

/* The workload's filter has the output channel last, and cuDNN's has it first. */
static bool copy_constants(Plan *plan, float *const *constants)
{
    int outputs = parameter("CO");
    int taps = parameter("R") * parameter("R") * parameter("CI") / parameter("G");
    CALL(cuMemAlloc_v2, &plan->filter, sizeof(float) * (size_t)taps * outputs);
    CALL(cuMemAlloc_v2, &plan->bias, sizeof(float) * outputs);
    CALL(cublasSgeam, plan->blas, CUBLAS_OP_T, CUBLAS_OP_T, taps, outputs, &one, constants[0],
         outputs, &zero, constants[0], outputs, plan->filter, taps);
    CALL(cuMemcpyDtoD_v2, plan->bias, constants[1], sizeof(float) * outputs);
    CALL(cuCtxSynchronize, );
    return true;
}

static bool describe_convolution(Plan *plan)
{
    int window = parameter("R"), padding = parameter("P"), stride = parameter("S");
    int dilation = parameter("D"), outputs = parameter("CO");
    CALL(cudnnCreateFilterDescriptor, &plan->filter_shape);
    CALL(cudnnSetFilter4dDescriptor, plan->filter_shape, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
         outputs, parameter("CI") / parameter("G"), window, window);
    CALL(cudnnCreateConvolutionDescriptor, &plan->convolution);
    CALL(cudnnSetConvolution2dDescriptor, plan->convolution, padding, padding, stride, stride,
         dilation, dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    CALL(cudnnSetConvolutionGroupCount, plan->convolution, parameter("G"));
    CALL(cudnnSetConvolutionMathType, plan->convolution, CUDNN_FMA_MATH);
    CALL(cudnnCreateActivationDescriptor, &plan->relu);
    CALL(cudnnSetActivationDescriptor, plan->relu, CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN,
         0);
    return describe(&plan->in, parameter("N"), parameter("H"), parameter("W"), parameter("CI")) &&
           describe(&plan->out, parameter("N"), parameter("OH"), parameter("OW"), outputs) &&
           describe(&plan->bias_shape, 1, 1, 1, outputs);
}

/* cuDNN times its algorithms, and lists the fastest first. */
static bool prepare_convolution(Plan *plan, float *const *constants)
{
    enum { MOST = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT };
    cudnnConvolutionFwdAlgoPerf_t ranked[MOST];
    int count = 0;
    CALL(cudnnCreate, &plan->dnn);
    if (!start_cublas(plan, constants) || !copy_constants(plan, constants) ||
        !describe_convolution(plan))
        return false;
    CALL(cudnnFindConvolutionForwardAlgorithm, plan->dnn, plan->in, plan->filter_shape,
         plan->convolution, plan->out, MOST, &count, ranked);
    for (int i = 0; i < count; i++) {
        if (ranked[i].status != CUDNN_STATUS_SUCCESS ||
            ranked[i].mathType == CUDNN_TENSOR_OP_MATH ||
            ranked[i].mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION)
            continue;
        plan->algorithm = ranked[i].algo;
        CALL(cudnnGetConvolutionForwardWorkspaceSize, plan->dnn, plan->in, plan->filter_shape,
             plan->convolution, plan->out, plan->algorithm, &plan->scratch_bytes);
        CALL(cuMemAlloc_v2, &plan->scratch, plan->scratch_bytes + 1);
        return true;
    }
    fprintf(stderr, "%s: cuDNN offers no algorithm\n", METHOD);
    return false;
}

static bool run_in_steps(const Plan *plan, float *const *tensors)
{
    CALL(cudnnConvolutionForward, plan->dnn, &one, plan->in, tensors[0], plan->filter_shape,
         plan->filter, plan->convolution, plan->algorithm, plan->scratch, plan->scratch_bytes,
         &zero, plan->out, tensors[1]);
    CALL(cudnnAddTensor, plan->dnn, &one, plan->bias_shape, plan->bias, &one, plan->out,
         tensors[1]);
    CALL(cudnnActivationForward, plan->dnn, plan->relu, &one, plan->out, tensors[1], &zero,
         plan->out, tensors[1]);
    return true;
}

static bool run_fused(const Plan *plan, float *const *tensors)
{
    CALL(cudnnConvolutionBiasActivationForward, plan->dnn, &one, plan->in, tensors[0],
         plan->filter_shape, plan->filter, plan->convolution, plan->algorithm, plan->scratch,
         plan->scratch_bytes, &zero, plan->out, tensors[1], plan->bias_shape, plan->bias,
         plan->relu, plan->out, tensors[1]);
    return true;
}

static const Method methods[] = {
    {"cublas-matmul", start_cublas, run_matmul},
    {"cublas-scores", start_cublas, run_scores},
    {"cudnn-softmax", prepare_softmax, run_softmax},
    {"cublas-cudnn-attention", prepare_attention, run_attention},
    {"cudnn-in-steps", prepare_convolution, run_in_steps},
    {"cudnn-fused", prepare_convolution, run_fused},
};

static const Method *method;

/* A plan is made once, and lasts as long as the process. A call may pass more arguments than a
 * workload has. */
Plan *kernel_create(float *first, float *second)
{
    static Plan plan;
    if (method)
        return &plan;
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        if (strcmp(methods[i].name, METHOD) == 0 &&
            methods[i].prepare(&plan, (float *const[]){first, second}))
            method = &methods[i];
    }
    return method ? &plan : NULL;
}

int kernel_run(const Plan *plan, float *first, float *second, float *third, float *fourth)
{
    return !method->run(plan, (float *const[]){first, second, third, fourth});
}

void kernel_destroy(const Plan *plan)
{
    (void)plan;
}

/* CUDA_ERROR_UNKNOWN. The cause is on stderr. */
int kernel_device_error(void)
{
    return 999;
}
