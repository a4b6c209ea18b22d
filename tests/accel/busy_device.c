/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preloaded into plb-accel, it imitates a GPU that runs one program's kernel at a time: no kernel starts while another
 * process has a lock on the file $BUSY_DEVICE. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): they differ between versions of the header. */
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *items, const size_t *group, cl_uint waits, const cl_event *wait_list,
                              cl_event *event)
{
    int device = open(getenv("BUSY_DEVICE") ?: "", O_RDONLY | O_CLOEXEC);
    if (device < 0 || flock(device, LOCK_EX) < 0)
        abort();
    close(device);
    typeof(&clEnqueueNDRangeKernel) enqueue = dlsym(RTLD_NEXT, __func__);
    return enqueue(queue, kernel, dimensions, offset, items, group, waits, wait_list, event);
}
