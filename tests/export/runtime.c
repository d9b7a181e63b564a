/* A runtime that owns its memory. It watches what the headers ask of OpenCL, and ends at the first surprise. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

static int allocations, launches;
static size_t last_local[3];
static char last_kernel[80];

static cl_int watched_launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                             const size_t *global, const size_t *local, cl_uint count, const cl_event *list, cl_event *event)
{
    ++launches;
    for (cl_uint d = 0; d < 3; ++d)
        last_local[d] = local && d < rank ? local[d] : 0;
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof last_kernel, last_kernel, NULL);
    return clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, list, event);
}

#define clEnqueueNDRangeKernel watched_launch
#define clCreateBuffer(...) (++allocations, clCreateBuffer(__VA_ARGS__))
#include "add.source.h"
#include "gather.source.h"
#include "total.source.h"
#include "turn.source.h"
#undef clCreateBuffer

#define EXPECT(holds) ((holds) ? (void)0 : (void)(printf("line %d: %s\n", __LINE__, #holds), exit(1)))
#define GIVES(wanted, call) do { const kgen_status got = (call); if (got.code != wanted) puts(got.message); EXPECT(got.code == wanted); } while (0)
#define COUNT (1 << 20)

int other_unit(void);

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static int32_t numbers[COUNT], seen[COUNT];

/* A buffer that holds 0, 1, 2 and so on. */
static cl_mem counting(size_t count)
{
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * count, numbers, NULL);
}

static kgen_tensor tensor(cl_mem buffer, int rank, int64_t first, int64_t second)
{
    const int64_t shape[] = {first, second};
    kgen_tensor made = kgen_dense(KGEN_INT32, rank, shape);
    made.buffer = buffer;
    return made;
}

static const int32_t *read_back(cl_mem buffer, size_t count)
{
    EXPECT(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * count, seen, 0, NULL, NULL));
    return seen;
}

static void strides_and_overlaps(void)
{
    const cl_mem a = counting(1024), b = counting(37), out = counting(37);
    const cl_buffer_region region = {1024, 1024};
    kgen_kernel kernels[add_KERNELS];
    add_args args = add_defaults();
    args.inputs[0] = tensor(a, 1, 37, 0);
    args.inputs[1] = tensor(b, 1, 37, 0);
    args.outputs[0] = tensor(out, 1, 37, 0);
    GIVES(KGEN_OK, add_build_embedded(&args, context, device, kernels));

    args.inputs[0].offset = 4 * 100;
    args.inputs[0].strides[0] = -8;
    args.inputs[1].offset = 4 * 5;
    args.inputs[1].strides[0] = 0;
    GIVES(KGEN_BAD_LAYOUT, add_validate(&args));
    args.inputs[1].has_strides = 1;
    args.runtime.local_size[0] = 5;
    GIVES(KGEN_OK, add_enqueue(&args, queue, kernels, 0, NULL, NULL));
    EXPECT(last_local[0] == 5 && last_local[1] == 1);
    for (int i = 0; i < 37; ++i)
        EXPECT(read_back(out, 37)[i] == 100 - 2 * i + 5);
    args.inputs[1].has_strides = 0;
    GIVES(KGEN_BAD_LAYOUT, add_validate(&args));

    args.inputs[1] = args.outputs[0] = tensor(b, 1, 37, 0);
    args.runtime.local_size[0] = KGEN_ANY_LOCAL_SIZE;
    GIVES(KGEN_OK, add_enqueue(&args, queue, kernels, 0, NULL, NULL));
    EXPECT(last_local[0] == 0);
    for (int i = 0; i < 37; ++i)
        EXPECT(read_back(b, 37)[i] == 100 - i);

    args.outputs[0].buffer = clCreateSubBuffer(a, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    GIVES(KGEN_OK, add_enqueue(&args, queue, kernels, 0, NULL, NULL));
    args.inputs[0].offset = 4 * 260;
    GIVES(KGEN_BAD_BUFFER, add_enqueue(&args, queue, kernels, 0, NULL, NULL));

    args.inputs[0] = tensor(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4 * 37, seen, NULL), 1, 37, 0);
    args.outputs[0].buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4 * 37, seen + 32, NULL);
    GIVES(KGEN_BAD_BUFFER, add_enqueue(&args, queue, kernels, 0, NULL, NULL));
    kgen_release(kernels, add_KERNELS);
}

static void fixed_width(void)
{
    const cl_mem in = counting(64), out = counting(64);
    kgen_kernel kernels[add_KERNELS];
    add_args args = add_defaults();
    args.fixed_width = 1;
    args.inputs[0] = args.inputs[1] = tensor(in, 1, 37, 0);
    GIVES(KGEN_OK, add_build_embedded(&args, context, device, kernels));
    for (int width = 38; width >= 36; --width) {
        args.inputs[0] = args.inputs[1] = tensor(in, 1, width, 0);
        args.outputs[0] = tensor(out, 1, width, 0);
        GIVES((width == 37 ? KGEN_OK : KGEN_BAD_OPTION), add_enqueue(&args, queue, kernels, 0, NULL, NULL));
    }
    for (int i = 0; i < 64; ++i)
        EXPECT(read_back(out, 64)[i] == (i < 37 ? 2 * i : i));
    kgen_release(kernels, add_KERNELS);
}

static void build_log(void)
{
    char log[200];
    kgen_kernel kernels[add_KERNELS];
    add_args args = add_defaults();
    args.inputs[0] = args.inputs[1] = tensor(NULL, 1, 4, 0);
    args.runtime.log = log;
    args.runtime.log_size = sizeof log;
    GIVES(KGEN_OPENCL_FAILED, add_build(&args, context, device, "#error the compiler speaks\n", kernels));
    EXPECT(strstr(log, "the compiler speaks") && strstr(log, ":1:2:") && !kernels[0].kernel);
}

