/* A size-generic kernel is right with any grid. This is a fast one. */
static inline void kgen_grid_(
    const int64_t *extents, int vectors, int vec_size, size_t group, size_t *global, size_t *local)
{
    const double product = (double)extents[0] * (double)extents[1] * (double)extents[2] * (vectors ? 1 : {{ cpu_item_points[0] }});
    const int64_t points = product < 1e15 ? (int64_t)product : INT64_C(1) << 50;
    int64_t items = kgen_min_(points / {{ cpu_item_points[0] }}, kgen_max_(points / {{ cpu_item_points[1] }}, {{ cpu_items }})) + 1;
    for (int turn = 0; turn < 3; ++turn) {
        const int d = group ? turn : 2 - turn;
        int64_t count = kgen_ceildiv_(extents[d], d < vectors ? vec_size : 1);
        local[d] = 1;
        if (group) {
            while (d < 2 && (int64_t)local[d] < count && 2 * local[d] <= group && (vectors < 2 || d || local[d] < 8))
                local[d] *= 2;
            group /= local[d];
            count = kgen_min_(kgen_ceildiv_(count, (int64_t)local[d]), {{ gpu_most_groups }});
        } else {
            count = kgen_min_(count, items);
            items = kgen_ceildiv_(items, count);
        }
        global[d] = (size_t)count * local[d];
    }
}

/* Sets a kernel's arguments in order, and keeps the first error. */
typedef struct { cl_kernel kernel; cl_uint place; cl_int error; } kgen_setter_;

static inline void kgen_set_(kgen_setter_ *setter, size_t size, const void *data)
{
    if (!setter->error)
        setter->error = clSetKernelArg(setter->kernel, setter->place++, size, data);
}

static inline void kgen_set_value_(kgen_setter_ *setter, kgen_value_ value)
{
    const uint8_t byte = (uint8_t)value.bits;
    const uint16_t pair = (uint16_t)value.bits;
    const uint32_t word = (uint32_t)value.bits;
    const void *const forms[] = {&byte, &pair, &word, &word, &value.bits};
    kgen_set_(setter, value.size, forms[value.size / 2]);
}

/* An offset or a stride of a tensor: in elements, or in bytes as the Arm Compute Library passes it. */
static inline void kgen_set_distance_(kgen_setter_ *setter, const kgen_tensor *tensor, int64_t bytes, int acl)
{
    const int64_t elements = bytes / (int64_t)kgen_type_size(tensor->type);
    kgen_set_value_(setter, acl ? kgen_integer_(KGEN_UINT32, bytes) : kgen_integer_(KGEN_INT64, elements));
}

static inline void kgen_set_portable_(const kgen_call_ *call, kgen_setter_ *setter, int vec_size)
{
    const int acl = call->op->acl;
    for (const kgen_tensor *tensor = call->tensors; tensor < call->tensors + call->op->slot_count; ++tensor) {
        kgen_set_(setter, sizeof(cl_mem), &tensor->buffer);
        for (int axis = tensor->rank - 1; acl && axis >= 0; --axis) {
            kgen_set_distance_(setter, tensor, tensor->strides[axis], acl);
            kgen_set_distance_(setter, tensor, tensor->strides[axis] * (axis == tensor->rank - 1 ? vec_size : 1), acl);
        }
        kgen_set_distance_(setter, tensor, (int64_t)tensor->offset, acl);
        for (int axis = 0; !acl && axis < tensor->rank; ++axis)
            kgen_set_distance_(setter, tensor, tensor->strides[axis], acl);
    }
    for (int n = 0; n < call->op->size_count; ++n)
        kgen_set_value_(setter, kgen_integer_(KGEN_INT32, call->sizes[n]));
    for (int n = 0; n < call->op->value_count; ++n)
        kgen_set_value_(setter, call->values[n]);
}

