/* NumPy's .npy files, versions 1 to 3. */
#pragma once

#include "workload/workload.h"

/* Reads a file of the tensor's type and shape (at the sizes' bounds) as dense, row-major elements
 * in this machine's byte order. A bf16 tensor takes f32 values, or their bits as u16. The caller
 * frees the elements. */
Error npy_read(const char *path, const Workload *workload, const Tensor *tensor, void **elements,
               size_t *bytes);

typedef struct {
    const char *name;
    Type type;
    int rank;                /* -1 for any */
    int64_t shape[MAX_RANK]; /* likewise */
    const char *remark;      /* on the shape, for an error; or NULL */
} ArrayForm;

/* The same for any array. What was open in its form is filled in. u8 takes NumPy's bool too. */
Error npy_read_array(const char *path, ArrayForm *form, void **elements, size_t *bytes);
