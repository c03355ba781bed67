/* Expected outputs, kept in the store. */
#pragma once

#include "workload/reference/reference.h"

/* As reference_evaluate. An entry that is damaged or cannot be written only costs time. */
Error cached_reference(const Workload *workload, const int64_t *sizes, const void *const *given,
                       DataSet data, Reference *reference);