static inline void kgen_set_fast_(const kgen_call_ *call, kgen_setter_ *setter, const kgen_launch_ *launch)
{
    for (int n = 0; n < launch->argument_count; ++n) {
        const int kind = launch->arguments[n].kind, index = launch->arguments[n].index;
        if (kind == KGEN_BUFFER_)
            kgen_set_(setter, sizeof(cl_mem), &call->tensors[index].buffer);
        else if (kind == KGEN_OFFSET_)
            kgen_set_distance_(setter, &call->tensors[index], (int64_t)call->tensors[index].offset, 0);
        else
            kgen_set_value_(setter, call->values[index]);
    }
}

/* The commands of one call. Each waits for the one before, so the queue may be out of order. */
typedef struct {
    cl_command_queue queue;
    const kgen_kernel *kernels;
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_device_id device;
    cl_event last;
} kgen_chain_;

static inline cl_int kgen_advance_(kgen_chain_ *chain, cl_int error, const cl_event *done)
{
    if (error)
        return error;
    if (chain->last)
        clReleaseEvent(chain->last);
    chain->last = *done;
    chain->wait_count = 1;
    chain->wait_list = &chain->last;
    return CL_SUCCESS;
}

/* `data` is static, so nothing has to wait for the copy. */
static inline cl_int kgen_upload_(kgen_chain_ *chain, const kgen_tensor *tensor, const void *data)
{
    cl_event done = NULL;
    const size_t size = kgen_dense_size(tensor);
    const cl_int error = clEnqueueWriteBuffer(chain->queue, tensor->buffer, CL_FALSE, tensor->offset, size, data,
                                              chain->wait_count, chain->wait_list, &done);
    return kgen_advance_(chain, error, &done);
}

static inline size_t kgen_most_items_(cl_kernel kernel, cl_device_id device)
{
    size_t most = 1;
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    return most;
}

/* The grid of a portable kernel, in the caller's work-groups if it has any. */
static inline void kgen_portable_grid_(
    const kgen_call_ *call, const kgen_chain_ *chain, int number, int vec_size, size_t *global, size_t *local)
{
    const size_t *own = call->runtime->local_size;
    const size_t most = kgen_most_items_(chain->kernels[number].kernel, chain->device);
    const size_t group = kgen_is_cpu_(chain->device) ? 0 : most < {{ gpu_group }} ? most : {{ gpu_group }};
    kgen_grid_(call->extents[number], call->op->launches[number].vector_dimensions, vec_size, group, global, local);
    for (int d = 0; d < 3 && (own[0] || own[1] || own[2]) && own[0] != KGEN_ANY_LOCAL_SIZE; ++d) {
        local[d] = own[d] ? own[d] : 1;
        global[d] = (global[d] + local[d] - 1) / local[d] * local[d];
    }
}

/* The value of a macro in a kernel's options. `prefix` ends in the equals sign. */
static inline int64_t kgen_macro_(const kgen_kernel *kernel, const char *prefix, int64_t otherwise)
{
    const char *option = strstr(kernel->options, prefix);
    return option ? strtoll(option + strlen(prefix), NULL, 10) : otherwise;
}

static inline int kgen_built_vec_size_(const kgen_kernel *kernel)
{
    return (int)kgen_max_(kgen_macro_(kernel, "-DVEC_SIZE=", 1), 1);
}

static inline cl_int kgen_launch_one_(const kgen_call_ *call, kgen_chain_ *chain, int number)
{
    const kgen_launch_ *launch = &call->op->launches[number];
    const kgen_kernel *kernel = &chain->kernels[number];
    const int64_t *extents = call->extents[number];
    const int vec_size = kgen_built_vec_size_(kernel);
    const int is_portable = !launch->options;
    const int has_local = !is_portable || call->runtime->local_size[0] != KGEN_ANY_LOCAL_SIZE;
    size_t global[3] = {(size_t)extents[0], 1, 1}, local[3] = {(size_t)launch->local_size, 1, 1};
    kgen_setter_ setter = {kernel->kernel, 0, CL_SUCCESS};
    cl_event done = NULL;
    if (extents[0] <= 0 || extents[1] <= 0 || extents[2] <= 0)
        return CL_SUCCESS;
    if (is_portable) {
        kgen_portable_grid_(call, chain, number, vec_size, global, local);
        kgen_set_portable_(call, &setter, vec_size);
    } else {
        kgen_set_fast_(call, &setter, launch);
    }
    cl_int error = setter.error;
    if (!error)
        error = clEnqueueNDRangeKernel(chain->queue, kernel->kernel, is_portable ? 3 : 1, NULL, global,
                                       has_local ? local : NULL, chain->wait_count, chain->wait_list, &done);
    return kgen_advance_(chain, error, &done);
}

