/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/device.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <fcntl.h>
#include <unistd.h>

#include "accel/columns.h"
#include "accel/flat_model.h"
#include "base/cleanup.h"
#include "base/error.h"

#define MAX_LISTED 16
/* A whole number of any GPU's warps. */
#define MOST_LANES 64
#define NVIDIA_MODULE "/sys/module/nvidia"
#define NVIDIA_UVM "/dev/nvidia-uvm"

/* Made by the build, from flat_model.h and score.cl. */
extern const unsigned char flat_model_text[], score_text[];
extern const size_t flat_model_length, score_length;

struct Device {
    char name[128];
    cl_device_id id;
    SharedMemory *memory;
    size_t row_bytes;
    cl_command_queue queue;
    cl_kernel kernel;
    size_t lanes;
    cl_mem model;
    cl_mem rows;
    cl_mem risks;
};

static bool check(cl_int status, const char *what, GError **error)
{
    return status == CL_SUCCESS || fail(error, "cannot %s: OpenCL error %d", what, status);
}

/* Without it, NVIDIA's OpenCL lists no device, just as if it were not installed. */
static bool check_nvidia_uvm(GError **error)
{
    if (access(NVIDIA_MODULE, F_OK) < 0)
        return true;
    auto_close int uvm = open(NVIDIA_UVM, O_RDWR | O_CLOEXEC);
    return uvm >= 0 ||
           fail(error,
                "NVIDIA's driver is loaded, but " NVIDIA_UVM " cannot be opened (%s): install nvidia-modprobe, "
                "and see journalctl -u plb-accel-nvidia",
                g_strerror(errno));
}

Device *device_find(const char *wanted, GError **error)
{
    g_autofree Device *device = g_new0(Device, 1);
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
                device->id = ids[i];
                if (strstr(device->name, wanted))
                    return g_steal_pointer(&device);
                g_string_append_printf(others, "%s%s", others->len ? ", " : "", device->name);
            }
        }
    }
    if (!check_nvidia_uvm(error))
        return NULL;
    if (others->len)
        fail(error, "no device has \"%.40s\" in its name: there is %s", wanted, others->str);
    else
        fail(error, "there is no OpenCL device: install the OpenCL driver of your GPU");
    return NULL;
}

char *device_pci_address(const Device *device)
{
    cl_device_pci_bus_info_khr bus;
    /* AMD's own answer ends with the bus, the device and the function. */
    unsigned char amd[24];
    if (clGetDeviceInfo(device->id, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof bus, &bus, NULL) != CL_SUCCESS) {
        if (clGetDeviceInfo(device->id, CL_DEVICE_TOPOLOGY_AMD, sizeof amd, amd, NULL) != CL_SUCCESS)
            return NULL;
        bus = (cl_device_pci_bus_info_khr){0, amd[sizeof amd - 3], amd[sizeof amd - 2], amd[sizeof amd - 1]};
    }
    return g_strdup_printf("%04x:%02x:%02x.%x", bus.pci_domain, bus.pci_bus, bus.pci_device, bus.pci_function);
}

static void flatten_predictor(const Columns *columns, const Predictor *predictor, FlatPredictor *flat)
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
        for (int fork = 0; fork < TREE_FORKS; fork++) {
            flat->columns[fork][i] = columns->places[tree->inputs[fork]];
            flat->thresholds[fork][i] = tree->thresholds[fork];
        }
        for (int leaf = 0; leaf < TREE_LEAVES; leaf++)
            flat->leaves[leaf][i] = tree->leaves[leaf];
    }
}

static FlatModel *flatten(const Model *model)
{
    FlatModel *flat = g_new0(FlatModel, 1);
    Columns columns = columns_find(model);
    flat->row_width = columns.count;
    flat->width = (int)model->width;
    for (size_t i = 0; i < model->width; i++) {
        flat->columns[i] = columns.places[i];
        flat->mean[i] = model->mean[i];
        flat->gain[i] = 1 / model->scale[i];
    }
    for (int target = 0; target < TARGET_COUNT; target++)
        flatten_predictor(&columns, &model->predictors[target], &flat->predictors[target]);
    return flat;
}

