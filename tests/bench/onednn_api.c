#include "onednn_api.h"

static const dnnl_prop_kind_t inference = dnnl_forward_inference;
static const unsigned scale_and_shift = dnnl_use_scale | dnnl_use_shift;

#if DNNL_VERSION_MAJOR >= 3

Layout onednn_layout(Arena *arena, dnnl_data_type_t type, int rank, const dnnl_dims_t extents,
                     const dnnl_dims_t strides)
{
    (void)arena;
    dnnl_memory_desc_t layout;
    dnnl_status_t status =
        strides
            ? dnnl_memory_desc_create_with_strides(&layout, rank, extents, type, strides)
            : dnnl_memory_desc_create_with_tag(&layout, rank, extents, type, dnnl_format_tag_any);
    return status == dnnl_success ? layout : NULL;
}

static dnnl_status_t append_epilogue(dnnl_post_ops_t epilogues, const Operation *op)
{
    return dnnl_post_ops_append_eltwise(epilogues, op->epilogue, op->alpha, 0);
}

static dnnl_status_t describe(dnnl_engine_t engine, const Operation *op,
                              const_dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *result)
{
    switch (op->kind) {
    case dnnl_matmul:
        return dnnl_matmul_primitive_desc_create(result, engine, op->source, op->weights, op->bias,
                                                 op->destination, attributes);
    case dnnl_convolution:
        return dnnl_convolution_forward_primitive_desc_create(
            result, engine, inference, op->algorithm, op->source, op->weights, op->bias,
            op->destination, op->strides, op->gaps, op->padding, op->padding, attributes);
    case dnnl_deconvolution:
        return dnnl_deconvolution_forward_primitive_desc_create(
            result, engine, inference, op->algorithm, op->source, op->weights, op->bias,
            op->destination, op->strides, op->gaps, op->padding, op->padding, attributes);
    case dnnl_pooling:
        return dnnl_pooling_forward_primitive_desc_create(
            result, engine, inference, op->algorithm, op->source, op->destination, op->strides,
            op->window, op->gaps, op->padding, op->padding, attributes);
    case dnnl_softmax:
        return dnnl_softmax_forward_primitive_desc_create(result, engine, inference,
                                                          dnnl_softmax_accurate, op->source,
                                                          op->destination, op->axis, attributes);
    case dnnl_layer_normalization:
        return dnnl_layer_normalization_forward_primitive_desc_create(
            result, engine, inference, op->source, op->destination, NULL, op->epsilon,
            scale_and_shift, attributes);
    default:
        return dnnl_invalid_arguments;
    }
}

#else

typedef union {
    dnnl_matmul_desc_t matmul;
    dnnl_convolution_desc_t convolution;
    dnnl_pooling_desc_t pooling;
    dnnl_softmax_desc_t softmax;
    dnnl_layer_normalization_desc_t normalization;
} Draft;

Layout onednn_layout(Arena *arena, dnnl_data_type_t type, int rank, const dnnl_dims_t extents,
                     const dnnl_dims_t strides)
{
    dnnl_memory_desc_t *layout = NEW(arena, dnnl_memory_desc_t);
    dnnl_status_t status =
        strides ? dnnl_memory_desc_init_by_strides(layout, rank, extents, type, strides)
                : dnnl_memory_desc_init_by_tag(layout, rank, extents, type, dnnl_format_tag_any);
    return status == dnnl_success ? layout : NULL;
}

static dnnl_status_t append_epilogue(dnnl_post_ops_t epilogues, const Operation *op)
{
    return dnnl_post_ops_append_eltwise(epilogues, 1, op->epilogue, op->alpha, 0);
}

static dnnl_status_t write_draft(const Operation *op, Draft *draft)
{
    switch (op->kind) {
    case dnnl_matmul:
        return dnnl_matmul_desc_init(&draft->matmul, op->source, op->weights, op->bias,
                                     op->destination);
    case dnnl_convolution:
        return dnnl_dilated_convolution_forward_desc_init(
            &draft->convolution, inference, op->algorithm, op->source, op->weights, op->bias,
            op->destination, op->strides, op->gaps, op->padding, op->padding);
    case dnnl_deconvolution:
        return dnnl_deconvolution_forward_desc_init(
            &draft->convolution, inference, op->algorithm, op->source, op->weights, op->bias,
            op->destination, op->strides, op->padding, op->padding);
    case dnnl_pooling:
        return dnnl_pooling_forward_desc_init(&draft->pooling, inference, op->algorithm, op->source,
                                              op->destination, op->strides, op->window, op->padding,
                                              op->padding);
    case dnnl_softmax:
        return dnnl_softmax_forward_desc_init(&draft->softmax, inference, op->source, op->axis);
    case dnnl_layer_normalization:
        return dnnl_layer_normalization_forward_desc_init(
            &draft->normalization, inference, op->source, NULL, op->epsilon, scale_and_shift);
    default:
        return dnnl_invalid_arguments;
    }
}

static dnnl_status_t describe(dnnl_engine_t engine, const Operation *op,
                              const_dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *result)
{
    Draft draft;
    dnnl_status_t status = write_draft(op, &draft);
    return status == dnnl_success
               ? dnnl_primitive_desc_create(result, &draft, attributes, engine, NULL)
               : status;
}

#endif

dnnl_status_t onednn_describe(dnnl_engine_t engine, const Operation *operation,
                              dnnl_primitive_desc_t *description)
{
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_post_ops_t epilogues = NULL;
    dnnl_status_t status = dnnl_primitive_attr_create(&attributes);
    if (status == dnnl_success)
        status = dnnl_post_ops_create(&epilogues);
    if (status == dnnl_success && operation->epilogue != dnnl_alg_kind_undef)
        status = append_epilogue(epilogues, operation);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_post_ops(attributes, epilogues);
    if (status == dnnl_success)
        status = describe(engine, operation, attributes, description);
    dnnl_post_ops_destroy(epilogues);
    dnnl_primitive_attr_destroy(attributes);
    return status;
}