/* Runs the kernels that test positions taken from data, and waits for their verdict. They write only scratch memory. */
static inline kgen_status kgen_check_positions_(
    const kgen_call_ *call, kgen_chain_ *chain, const kgen_program_ *program)
{
    static const cl_int zero = 0;
    const kgen_tensor *flag = &call->tensors[program->fault];
    cl_int fault = 0, error = kgen_upload_(chain, flag, &zero);
    for (int n = 0; n < program->check_count && !error; ++n)
        error = kgen_launch_one_(call, chain, program->first_launch + n);
    if (!error)
        error = clEnqueueReadBuffer(chain->queue, flag->buffer, CL_TRUE, flag->offset, sizeof fault, &fault,
                                    chain->wait_count, chain->wait_list, NULL);
    if (!error && fault)
        return kgen_say_(KGEN_BAD_POSITION, "", "a position taken from data is outside its tensor, or is written twice");
    return kgen_opencl_(error, "the positions could not be checked");
}

static inline kgen_status kgen_run_(const kgen_call_ *call, kgen_chain_ *chain, const kgen_program_ *program)
{
    cl_int error = CL_SUCCESS;
    for (int slot = 0; slot < call->op->slot_count && !error; ++slot)
        if (call->op->slots[slot].data)
            error = kgen_upload_(chain, &call->tensors[slot], call->op->slots[slot].data);
    if (!error && program->check_count)
        KGEN_TRY_(kgen_check_positions_(call, chain, program));
    for (int n = program->check_count; n < program->launch_count && !error; ++n)
        error = kgen_launch_one_(call, chain, program->first_launch + n);
    return kgen_opencl_(error, "the kernel could not be enqueued");
}

/* Whether a program's kernels were built for this call, and take their work-groups on this device. */
static inline int kgen_is_built_(const kgen_call_ *call, const kgen_chain_ *chain, const kgen_program_ *program)
{
    for (int number = program->first_launch; number < program->first_launch + program->launch_count; ++number) {
        const kgen_kernel *kernel = &chain->kernels[number];
        char wanted[KGEN_OPTIONS_SIZE];
        if (!kernel->kernel || strncmp(wanted, kernel->options, kgen_options_(call, number, NULL, wanted)))
            return 0;
        if (kgen_most_items_(kernel->kernel, chain->device) < (size_t)call->op->launches[number].local_size)
            return 0;
    }
    return 1;
}

/* Whether the tensors lie as a fast variant needs. It pads with 0, whatever the zero point. */
static inline int kgen_fits_(const kgen_call_ *call, const kgen_place_ *places, const kgen_program_ *program)
{
    for (int slot = 0; slot < call->op->slot_count; ++slot) {
        const kgen_place_ *place = &places[slot];
        if (!kgen_has_bytes_(call, slot))
            continue;
        if (!kgen_is_dense_(&call->tensors[slot]) || place->first % program->layouts[slot][0])
            return 0;
        if (program->layouts[slot][1] && kgen_ceildiv_(place->high, 16) * 16 > place->end)
            return 0;
    }
    return !(call->op->pads && call->tensors[0].zero_point);
}

/* Checks that the options which narrow a portable kernel to some calls admit this one. */
static inline kgen_status kgen_check_options_(const kgen_call_ *call, const kgen_kernel *kernel, int number)
{
    const int64_t last = kgen_max_(call->extents[number][0] - kgen_built_vec_size_(kernel), 0);
    if (kgen_macro_(kernel, "-DLAST_ACCESSED_X=", last) != last)
        return kgen_say_(KGEN_BAD_OPTION, "", "the kernels were built with fixed_width, for another width");
    if (strstr(kernel->options, "NARROW_INDICES") && !kgen_is_narrow_(call))
        return kgen_say_(KGEN_TOO_LARGE, "", "the call needs 64-bit indices: build with runtime.wide_indices");
    return kgen_ok_();
}

