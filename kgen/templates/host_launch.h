{% macro is_on_any(platforms) %}
{% for platform in platforms %}kgen_is_on_(device, {{ platform | string_literal }}){{ "" if loop.last else " || " }}{% endfor %}
{% endmacro %}
static inline int kgen_is_on_(cl_device_id device, const char *platform_name)
{
    cl_platform_id platform = NULL;
    char name[128] = "";
    return !clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) &&
           !clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL) && !strcmp(name, platform_name);
}

/* Whether it is a CPU whose runtime is known to run a CPU's kernels. Every other device gets a GPU's. */
static inline int kgen_is_cpu_(cl_device_id device)
{
    cl_device_type type = 0;
    return device && !clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL) && type & CL_DEVICE_TYPE_CPU &&
           !(type & CL_DEVICE_TYPE_GPU) && ({{ is_on_any(cpu_platforms) }});
}

/* A source that is tuned for a CPU would end the process on some runtimes, or give wrong data. */
static inline int kgen_suits_(const char *source, cl_device_id device)
{
    return !source || !strstr(source, {{ cpu_source_mark | string_literal }}) || kgen_is_cpu_(device) ||
           {{ is_on_any(tolerant_platforms) }};
}

/* The caller's choice; else the widest on a CPU, and 16 bytes of the widest type on a GPU. */
static inline int kgen_vec_size_(const kgen_job_ *job, cl_device_id device)
{
    int64_t widest = 1;
    for (int slot = 0; slot < job->slot_count; ++slot)
        widest = kgen_max_(widest, (int64_t)kgen_type_size(job->tensors[slot].type));
    int size = job->vec_size ? job->vec_size : kgen_is_cpu_(device) ? 16 : (int)(16 / widest);
    while (!job->tuned && !(job->vec_sizes >> size & 1))
        size = size % 16 + 1;
    return size;
}

/* Returns how many characters at the start decide the results. The others only decide the speed and the accuracy. */
static inline size_t kgen_options_(const kgen_job_ *job, int number, cl_device_id device, char *options)
{
    const int vec_size = kgen_vec_size_(job, device);
    cl_device_fp_config floats = 0;
    size_t decisive, used = 0;
#define KGEN_ADD_(...) (used += (size_t)snprintf(options + used, KGEN_OPTIONS_SIZE - used, __VA_ARGS__))
    if (job->tuned) {
        decisive = KGEN_ADD_("%s", job->launches[number].options);
    } else {
        KGEN_ADD_("-DDATA_TYPE=%s", job->data_types[job->variant]);
        if (job->pads && job->tensors[0].zero_point)
            KGEN_ADD_(" -DZERO_POINT=%ld", (long)job->tensors[0].zero_point);
        decisive = KGEN_ADD_(" -DVEC_SIZE=");
        KGEN_ADD_("%d", vec_size);
        if (job->fixed_width)
            KGEN_ADD_(" -DLAST_ACCESSED_X=%ld", (long)kgen_max_(job->extents[number][0] - vec_size, 0));
        if (kgen_is_cpu_(device))
            KGEN_ADD_(" -DCPU");
    }
    if (device && !clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL) &&
        floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        KGEN_ADD_(" -cl-fp32-correctly-rounded-divide-sqrt");
    KGEN_ADD_(" -cl-std=CL1.2");
#undef KGEN_ADD_
    return decisive;
}

static inline kgen_status kgen_build_(const kgen_job_ *job, const kgen_request_ *request)
{
    kgen_kernel *kernels = request->built;
    const char *source = request->source;
    cl_program program = NULL;
    cl_int error = CL_SUCCESS;
    int made = 0;
    if (!kgen_suits_(source, request->device)) {
        memset(kernels, 0, (size_t)job->launch_count * sizeof *kernels);
        return kgen_say_(KGEN_BAD_OPTION, "", "the op is tuned for a CPU target, which this device is not known to run");
    }
    for (; made < job->launch_count && !error; ++made) {
        kernels[made].kernel = NULL;
        kgen_options_(job, made, request->device, kernels[made].options);
        if (!made || strcmp(kernels[made].options, kernels[made - 1].options)) {
            if (program)
                clReleaseProgram(program);
            program = clCreateProgramWithSource(request->context, 1, &source, NULL, &error);
            error = error ? error : clBuildProgram(program, 1, &request->device, kernels[made].options, NULL, NULL);
        }
        if (!error)
            kernels[made].kernel = clCreateKernel(program, job->launches[made].name, &error);
    }
    if (program)
        clReleaseProgram(program);
    if (error)
        kgen_release(kernels, made);
    return kgen_opencl_(error, "the source could not be built");
}

/* A size-generic kernel is right with any grid. This is a fast one. */
static inline void kgen_grid_(const int64_t *extents, int vectors, int vec_size, size_t group, size_t *global, size_t *local)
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

