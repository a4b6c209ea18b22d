/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/device.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "accel/flat_model.h"
#include "base/error.h"

#define MAX_LISTED 16
/* A whole number of any GPU's warps. It is fixed, as a driver may compile the kernel anew for each size. */
#define GROUP_SIZE 64

/* Made by the build, from flat_model.h and score.cl. */
extern const unsigned char flat_model_text[], score_text[];
extern const size_t flat_model_length, score_length;

struct Device {
    char name[128];
    SharedMemory *memory;
    cl_command_queue queue;
    cl_kernel kernel;
    size_t group_size;
    cl_mem model;
    cl_mem rows;
    cl_mem risks;
};

static bool check(cl_int status, const char *what, GError **error)
{
    return status == CL_SUCCESS || fail(error, "cannot %s: OpenCL error %d", what, status);
}

static cl_device_id choose(const char *wanted, Device *device, GError **error)
{
    cl_platform_id platforms[MAX_LISTED] = {0};
    clGetPlatformIDs(MAX_LISTED, platforms, NULL);
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU};
    g_autoptr(GString) others = g_string_new(NULL);
    for (size_t type = 0; type < G_N_ELEMENTS(types); type++) {
        for (int platform = 0; platform < MAX_LISTED && platforms[platform]; platform++) {
            cl_device_id ids[MAX_LISTED] = {0};
            clGetDeviceIDs(platforms[platform], types[type], MAX_LISTED, ids, NULL);
            for (int i = 0; i < MAX_LISTED && ids[i]; i++) {
                clGetDeviceInfo(ids[i], CL_DEVICE_NAME, sizeof device->name - 1, device->name, NULL);
                if (strstr(device->name, wanted))
                    return ids[i];
                g_string_append_printf(others, "%s%s", others->len ? ", " : "", device->name);
            }
        }
    }
    if (others->len)
        fail(error, "no device has \"%.40s\" in its name: there is %s", wanted, others->str);
    else
        fail(error, "there is no OpenCL device: install the OpenCL driver of your GPU");
    return NULL;
}

static void flatten_predictor(const Model *model, const Predictor *predictor, FlatPredictor *flat)
{
    flat->depth = (int)predictor->depth;
    flat->tree_count = (int)predictor->tree_count;
    for (size_t i = 0; i < predictor->depth; i++) {
        const Layer *layer = &predictor->layers[i];
        flat->layers[i].inputs = (int)layer->inputs;
        flat->layers[i].outputs = (int)layer->outputs;
        memcpy(flat->layers[i].weights, layer->weights, layer->inputs * sizeof *layer->weights);
        memcpy(flat->layers[i].bias, layer->bias, sizeof layer->bias);
    }
    for (size_t i = 0; i < predictor->tree_count; i++) {
        const Tree *tree = &predictor->trees[i];
        for (int fork = 0; fork < TREE_FORKS; fork++)
            flat->trees[i].columns[fork] = model->inputs[tree->inputs[fork]];
        memcpy(flat->trees[i].thresholds, tree->thresholds, sizeof tree->thresholds);
        memcpy(flat->trees[i].leaves, tree->leaves, sizeof tree->leaves);
    }
}

static FlatModel *flatten(const Model *model)
{
    FlatModel *flat = g_new0(FlatModel, 1);
    flat->width = (int)model->width;
    for (size_t i = 0; i < model->width; i++) {
        flat->columns[i] = model->inputs[i];
        flat->mean[i] = model->mean[i];
        flat->gain[i] = 1 / model->scale[i];
    }
    for (int target = 0; target < TARGET_COUNT; target++)
        flatten_predictor(model, &model->predictors[target], &flat->predictors[target]);
    return flat;
}

