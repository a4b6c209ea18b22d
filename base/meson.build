base_needs = [dependency('glib-2.0', version: '>= 2.68'), dependency('json-c'), cc.find_library('m')]
top = include_directories('..')
base = declare_dependency(
  link_with: static_library('base',
    'cgroup.c', 'cpuset.c', 'error.c', 'features.c', 'file.c', 'histogram.c', 'json.c', 'log.c', 'pod.c', 'proc.c',
    'proc_source.c', 'scope.c', 'sequence.c', 'snapshot.c', 'stint.c', 'text.c', 'thread.c',
    dependencies: base_needs, include_directories: top, implicit_include_directories: false),
  dependencies: base_needs,
  include_directories: top,
)
