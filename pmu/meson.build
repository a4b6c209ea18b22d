pmu = declare_dependency(
  link_with: static_library('pmu', 'counters.c', 'events.c', 'names.c', dependencies: [base, cc.find_library('pfm')]),
  dependencies: base,
)
