/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs an x86 virtual machine with three CPUs, each in an endless loop. */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CPUS 3
#define PAGE_BYTES 4096
/* A CPU starts 16 bytes below 4 GiB. */
#define LAST_PAGE 0xfffff000U
#define START_OFFSET 0xff0

static int need(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static void *run_cpu(void *descriptor)
{
    for (;;)
        ioctl(*(const int *)descriptor, KVM_RUN, 0);
    return NULL;
}

int main(void)
{
    static const unsigned char jump_to_itself[] = {0xeb, 0xfe};
    static _Alignas(PAGE_BYTES) unsigned char memory[PAGE_BYTES];
    static int cpus[CPUS];
    memcpy(memory + START_OFFSET, jump_to_itself, sizeof jump_to_itself);
    int machine = need(ioctl(need(open("/dev/kvm", O_RDWR), "/dev/kvm"), KVM_CREATE_VM, 0), "the machine");
    struct kvm_userspace_memory_region region = {
        .guest_phys_addr = LAST_PAGE, .memory_size = PAGE_BYTES, .userspace_addr = (uintptr_t)memory};
    need(ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region), "its memory");
    for (int i = 0; i < CPUS; i++) {
        pthread_t thread;
        cpus[i] = need(ioctl(machine, KVM_CREATE_VCPU, i), "a CPU");
        pthread_create(&thread, NULL, run_cpu, &cpus[i]);
    }
    return pause();
}