static void scratch_memory(void)
{
    kgen_kernel kernels[total_KERNELS];
    size_t size = 0;
    int64_t sum = 0;
    total_args args = total_defaults();
    args.inputs[0] = tensor(counting(COUNT), 1, COUNT, 0);
    GIVES(KGEN_OK, total_infer(&args));
    args.outputs[0].buffer = counting(2);
    GIVES(KGEN_OK, total_build_embedded(&args, context, device, kernels));
    GIVES(KGEN_OK, total_scratch_size(&args, &size));
    args.runtime.scratch = counting(size / 4 + 16);
    args.runtime.scratch_offset = 64;
    for (int is_given = 1; is_given >= 0; --is_given) {
        allocations = launches = 0;
        GIVES(KGEN_OK, total_enqueue(&args, queue, kernels, 0, NULL, NULL));
        memcpy(&sum, read_back(args.outputs[0].buffer, 2), sizeof sum);
        EXPECT(sum == (int64_t)COUNT * (COUNT - 1) / 2 && launches > 1 && allocations == !is_given);
        EXPECT(!is_given || !memcmp(read_back(args.runtime.scratch, 16), numbers, 64));
        args.runtime.scratch = NULL;
    }
    args.runtime.scratch = counting(17);
    GIVES(KGEN_BAD_BUFFER, total_enqueue(&args, queue, kernels, 0, NULL, NULL));
    args.runtime.scratch = args.inputs[0].buffer;
    GIVES(KGEN_BAD_BUFFER, total_enqueue(&args, queue, kernels, 0, NULL, NULL));

    /* A build for no device in particular counts in 32 bits, if its call allows it. */
    GIVES(KGEN_OK, total_build_options(&args, NULL, 0, kernels[0].options));
    EXPECT(strstr(kernels[0].options, "NARROW_INDICES"));
    args.inputs[0].shape[0] = 1 << 30;
    args.inputs[0].strides[0] = 0;
    args.inputs[0].has_strides = 1;
    GIVES(KGEN_TOO_LARGE, total_enqueue(&args, queue, kernels, 0, NULL, NULL));
    GIVES(KGEN_OK, total_build_options(&args, NULL, 0, kernels[0].options));
    EXPECT(!strstr(kernels[0].options, "NARROW_INDICES"));
    kgen_release(kernels, total_KERNELS);
}

static void bad_positions(void)
{
    kgen_kernel kernels[gather_KERNELS];
    gather_args args = gather_defaults();
    args.inputs[0] = tensor(counting(100), 1, 50, 0);
    args.inputs[1] = tensor(counting(100), 1, 50, 0);
    GIVES(KGEN_OK, gather_build_embedded(&args, context, device, kernels));
    for (int is_dense = 0; is_dense < 2; ++is_dense) {
        args.inputs[0].strides[0] = is_dense ? 4 : 8;
        args.inputs[0].offset = 4;
        args.inputs[1].offset = 4;
        args.outputs[0] = tensor(counting(50), 1, 50, 0);
        GIVES(KGEN_BAD_POSITION, gather_enqueue(&args, queue, kernels, 0, NULL, NULL));
        EXPECT(!memcmp(read_back(args.outputs[0].buffer, 50), numbers, 4 * 50));
        args.inputs[1].offset = 0;
        GIVES(KGEN_OK, gather_enqueue(&args, queue, kernels, 0, NULL, NULL));
        EXPECT(read_back(args.outputs[0].buffer, 50)[49] == (is_dense ? 50 : 99));
        EXPECT(!strstr(last_kernel, "fast") == !is_dense);
    }
    kgen_release(kernels, gather_KERNELS);
}

static void guards(void)
{
    /* Rows, columns, the gap after each row of the input, and whether a fast variant takes that. */
    const int calls[][4] = {{1024, 1024, 0, 1}, {1001, 1023, 0, 1}, {301, 200, 0, 1}, {301, 200, 1, 0}, {1, 1, 0, 0}};
    kgen_kernel kernels[turn_KERNELS];
    turn_args args = turn_defaults();
    args.inputs[0] = tensor(counting(COUNT), 2, 1, 1);
    args.outputs[0].buffer = counting(COUNT);
    GIVES(KGEN_OK, turn_build_embedded(&args, context, device, kernels));
    for (int n = 0; n < 5; ++n) {
        const int rows = calls[n][0], columns = calls[n][1], pitch = columns + calls[n][2];
        args.inputs[0].shape[0] = rows;
        args.inputs[0].shape[1] = columns;
        args.inputs[0].strides[0] = calls[n][2] ? 4 * pitch : KGEN_DENSE;
        GIVES(KGEN_OK, turn_infer(&args));
        GIVES(KGEN_OK, turn_enqueue(&args, queue, kernels, 0, NULL, NULL));
        EXPECT(!strstr(last_kernel, "fast") == !calls[n][3]);
        read_back(args.outputs[0].buffer, COUNT);
        for (int i = 0; i < rows * columns; ++i)
            EXPECT(seen[i] == i % rows * pitch + i / rows);
    }
    kgen_release(kernels, turn_KERNELS);
}

int main(void)
{
    cl_platform_id platforms[16];
    cl_uint found = 0;
    clGetPlatformIDs(16, platforms, &found);
    for (cl_uint n = 0; n < found && !kgen_is_cpu_(device); ++n)
        clGetDeviceIDs(platforms[n], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    EXPECT(queue && other_unit());
    for (int32_t i = 0; i < COUNT; ++i)
        numbers[i] = i;
    strides_and_overlaps();
    fixed_width();
    build_log();
    scratch_memory();
    bad_positions();
    guards();
    return 0;
}