static inline cl_int kgen_set_(const kgen_job_ *job, const kgen_argument_ *argument, int vec_size, cl_kernel kernel, cl_uint place)
{
    uint64_t bits;
    size_t size = job->acl ? 4 : 8;
    if (argument->kind == KGEN_SIZE_) {
        bits = (uint64_t)job->sizes[argument->index];
        size = 4;
    } else if (argument->kind == KGEN_VALUE_) {
        bits = job->values[argument->index];
        size = kgen_type_size(job->value_types[argument->index]);
    } else {
        const kgen_tensor *tensor = &job->tensors[argument->index];
        const int64_t number = argument->kind == KGEN_OFFSET_ ? (int64_t)tensor->offset : tensor->strides[argument->axis];
        if (argument->kind == KGEN_BUFFER_)
            return clSetKernelArg(kernel, place, sizeof(cl_mem), &tensor->buffer);
        bits = (uint64_t)(job->acl ? number : number / (int64_t)kgen_type_size(tensor->type));
        if (argument->kind == KGEN_STEP_ && argument->axis == tensor->rank - 1)
            bits *= (uint64_t)vec_size;
    }
    const uint8_t byte = (uint8_t)bits;
    const uint16_t pair = (uint16_t)bits;
    const uint32_t word = (uint32_t)bits;
    const void *const forms[] = {&byte, &pair, &word, &word, &bits};
    return clSetKernelArg(kernel, place, size, forms[size / 2]);
}

/* Launches one kernel after `*last`, or after the caller's events if it is the first, and updates `*last`. */
static inline cl_int kgen_launch_one_(const kgen_job_ *job, const kgen_request_ *request, int number, cl_event *last)
{
    const kgen_launch_ *launch = &job->launches[number];
    const kgen_kernel *kernel = &request->kernels[number];
    const char *option = strstr(kernel->options, "-DVEC_SIZE=");
    const int vec_size = option ? (int)kgen_max_(atoi(option + 11), 1) : 1;
    size_t global[3] = {(size_t)job->extents[number][0], 1, 1}, local[3] = {(size_t)launch->local_size, 1, 1}, group = 0;
    cl_event done = NULL;
    cl_int error = CL_SUCCESS;
    if (job->extents[number][0] <= 0 || job->extents[number][1] <= 0 || job->extents[number][2] <= 0)
        return error;
    if (!job->tuned && !kgen_is_cpu_(request->device))
        error = clGetKernelWorkGroupInfo(kernel->kernel, request->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group, NULL);
    if (!job->tuned)
        kgen_grid_(job->extents[number], launch->vector_dimensions, vec_size, group < {{ gpu_group }} ? group : {{ gpu_group }}, global, local);
    for (int place = 0; place < launch->count && !error; ++place)
        error = kgen_set_(job, &job->arguments[launch->first + place], vec_size, kernel->kernel, (cl_uint)place);
    if (!error)
        error = clEnqueueNDRangeKernel(request->queue, kernel->kernel, 3, NULL, global, local,
                                       *last ? 1 : request->wait_count, *last ? last : request->wait_list, &done);
    if (*last)
        clReleaseEvent(*last);
    *last = done;
    return error;
}

static inline kgen_status kgen_enqueue_(kgen_job_ *job, kgen_request_ *request)
{
    cl_event last = NULL;
    cl_int error = clGetCommandQueueInfo(request->queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &request->device, NULL);
    error = error ? error : clGetCommandQueueInfo(request->queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &request->context, NULL);
    KGEN_TRY_(kgen_opencl_(error, "the queue is not valid"));
    KGEN_TRY_(kgen_check_buffers_(job));
    for (int number = 0; number < job->launch_count; ++number) {
        char wanted[KGEN_OPTIONS_SIZE];
        const size_t decisive = kgen_options_(job, number, NULL, wanted);
        if (!request->kernels[number].kernel || strncmp(wanted, request->kernels[number].options, decisive))
            return kgen_say_(KGEN_BAD_OPTION, "", "a kernel is missing, or was built for another type or zero point");
    }
    for (int slot = 0; slot < job->slot_count && !error; ++slot) {
        const kgen_slot_ *about = &job->slots[slot];
        const size_t size = kgen_dense_size(&job->tensors[slot]);
        if (size && about->role == KGEN_CONSTANT_)
            job->tensors[slot].buffer = clCreateBuffer(request->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size,
                                                       (void *)(uintptr_t)about->data, &error);
        else if (size && about->role == KGEN_TEMPORARY_)
            job->tensors[slot].buffer = clCreateBuffer(request->context, CL_MEM_READ_WRITE, (size + 15) / 16 * 16, NULL, &error);
    }
    for (int number = 0; number < job->launch_count && !error; ++number)
        error = kgen_launch_one_(job, request, number, &last);
    if (!error && !last && request->event)
        error = clEnqueueMarkerWithWaitList(request->queue, request->wait_count, request->wait_list, &last);
    for (int slot = 0; slot < job->slot_count; ++slot) /* OpenCL keeps them until the kernels end. */
        if ((job->slots[slot].role == KGEN_CONSTANT_ || job->slots[slot].role == KGEN_TEMPORARY_) && job->tensors[slot].buffer)
            clReleaseMemObject(job->tensors[slot].buffer);
    if (!error && request->event)
        *request->event = last;
    else if (last)
        clReleaseEvent(last);
    return kgen_opencl_(error, "the kernel could not be enqueued");
}

static inline kgen_status kgen_perform_(kgen_job_ *job, kgen_request_ *request)
{
    KGEN_TRY_(kgen_settle_(job, request->action != KGEN_VALIDATE_ && request->action != KGEN_ENQUEUE_));
    if (request->action == KGEN_BUILD_)
        return kgen_build_(job, request);
    if (request->action == KGEN_ENQUEUE_)
        return kgen_enqueue_(job, request);
    if (request->action == KGEN_OPTIONS_ && (request->number < 0 || request->number >= job->launch_count))
        return kgen_say_(KGEN_BAD_OPTION, "", "there is no kernel of this number");
    if (request->action == KGEN_OPTIONS_)
        kgen_options_(job, request->number, request->device, request->options);
    return kgen_opencl_(CL_SUCCESS, "");
}
