/*
 * Lets user-mode Linux before 6.13 run on a CPU with AMX.
 *
 * It restores a process's vector registers from a buffer of a fixed size. The
 * host refuses a buffer that is shorter than the CPU's XSAVE area, so this
 * preloaded ptrace() pads it with zeros. No guest uses the registers that are
 * stored there.
 */

#define RTLD_NEXT ((void *)-1)
#define PTRACE_GETREGSET 0x4204
#define PTRACE_SETREGSET 0x4205
#define NT_X86_XSTATE 0x202

struct iovec {
    void *base;
    unsigned long length;
};

void *dlsym(void *handle, const char *name);
void *memcpy(void *to, const void *from, unsigned long length);
void *memset(void *to, int byte, unsigned long length);

long ptrace(int request, int pid, long address, struct iovec *data)
{
    static long (*real)(int, int, long, struct iovec *);
    /* The kernel has one CPU, and its stacks are too small for this. */
    static char area[65536];
    static struct iovec whole;

    if (!real)
        real = dlsym(RTLD_NEXT, "ptrace");
    if (request != PTRACE_SETREGSET || address != NT_X86_XSTATE)
        return real(request, pid, address, data);
    if (!whole.base) {
        /* The host shortens the length to that of its XSAVE area. */
        whole.base = area;
        whole.length = sizeof(area);
        real(PTRACE_GETREGSET, pid, address, &whole);
        memset(area, 0, sizeof(area));
    }
    memcpy(area, data->base, data->length);
    return real(request, pid, address, &whole);
}
