/* A host with no Python in it, valid as C99 and as C++. It reads calls from standard input, as export_kit.py writes
 * them, runs each on PoCL, and prints its status. `ops.h` includes the exported headers and lists them in OPS. */
#include "ops.h"

#define MOST_TENSORS 4
#define MOST_KERNELS 32
#define MOST_BUILDS 64

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static kgen_tensor tensors[MOST_TENSORS];
static int count, vec_size, fixed_width;
static double numbers[2];

/* Kernels are built once for each op and set of options. */
static struct {
    const char *op;
    kgen_kernel kernels[MOST_KERNELS];
} builds[MOST_BUILDS];
static int built;

static void need(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "host: %s\n", what);
        exit(2);
    }
}

static long long integer(void)
{
    long long value = 0;
    need(scanf("%lld", &value) == 1, "expected an integer");
    return value;
}

static double real(void)
{
    double value = 0;
    need(scanf("%lf", &value) == 1, "expected a number");
    return value;
}

static char *contents(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    need(file && !fseek(file, 0, SEEK_END), path);
    *size = (size_t)ftell(file);
    char *data = (char *)calloc(*size + 1, 1);
    rewind(file);
    need(data && fread(data, 1, *size, file) == *size, path);
    fclose(file);
    return data;
}

static void open_pocl(void)
{
    cl_platform_id platforms[16];
    cl_uint found = 0;
    clGetPlatformIDs(16, platforms, &found);
    for (cl_uint n = 0; n < found && !device; ++n) {
        char name[256] = "";
        clGetPlatformInfo(platforms[n], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (strstr(name, "Portable") || strstr(name, "Oclgrind"))
            clGetDeviceIDs(platforms[n], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    need(device != NULL, "PoCL is not installed");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    need(queue != NULL, "no queue");
}

static int find_build(const char *op, const char *options)
{
    int number = 0;
    while (number < built && (strcmp(builds[number].op, op) || strcmp(builds[number].kernels[0].options, options)))
        ++number;
    need(number < MOST_BUILDS, "too many builds");
    return number;
}

#define TRY(call) \
    status = (call); \
    if (status.code) \
        return status

/* The outputs are described by the test, and what the header infers is printed beside the status. */
#define RUNNER(name, outputs_from, set_up) \
    static kgen_status run_##name(void) \
    { \
        name##_args args = name##_defaults(), inferred; \
        kgen_status status; \
        char options[KGEN_OPTIONS_SIZE]; \
        size_t size; \
        memcpy(&args, tensors, (size_t)count * sizeof *tensors); \
        args.vec_size = vec_size; \
        args.fixed_width = fixed_width; \
        set_up; \
        inferred = args; \
        for (int n = outputs_from; n < count; ++n) \
            memset((kgen_tensor *)&inferred + n, 0, sizeof *tensors); \
        TRY(name##_infer(&inferred)); \
        for (int n = outputs_from; n < count; ++n) { \
            const kgen_tensor *tensor = (const kgen_tensor *)&inferred + n; \
            printf("%d", (int)tensor->type); \
            for (int axis = 0; axis < tensor->rank; ++axis) \
                printf(" %lld", (long long)tensor->shape[axis]); \
            printf(";"); \
        } \
        TRY(name##_validate(&args)); \
        TRY(name##_build_options(&args, device, 0, options)); \
        const int number = find_build(#name, options); \
        if (number == built) { \
            char *source = contents(#name ".cl", &size); \
            status = name##_build(&args, context, device, source, builds[number].kernels); \
            free(source); \
            TRY(status); \
            builds[built++].op = #name; \
        } \
        return name##_enqueue(&args, queue, builds[number].kernels, 0, NULL, NULL); \
    }
OPS(RUNNER)

int main(void)
{
    char op[80], paths[MOST_TENSORS][80];
    open_pocl();
    while (scanf("%79s", op) == 1) {
        char *data[MOST_TENSORS];
        size_t sizes[MOST_TENSORS];
        vec_size = (int)integer(), fixed_width = (int)integer();
        numbers[0] = real(), numbers[1] = real();
        count = (int)integer();
        need(count <= MOST_TENSORS, "too many tensors");
        for (int n = 0; n < count; ++n) {
            kgen_tensor *tensor = &tensors[n];
            memset(tensor, 0, sizeof *tensor);
            need(scanf("%79s", paths[n]) == 1, "expected a file");
            data[n] = contents(paths[n], &sizes[n]);
            if (sizes[n])
                tensor->buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizes[n], data[n], NULL);
            tensor->type = (kgen_type)integer(), tensor->offset = (size_t)integer();
            tensor->scale = (float)real(), tensor->zero_point = (int32_t)integer(), tensor->rank = (int)integer();
            tensor->has_strides = 1;
            for (int axis = 0; axis < tensor->rank; ++axis)
                tensor->shape[axis] = integer(), tensor->strides[axis] = integer();
        }
        kgen_status status = {KGEN_BAD_OPTION, "no such op", "", 0};
#define DISPATCH(name, outputs_from, set_up) status = strcmp(op, #name) ? status : run_##name();
        OPS(DISPATCH)
        printf("|%d|%s: %s\n", (int)status.code, status.tensor, status.message);
        for (int n = 0; n < count; ++n) {
            if (sizes[n]) {
                FILE *file = fopen(paths[n], "wb");
                need(!clEnqueueReadBuffer(queue, tensors[n].buffer, CL_TRUE, 0, sizes[n], data[n], 0, NULL, NULL), op);
                need(file && fwrite(data[n], 1, sizes[n], file) == sizes[n] && !fclose(file), paths[n]);
                clReleaseMemObject(tensors[n].buffer);
            }
            free(data[n]);
        }
    }
    for (int number = 0; number < built; ++number)
        kgen_release(builds[number].kernels, MOST_KERNELS);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