static bool compile(Device *device, cl_context context, GError **error)
{
    size_t most = 0;
    clGetDeviceInfo(device->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    device->lanes = CLAMP(most, 1, MOST_LANES);
    const char *texts[] = {(const char *)flat_model_text, (const char *)score_text};
    g_autofree char *options = g_strdup_printf(
        "-w -DINPUT_COUNT=%d -DTARGET_COUNT=%d -DMODEL_MAX_WIDTH=%d -DMODEL_MAX_LAYERS=%d -DMODEL_MAX_TREES=%d "
        "-DTREE_FORKS=%d -DTREE_LEAVES=%d -DLANES=%zu",
        INPUT_COUNT, TARGET_COUNT, MODEL_MAX_WIDTH, MODEL_MAX_LAYERS, MODEL_MAX_TREES, TREE_FORKS, TREE_LEAVES,
        device->lanes);
    cl_int status = CL_SUCCESS;
    cl_program program =
        clCreateProgramWithSource(context, 2, texts, (size_t[]){flat_model_length, score_length}, &status);
    status = status ?: clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    if (status != CL_SUCCESS) {
        char log[16384] = "";
        clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, sizeof log - 1, log, NULL);
        return fail(error, "cannot compile the kernel: OpenCL error %d: %s", status, log);
    }
    device->kernel = clCreateKernel(program, "score", &status);
    return check(status, "make the kernel", error);
}

static bool bind_buffer(Device *device, cl_context context, cl_uint argument, cl_mem_flags flags, void *data,
                        size_t size, cl_mem *buffer, GError **error)
{
    cl_int status = CL_SUCCESS;
    *buffer = clCreateBuffer(context, flags, size, data, &status);
    return check(status ?: clSetKernelArg(device->kernel, argument, sizeof(cl_mem), buffer), "make a buffer", error);
}

bool device_open(Device *device, const Model *model, SharedMemory *memory, GError **error)
{
    g_autofree FlatModel *flat = flatten(model);
    device->memory = memory;
    device->row_bytes = (size_t)flat->row_width * sizeof(float);
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(NULL, 1, &device->id, NULL, NULL, &status);
    device->queue = context ? clCreateCommandQueue(context, device->id, 0, &status) : NULL;
    /* The batch of one is for drivers that put off compiling until the kernel runs. */
    return check(status, "open the device", error) && compile(device, context, error) &&
           bind_buffer(device, context, 0, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, flat, sizeof *flat, &device->model,
                       error) &&
           bind_buffer(device, context, 1, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, memory->rows, sizeof memory->rows,
                       &device->rows, error) &&
           bind_buffer(device, context, 2, CL_MEM_WRITE_ONLY | CL_MEM_USE_HOST_PTR, memory->risks, sizeof memory->risks,
                       &device->risks, error) &&
           device_score(device, 1, error);
}

const char *device_name(const Device *device)
{
    return device->name;
}

bool device_score(Device *device, uint32_t count, GError **error)
{
    size_t items = count * device->lanes;
    /* A transfer between a buffer and the memory that it was made on need copy nothing where the device can reach that
     * memory. Elsewhere it crosses the bus. */
    return check(clEnqueueWriteBuffer(device->queue, device->rows, CL_FALSE, 0, count * device->row_bytes,
                                      device->memory->rows, 0, NULL, NULL),
                 "send the rows", error) &&
           check(clEnqueueNDRangeKernel(device->queue, device->kernel, 1, NULL, &items, &device->lanes, 0, NULL, NULL),
                 "run the kernel", error) &&
           check(clEnqueueReadBuffer(device->queue, device->risks, CL_TRUE, 0, count * sizeof(Risk),
                                     device->memory->risks, 0, NULL, NULL),
                 "fetch the risks", error);
}
