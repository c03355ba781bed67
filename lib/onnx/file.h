/* An ONNX file, and the tensors that are stored in it or beside it. */
#pragma once

#include "graph/graph.h"
#include "onnx.pb-c.h"

typedef struct {
    const char *path;
    const Onnx__ModelProto *model; /* it has a graph */
} OnnxFile;

Error onnx_read(Arena *arena, const char *path, OnnxFile *file);

/* Sets the node's type from one of TensorProto.DataType. */
Error onnx_type(int64_t code, Node *node);

/* Adds a constant. External data are found, but not yet read. */
Error onnx_tensor(Graph *graph, const OnnxFile *file, const Onnx__TensorProto *tensor,
                  const char *label, Node **node);

/* A name from the file, which may be NULL, made short and fit for a terminal. */
const char *onnx_label(Arena *arena, const char *name);

static inline bool onnx_is_own_domain(const char *domain)
{
    return !domain || !*domain || same_text(domain, "ai.onnx");
}
