topology = declare_dependency(
  link_with: static_library('topology', 'kinds.c', 'load.c', 'notation.c', 'topology.c',
    dependencies: [base, dependency('hwloc')]),
  dependencies: base,
)