static bool compile(Device *device, cl_context context, cl_device_id id, GError **error)
{
    const char *texts[] = {(const char *)flat_model_text, (const char *)score_text};
    g_autofree char *options = g_strdup_printf(
        "-w -DINPUT_COUNT=%d -DTARGET_COUNT=%d -DMODEL_MAX_WIDTH=%d -DMODEL_MAX_LAYERS=%d -DMODEL_MAX_TREES=%d "
        "-DTREE_FORKS=%d -DTREE_LEAVES=%d",
        INPUT_COUNT, TARGET_COUNT, MODEL_MAX_WIDTH, MODEL_MAX_LAYERS, MODEL_MAX_TREES, TREE_FORKS, TREE_LEAVES);
    cl_int status = CL_SUCCESS;
    cl_program program =
        clCreateProgramWithSource(context, 2, texts, (size_t[]){flat_model_length, score_length}, &status);
    status = status ?: clBuildProgram(program, 1, &id, options, NULL, NULL);
    if (status != CL_SUCCESS) {
        char log[16384] = "";
        clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, sizeof log - 1, log, NULL);
        return fail(error, "cannot compile the kernel: OpenCL error %d: %s", status, log);
    }
    device->kernel = clCreateKernel(program, "score", &status);
    size_t most = 0;
    status =
        status ?: clGetKernelWorkGroupInfo(device->kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    device->group_size = CLAMP(most, 1, GROUP_SIZE);
    return check(status, "make the kernel", error);
}

static bool bind_buffer(Device *device, cl_context context, cl_uint argument, cl_mem_flags flags, void *data,
                        size_t size, cl_mem *buffer, GError **error)
{
    cl_int status = CL_SUCCESS;
    *buffer = clCreateBuffer(context, flags, size, data, &status);
    return check(status ?: clSetKernelArg(device->kernel, argument, sizeof(cl_mem), buffer), "make a buffer", error);
}

Device *device_open(const char *wanted, const Model *model, SharedMemory *memory, GError **error)
{
    g_autofree Device *device = g_new0(Device, 1);
    g_autofree FlatModel *flat = flatten(model);
    device->memory = memory;
    cl_device_id id = choose(wanted, device, error);
    if (!id)
        return NULL;
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, &status);
    device->queue = context ? clCreateCommandQueue(context, id, 0, &status) : NULL;
    /* The batch of one is for drivers that put off compiling until the kernel runs. */
    bool works = check(status, "open the device", error) && compile(device, context, id, error) &&
                 bind_buffer(device, context, 0, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, flat, sizeof *flat,
                             &device->model, error) &&
                 bind_buffer(device, context, 1, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, memory->rows,
                             sizeof memory->rows, &device->rows, error) &&
                 bind_buffer(device, context, 2, CL_MEM_WRITE_ONLY | CL_MEM_USE_HOST_PTR, memory->risks,
                             sizeof memory->risks, &device->risks, error) &&
                 device_score(device, 1, error);
    return works ? g_steal_pointer(&device) : NULL;
}

const char *device_name(const Device *device)
{
    return device->name;
}

bool device_score(Device *device, uint32_t count, GError **error)
{
    size_t items = (count + device->group_size - 1) / device->group_size * device->group_size;
    /* A transfer between a buffer and the memory that it was made on need copy nothing where the device can reach that
     * memory. Elsewhere it crosses the bus. */
    return check(clEnqueueWriteBuffer(device->queue, device->rows, CL_FALSE, 0, count * sizeof(FeatureRow),
                                      device->memory->rows, 0, NULL, NULL),
                 "send the rows", error) &&
           check(clSetKernelArg(device->kernel, 3, sizeof count, &count), "set the count", error) &&
           check(clEnqueueNDRangeKernel(device->queue, device->kernel, 1, NULL, &items, &device->group_size, 0, NULL,
                                        NULL),
                 "run the kernel", error) &&
           check(clEnqueueReadBuffer(device->queue, device->risks, CL_TRUE, 0, count * sizeof(Risk),
                                     device->memory->risks, 0, NULL, NULL),
                 "fetch the risks", error);
}
