static inline int kgen_is_on_(cl_device_id device, const char *platform_name)
{
    cl_platform_id platform = NULL;
    char name[128] = "";
    return !clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) &&
           !clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL) && !strcmp(name, platform_name);
}

/* Whether it is a CPU whose runtime is known to run a CPU's kernels. On another, they may give wrong data. */
static inline int kgen_is_cpu_(cl_device_id device)
{
    cl_device_type type = 0;
    if (!device || clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL))
        return 0;
    return type & CL_DEVICE_TYPE_CPU && !(type & CL_DEVICE_TYPE_GPU) &&
           ({% for platform in cpu_platforms %}kgen_is_on_(device, {{ platform | string_literal }}){{ "" if loop.last else " || " }}{% endfor %});
}

/* Whether some text of a device, such as its name or its extensions, holds a word. */
static inline int kgen_mentions_(cl_device_id device, cl_device_info what, const char *word)
{
    char text[8192] = "";
    return device && !clGetDeviceInfo(device, what, sizeof text, text, NULL) && strstr(text, word);
}

/* Whether a device has what the fast variants were planned for. */
static inline int kgen_suits_(const kgen_device_ *needs, cl_device_id device)
{
    cl_ulong local_bytes = 0;
    if (needs->is_cpu && !kgen_is_cpu_(device))
        return 0;
    if (needs->long_atomics && !(kgen_mentions_(device, CL_DEVICE_EXTENSIONS, "cl_khr_int64_base_atomics") &&
                                 kgen_mentions_(device, CL_DEVICE_EXTENSIONS, "cl_khr_int64_extended_atomics")))
        return 0;
    clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes, NULL);
    return local_bytes >= (cl_ulong)needs->local_bytes;
}

/* A CPU is as fast with 64-bit indices, and on NVIDIA's driver the source takes no others. */
static inline int kgen_gains_by_narrow_(cl_device_id device)
{
    return !device || !(kgen_is_cpu_(device) || kgen_is_on_(device, {{ wide_platform | string_literal }}));
}

/* Whether arithmetic in half gives the bits that it does by way of float. */
static inline int kgen_has_exact_halves_(cl_device_id device)
{
    const cl_device_info half_fp_config = 0x1033; /* from cl_khr_fp16 */
    const cl_device_fp_config needed = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    cl_device_fp_config halves = 0;
    return kgen_mentions_(device, CL_DEVICE_EXTENSIONS, "cl_khr_fp16") &&
           !clGetDeviceInfo(device, half_fp_config, sizeof halves, &halves, NULL) && (halves & needed) == needed;
}

/*
 * The caller's choice; else the widest on a CPU, and 16 bytes of the widest type on a GPU. A plain move takes up to
 * 64 bytes if its rows have them, except on NVIDIA, whose accesses coalesce only at 16.
 */
static inline int kgen_vec_size_(const kgen_call_ *call, cl_device_id device)
{
    int64_t widest = 1;
    for (int slot = 0; slot < call->op->slot_count; ++slot)
        widest = kgen_max_(widest, (int64_t)kgen_type_size(call->tensors[slot].type));
    int size = call->vec_size ? call->vec_size : kgen_is_cpu_(device) ? 16 : (int)(16 / widest);
    if (!call->vec_size && call->op->long_vectors && !(device && kgen_is_on_(device, {{ wide_platform | string_literal }})))
        while (2 * size <= kgen_min_(kgen_min_(16, 64 / widest), call->extents[0][0]))
            size *= 2;
    while (!(call->op->vec_sizes >> size & 1))
        size = size % 16 + 1;
    return size;
}

/* Returns how many characters at the start decide the results. The others only decide the speed and the accuracy. */
static inline size_t kgen_options_(const kgen_call_ *call, int number, cl_device_id device, char *options)
{
    const kgen_op_ *op = call->op;
    cl_device_fp_config floats = 0;
    size_t decisive, used = 0;
#define KGEN_ADD_(...) (used += (size_t)snprintf(options + used, KGEN_OPTIONS_SIZE - used, __VA_ARGS__))
    if (op->launches[number].options) {
        decisive = KGEN_ADD_("%s", op->launches[number].options);
        if (op->device.is_cpu && kgen_mentions_(device, CL_DEVICE_NAME, "AMD"))
            KGEN_ADD_(" -DFETCH_LOCALITY=3");
    } else {
        const int vec_size = kgen_vec_size_(call, device);
        KGEN_ADD_("-DDATA_TYPE=%s", op->data_types[call->variant]);
        if (op->pads && call->tensors[0].zero_point)
            KGEN_ADD_(" -DZERO_POINT=%ld", (long)call->tensors[0].zero_point);
        decisive = KGEN_ADD_(" -DVEC_SIZE=");
        KGEN_ADD_("%d", vec_size);
        if (call->fixed_width)
            KGEN_ADD_(" -DLAST_ACCESSED_X=%ld", (long)kgen_max_(call->extents[number][0] - vec_size, 0));
        if (kgen_is_cpu_(device))
            KGEN_ADD_(" -DCPU");
        if (!call->runtime->wide_indices && kgen_gains_by_narrow_(device) && kgen_is_narrow_(call))
            KGEN_ADD_(" -DNARROW_INDICES");
        if (kgen_has_exact_halves_(device))
            KGEN_ADD_(" -DEXACT_HALF");
    }
    if (device && !clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL) &&
        floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        KGEN_ADD_(" -cl-fp32-correctly-rounded-divide-sqrt");
    KGEN_ADD_(" -cl-std=CL1.2");
#undef KGEN_ADD_
    return decisive;
}

