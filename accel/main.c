/* SPDX-License-Identifier: GPL-2.0-or-later */
/* plb-accel serves one connection of plbd's, which is its standard input, and ends with it. */
#include <locale.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "accel/device.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"

typedef struct {
    const char *wanted;
    Device *device;
} Helper;

static bool open_device(Helper *helper, int descriptor, size_t model_bytes, GError **error)
{
    struct stat file;
    if (fstat(descriptor, &file) < 0 || file.st_size != sizeof(SharedMemory) || model_bytes > MODEL_MAX_BYTES)
        return fail(error, "the shared memory is not as expected: install plbd and plbd-tools of one version");
    SharedMemory *memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return fail_errno(error, "cannot map the shared memory");
    g_autoptr(Model) model = model_parse(memory->model, model_bytes, error);
    helper->device = model ? device_open(helper->wanted, model, memory, error) : NULL;
    return helper->device != NULL;
}

static bool carry_out(Helper *helper, const AccelRequest *request, int descriptor, GError **error)
{
    if (request->version != ACCEL_VERSION)
        return fail(error, "the request is not of version %d of the protocol", ACCEL_VERSION);
    if (!helper->device)
        return open_device(helper, descriptor, request->count, error);
    if (request->count == 0 || request->count > ACCEL_MAX_ROWS)
        return fail(error, "a batch should have 1 to %u rows, not %u", ACCEL_MAX_ROWS, request->count);
    return device_score(helper->device, request->count, error);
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

static void serve(Helper *helper, GError **error)
{
    while (!*error) {
        AccelRequest request;
        auto_close int descriptor = -1;
        if (!receive(&request, &descriptor))
            return;
        /* plbd only hangs up, so this is what ends a helper whose driver never returns. */
        alarm(ACCEL_PATIENCE_SECONDS);
        AccelReply reply = {ACCEL_VERSION, !carry_out(helper, &request, descriptor, error), request.sequence};
        alarm(0);
        reply.cpu_usec = clock_read_usec(CLOCK_PROCESS_CPUTIME_ID);
        g_strlcpy(reply.text, *error ? (*error)->message : device_name(helper->device), sizeof reply.text);
        if (send(STDIN_FILENO, &reply, sizeof reply, MSG_NOSIGNAL) < 0)
            return;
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
    int type = 0;
    if (argc > 1)
        fail_usage(&error, "\"%.40s\" is not an option", argv[1]);
    else if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0 ||
             type != SOCK_SEQPACKET)
        fail_usage(&error, "standard input should be a connection from plbd: systemctl enable --now plb-accel.socket");
    else
        serve(&(Helper){wanted ?: ""}, &error);
    return error ? error_report(error) : 0;
}