/* Checks a call, and picks and plans the program for it. */
static inline kgen_status kgen_choose_(
    kgen_call_ *call, kgen_place_ *places, kgen_chain_ *chain, const kgen_program_ **chosen)
{
    const kgen_op_ *op = call->op;
    int in_place = 0;
    KGEN_TRY_(kgen_settle_(call, 0));
    if (clGetCommandQueueInfo(chain->queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &chain->device, NULL))
        return kgen_opencl_(CL_INVALID_COMMAND_QUEUE, "the queue is not valid");
    KGEN_TRY_(kgen_check_buffers_(call, places, &in_place));
    const int may_be_fast = !in_place && (!op->device.is_cpu || kgen_is_cpu_(chain->device));
    for (*chosen = op->programs; *chosen < op->programs + op->program_count; ++*chosen) {
        const int fits = !(*chosen)->layouts || (may_be_fast && kgen_fits_(call, places, *chosen));
        if (!fits || !kgen_plan_(call, *chosen) || !kgen_is_built_(call, chain, *chosen))
            continue;
        for (int n = 0; n < (*chosen)->launch_count && !(*chosen)->layouts; ++n)
            KGEN_TRY_(kgen_check_options_(call, &chain->kernels[n], n));
        return kgen_ok_();
    }
    if (!kgen_portable_(op) && !kgen_fits_(call, places, op->programs))
        return kgen_say_(KGEN_BAD_LAYOUT, "", "the op needs dense tensors, at multiples of 64 bytes");
    return kgen_say_(KGEN_BAD_OPTION, "", "a kernel is missing, or was built for another type or zero point");
}

/* Enqueues a call. `chain->last` is then its last event, or NULL, and is the caller's to release. */
static inline kgen_status kgen_submit_(kgen_call_ *call, kgen_place_ *places, kgen_chain_ *chain)
{
    const kgen_runtime *runtime = call->runtime;
    const kgen_program_ *program = NULL;
    KGEN_TRY_(kgen_choose_(call, places, chain, &program));
    const size_t offset = runtime->scratch ? runtime->scratch_offset : 0;
    const size_t size = kgen_lay_out_(call, program, runtime->scratch, offset);
    if (size && call->op->acl && ((uint64_t)offset + size) >> 32)
        return kgen_say_(KGEN_TOO_LARGE, "", "the scratch memory ends beyond the range of the kernel's argument");
    if (size && runtime->scratch)
        KGEN_TRY_(kgen_check_scratch_(call, places, size));
    if (!size || runtime->scratch)
        return kgen_run_(call, chain, program);

    cl_context context = NULL;
    cl_int error = clGetCommandQueueInfo(chain->queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    const cl_mem scratch = error ? NULL : clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &error);
    KGEN_TRY_(kgen_opencl_(error, "no scratch memory was given, and none could be allocated"));
    kgen_lay_out_(call, program, scratch, 0);
    const kgen_status status = kgen_run_(call, chain, program);
    clReleaseMemObject(scratch); /* OpenCL keeps it until the kernels end. */
    return status;
}

static inline kgen_status kgen_enqueue_(kgen_call_ *call, kgen_place_ *places, kgen_chain_ *chain, cl_event *event)
{
    kgen_status status = kgen_submit_(call, places, chain);
    if (!status.code && event && !chain->last) {
        const cl_int error = clEnqueueMarkerWithWaitList(chain->queue, chain->wait_count, chain->wait_list, event);
        return kgen_opencl_(error, "the event could not be enqueued");
    }
    if (!status.code && event)
        *event = chain->last;
    else if (chain->last)
        clReleaseEvent(chain->last);
    return status;
}
