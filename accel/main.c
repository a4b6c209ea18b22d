/* SPDX-License-Identifier: GPL-2.0-or-later */
/* plb-accel serves one connection of plbd's, which is its standard input, and ends with it. */
#include <locale.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "accel/device.h"
#include "accel/gpu_load.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"

#define LOOK_USEC (200 * USEC_PER_MSEC)
/* A program pauses for less between two steps of its work, and plbd between two ticks. */
#define IDLE_USEC (5 * USEC_PER_SEC)
/* It leaves time to compile. */
#define LONGEST_WAIT_USEC (ACCEL_PATIENCE_SECONDS * USEC_PER_SEC / 2)
/* A driver's figure is a mean over up to a second, so our part in it fades no faster. */
#define OWN_SHARE_KEEP 0.8
/* Batches that seem to take more of the time than this are waiting for another program. */
#define MOST_OWN_SHARE 0.5

typedef struct {
    const char *wanted;
    Device *device;
    GpuLoad *load;
    _Atomic uint64_t worked_usec; /* in batches, since the last look */
    _Atomic bool is_working;
    _Atomic AccelState parting;
} Helper;

/* On a thread of its own, as a driver can take longer to answer than a tick may wait. */
static void *watch_device(void *context)
{
    Helper *helper = context;
    double own_share = 0;
    for (uint64_t unused_usec = 0; helper->parting == ACCEL_OK;) {
        g_usleep(LOOK_USEC);
        uint64_t worked_usec = atomic_exchange(&helper->worked_usec, 0);
        own_share = MAX(own_share * OWN_SHARE_KEEP, MIN((double)worked_usec / LOOK_USEC, MOST_OWN_SHARE));
        unused_usec = worked_usec > 0 || helper->is_working ? 0 : unused_usec + LOOK_USEC;
        if (gpu_load_is_busy(helper->load, own_share))
            helper->parting = ACCEL_BUSY;
        else if (unused_usec >= IDLE_USEC)
            helper->parting = ACCEL_UNUSED;
    }
    shutdown(STDIN_FILENO, SHUT_RD);
    return NULL;
}

/* False if plbd hangs up, or the device is still busy after so long. */
static bool await_idle(const GpuLoad *load, uint64_t longest_usec)
{
    uint64_t idle_usec = IDLE_USEC;
    for (uint64_t waited_usec = 0; waited_usec <= longest_usec; waited_usec += LOOK_USEC) {
        idle_usec = gpu_load_is_busy(load, 0) ? 0 : idle_usec + LOOK_USEC;
        if (idle_usec >= IDLE_USEC)
            return true;
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, LOOK_USEC / USEC_PER_MSEC) != 0)
            break;
    }
    return false;
}

static bool open_device(Helper *helper, const AccelRequest *request, int descriptor, GError **error)
{
    size_t model_bytes = request->count;
    struct stat file;
    if (fstat(descriptor, &file) < 0 || file.st_size != sizeof(SharedMemory) || model_bytes > MODEL_MAX_BYTES)
        return fail(error, "the shared memory is not as expected: install plbd and plbd-tools of one version");
    SharedMemory *memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return fail_errno(error, "cannot map the shared memory");
    g_autoptr(Model) model = model_parse(memory->model, model_bytes, error);
    helper->device = model ? device_find(helper->wanted, error) : NULL;
    if (!helper->device)
        return false;
    g_autofree char *pci_address = device_pci_address(helper->device);
    helper->load = gpu_load_open(pci_address);
    if (!await_idle(helper->load, request->awaits_idle ? LONGEST_WAIT_USEC : 0)) {
        helper->parting = ACCEL_BUSY;
        return true;
    }
    if (!device_open(helper->device, model, memory, error))
        return false;
    g_thread_unref(g_thread_new("watch", watch_device, helper));
    return true;
}

static bool carry_out(Helper *helper, const AccelRequest *request, int descriptor, GError **error)
{
    if (request->version != ACCEL_VERSION)
        return fail(error, "the request is not of version %d of the protocol", ACCEL_VERSION);
    if (!helper->device)
        return open_device(helper, request, descriptor, error);
    if (request->count == 0 || request->count > ACCEL_MAX_ROWS)
        return fail(error, "a batch should have 1 to %u rows, not %u", ACCEL_MAX_ROWS, request->count);
    uint64_t began_usec = clock_now_usec();
    helper->is_working = true;
    bool is_scored = device_score(helper->device, request->count, error);
    helper->worked_usec += clock_now_usec() - began_usec;
    helper->is_working = false;
    return is_scored;
}

/* False at the end of the connection. A request of the wrong length has version 0. */
static bool receive(AccelRequest *request, int *descriptor)
{
    DescriptorMessage control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC));
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    if (length != sizeof *request)
        *request = (AccelRequest){0};
    return length > 0;
}

static bool answer(const Helper *helper, AccelState state, uint64_t sequence, const GError *error)
{
    AccelReply reply = {ACCEL_VERSION, state, sequence, clock_read_usec(CLOCK_PROCESS_CPUTIME_ID)};
    g_strlcpy(reply.text, error ? error->message : device_name(helper->device), sizeof reply.text);
    if (state == ACCEL_BUSY)
        g_strlcat(reply.text, " is left to another program that works on it", sizeof reply.text);
    return send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL) >= 0;
}

/* A request that is left unread would reset the connection, and our last answer would be lost. So the watching thread
 * only ends the stream of requests. */
static void serve(Helper *helper, GError **error)
{
    for (bool goes_on = true; goes_on;) {
        AccelRequest request;
        auto_close int descriptor = -1;
        bool is_asked = receive(&request, &descriptor);
        /* plbd only hangs up, so this is what ends a helper whose driver never returns. */
        alarm(ACCEL_PATIENCE_SECONDS);
        bool has_failed = is_asked && helper->parting == ACCEL_OK && !carry_out(helper, &request, descriptor, error);
        alarm(0);
        AccelState state = has_failed ? ACCEL_FAILED : helper->parting;
        goes_on =
            (is_asked || state != ACCEL_OK) && answer(helper, state, request.sequence, *error) && state == ACCEL_OK;
    }
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    g_autofree char *wanted = NULL;
    gboolean version = FALSE;
    const GOptionEntry entries[] = {
        {"device", 0, 0, G_OPTION_ARG_FILENAME, &wanted, "Use a device whose name contains this", "TEXT"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &version, "Print the version", NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, "Scores plbd's batches on an OpenCL device. plb-accel.socket starts it.");
    g_option_context_add_main_entries(context, entries, NULL);
    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &error))
        return error_report(error);
    if (version)
        return puts("plb-accel " PLBD_VERSION) < 0;
    /* Its thread may outlast this function. */
    static Helper helper;
    helper.wanted = wanted ?: "";
    int type = 0;
    if (argc > 1)
        fail_usage(&error, "\"%.40s\" is not an option", argv[1]);
    else if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0 ||
             type != SOCK_SEQPACKET)
        fail_usage(&error, "standard input should be a connection from plbd: systemctl enable --now plb-accel.socket");
    else
        serve(&helper, &error);
    return error ? error_report(error) : 0;
}
