/* The host's half of a GPU kernel: the exported functions, which launch its PTX. */
#pragma once

#include "codegen/gpu/device.h"
#include "codegen/module.h"

/* What `run` returns when the driver fails. It follows the statuses of codegen/module.h. */
enum { STATUS_DEVICE_ERROR = 3 };

/* Defines NAME_create, _run, _destroy, _set_stream and _device_error in a module for the host. */
Error host_define(Module *module, const DeviceCode *device);