static inline const char *kgen_kernel_name_(const kgen_op_ *op, int number)
{
    return number >= 0 && number < op->launch_count ? op->launches[number].name : NULL;
}

static inline kgen_status kgen_build_options_(kgen_call_ *call, cl_device_id device, int number, char *options)
{
    KGEN_TRY_(kgen_settle_(call, 1));
    if (number < 0 || number >= call->op->launch_count)
        return kgen_say_(KGEN_BAD_OPTION, "", "there is no kernel of this number");
    kgen_options_(call, number, device, options);
    return kgen_ok_();
}

/* Adds the compiler's messages to the caller's log. Those of a failure take the place of all others. */
static inline void kgen_log_(const kgen_runtime *runtime, cl_program program, cl_device_id device, cl_int error)
{
    size_t size = 0;
    if (!runtime->log || !runtime->log_size ||
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size))
        return;
    const size_t used = error ? 0 : strlen(runtime->log);
    char *text = (char *)calloc(size + 1, 1);
    if (text && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, text, NULL))
        snprintf(runtime->log + used, runtime->log_size - used, "%s", text);
    free(text);
}

/* What to build from, and for. */
typedef struct {
    cl_context context;
    cl_device_id device;
    const char *const *source; /* in pieces */
    int piece_count;
} kgen_build_request_;

/* A program of the support file and the source. The compiler's messages have the source's own line numbers. */
static inline cl_program kgen_program_of_(const kgen_build_request_ *request, cl_int *error)
{
    int first = 0;
    const char *const *support = kgen_support(&first);
    const int count = first + 1 + request->piece_count;
    const char **pieces = (const char **)malloc((size_t)count * sizeof *pieces);
    *error = CL_OUT_OF_HOST_MEMORY;
    if (!pieces)
        return NULL;
    memcpy(pieces, support, (size_t)first * sizeof *pieces);
    pieces[first] = "#line 1\n";
    memcpy(pieces + first + 1, request->source, (size_t)request->piece_count * sizeof *pieces);
    const cl_program program = clCreateProgramWithSource(request->context, (cl_uint)count, pieces, NULL, error);
    free(pieces);
    return program;
}

/*
 * Makes the kernel of a number, and the later ones with the same options, from one program. It does so at once, as
 * Intel's runtime makes no kernel from a program that has been released, even if other kernels keep it alive.
 */
static inline cl_int kgen_build_program_(
    const kgen_call_ *call, const kgen_build_request_ *request, kgen_kernel *kernels, int first)
{
    cl_int error = CL_SUCCESS;
    const cl_program program = kgen_program_of_(request, &error);
    if (error)
        return error;
    error = clBuildProgram(program, 1, &request->device, kernels[first].options, NULL, NULL);
    kgen_log_(call->runtime, program, request->device, error);
    for (int number = first; number < call->op->launch_count && !error; ++number)
        if (!strcmp(kernels[number].options, kernels[first].options))
            kernels[number].kernel = clCreateKernel(program, call->op->launches[number].name, &error);
    clReleaseProgram(program);
    return error;
}

/* Whether a kernel is for the call's types, and suits the device. */
static inline int kgen_is_needed_(const kgen_call_ *call, cl_device_id device, int number)
{
    const kgen_program_ *program = call->op->programs;
    while (number < program->first_launch || number >= program->first_launch + program->launch_count)
        ++program;
    return program->types >> call->variant & 1 && (!program->layouts || kgen_suits_(&call->op->device, device));
}

/* Builds the kernels that are needed. The others stay NULL. */
static inline kgen_status kgen_build_(kgen_call_ *call, const kgen_build_request_ *request, kgen_kernel *kernels)
{
    const kgen_op_ *op = call->op;
    cl_int error = CL_SUCCESS;
    memset(kernels, 0, (size_t)op->launch_count * sizeof *kernels);
    if (call->runtime->log && call->runtime->log_size)
        call->runtime->log[0] = 0;
    KGEN_TRY_(kgen_settle_(call, 1));
    if (!request->source[0])
        return kgen_say_(KGEN_BAD_OPTION, "", "there is no source");
    if (!kgen_portable_(op) && !kgen_suits_(&op->device, request->device))
        return kgen_say_(KGEN_BAD_OPTION, "", "the op was exported for a target that this device does not meet");
    for (int number = 0; number < op->launch_count; ++number)
        if (kgen_is_needed_(call, request->device, number))
            kgen_options_(call, number, request->device, kernels[number].options);
    for (int number = 0; number < op->launch_count && !error; ++number)
        if (kernels[number].options[0] && !kernels[number].kernel)
            error = kgen_build_program_(call, request, kernels, number);
    if (error)
        kgen_release(kernels, op->launch_count);
    return kgen_opencl_(error, "the source could not be built");
}
