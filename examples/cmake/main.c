/* Builds the exported kernel once, and runs it on images of several sizes. */
#include "normalise.source.h"

static void check(kgen_status status)
{
    if (status.code != KGEN_OK) {
        fprintf(stderr, "%s %s (OpenCL status %d)\n", status.tensor, status.message, (int)status.opencl);
        exit(1);
    }
}

static void require(int holds, const char *failure)
{
    if (!holds) {
        fprintf(stderr, "%s\n", failure);
        exit(1);
    }
}

static cl_device_id first_device(void)
{
    cl_platform_id platforms[8];
    cl_uint count = 0;
    cl_device_id device = NULL;
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint n = 0; n < count && n < 8 && !device; ++n)
        clGetDeviceIDs(platforms[n], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    require(device != NULL, "there is no OpenCL device");
    return device;
}

int main(void)
{
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    kgen_kernel kernels[normalise_KERNELS];
    const int64_t shapes[][3] = {{480, 640, 3}, {33, 101, 3}, {2, 1, 3}};

    for (int n = 0; n < 3; ++n) {
        normalise_args args = normalise_defaults();
        args.inputs[0] = kgen_dense(KGEN_UINT8, 3, shapes[n]);
        args.scalar_mean = 128;
        args.scalar_gain = 1.0 / 64;
        check(normalise_infer(&args));
        if (n == 0)
            check(normalise_build_embedded(&args, context, device, kernels));

        const size_t count = kgen_dense_size(&args.inputs[0]), bytes = kgen_dense_size(&args.outputs[0]);
        uint8_t *image = malloc(count);
        float *planes = malloc(bytes);
        require(image && planes, "out of memory");
        for (size_t i = 0; i < count; ++i)
            image[i] = (uint8_t)(i * 7);
        args.inputs[0].buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, count, image, NULL);
        args.outputs[0].buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, bytes, NULL, NULL);
        check(normalise_enqueue(&args, queue, kernels, 0, NULL, NULL));
        require(!clEnqueueReadBuffer(queue, args.outputs[0].buffer, CL_TRUE, 0, bytes, planes, 0, NULL, NULL), "no result");

        for (size_t i = 0; i < count; ++i)
            require(planes[i % 3 * (count / 3) + i / 3] == (image[i] - 128) / 64.0f, "a value is wrong");
        const int64_t *shape = args.outputs[0].shape;
        printf("%d planes of %d x %d are right\n", (int)shape[0], (int)shape[1], (int)shape[2]);
        clReleaseMemObject(args.inputs[0].buffer);
        clReleaseMemObject(args.outputs[0].buffer);
        free(image);
        free(planes);
    }
    kgen_release(kernels, normalise_KERNELS);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
