#include "measure/strided.h"

#include <string.h>

void copy_strided(const Workload *workload, const Tensor *tensor, const int64_t *sizes,
                  StrideCopy way, char *dense, char *strided)
{
    int64_t extents[MAX_RANK];
    int64_t strides[MAX_RANK];
    int64_t at[MAX_RANK] = {0};
    int64_t width = type_info[tensor->type].bytes;
    int64_t run = width; /* bytes that lie together in both */
    int rank = tensor->rank;
    for (int d = rank - 1; d >= 0; d--) {
        extents[d] = tensor_extent(workload, tensor, d, sizes);
        strides[d] = tensor_stride(workload, tensor, d, sizes) * width;
        if (d == rank - 1 && strides[d] == run)
            run *= extents[--rank];
    }
    for (char *end = dense + tensor_bytes(workload, tensor, sizes); dense < end; dense += run) {
        memcpy(way == INTO_STRIDES ? strided : dense, way == INTO_STRIDES ? dense : strided,
               (size_t)run);
        int d = rank - 1;
        for (; d >= 0 && at[d] + 1 == extents[d]; d--) {
            strided -= at[d] * strides[d];
            at[d] = 0;
        }
        if (d >= 0) {
            at[d]++;
            strided += strides[d];
        }
    }
}
