/* Test data is drawn and judged dense. This moves it into and out of a tensor that has strides. */
#pragma once

#include "workload/workload.h"

typedef enum { INTO_STRIDES, OUT_OF_STRIDES } StrideCopy;

/* Copies each element, and touches no gap. */
void copy_strided(const Workload *workload, const Tensor *tensor, const int64_t *sizes,
                  StrideCopy way, char *dense, char *strided);
