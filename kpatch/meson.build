libbpf = dependency('libbpf', version: '>= 1.1')
clang = find_program('clang', native: true)
# Ubuntu's /usr/sbin/bpftool is a wrapper that fails without the running kernel's tools. Any kernel's will do.
kernel_tools = run_command('sh', '-c', 'ls -r /usr/lib/linux-tools/*/bpftool', check: false).stdout().split()
bpftool = find_program(kernel_tools + ['bpftool', '/usr/sbin/bpftool'], native: true)

# From clang 21, the last one is drawn by BPF_CORE_READ of a libbpf older than 1.6.
bpf_warnings = ['-Wall', '-Wno-unknown-warning-option', '-Wno-default-const-init-var-unsafe']
if get_option('werror')
  bpf_warnings += '-Werror'
endif

# clang's BPF target knows no system's header directories, and linux/types.h needs asm/.
multiarch = host_machine.cpu_family() + '-linux-gnu'
skeletons = []
foreach name : ['sched', 'scorer']
  compiled = custom_target(name + '.bpf.o',
    input: 'bpf' / name + '.bpf.c',
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: [clang, '-target', 'bpf', '-mcpu=v3', '-O2', '-g', bpf_warnings, '-I', meson.project_source_root(),
      '-idirafter', '/usr/include/' + multiarch, '-idirafter', libbpf.get_variable('includedir'),
      '-idirafter', libbpf.get_variable('includedir') / multiarch,
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  # Linking drops the DWARF, and keeps the BTF.
  linked = custom_target(name + '.linked.o',
    input: compiled,
    output: name + '.linked.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  skeletons += custom_target(name + '.skel.h',
    input: linked,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name],
    capture: true,
  )
endforeach
kpatch = declare_dependency(
  link_with: static_library('kpatch',
    'fexit.c', 'heap.c', 'kernel_info.c', 'probe.c', 'probe_hot.c', 'probe_mask_watch.c', 'probe_masks.c',
    'probe_samples.c', 'probe_verdicts.c', 'scorer.c', skeletons, dependencies: [base, libbpf]),
  dependencies: base,
)
