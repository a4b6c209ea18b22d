settings = declare_dependency(
  link_with: static_library('settings',
    'settings/files.c', 'settings/options.c', 'settings/review.c', 'settings/rules.c', 'settings/settings.c',
    'settings/table.c', 'settings/value.c',
    dependencies: [topology, dependency('inih')]),
  dependencies: topology,
)

policy = declare_dependency(
  link_with: static_library('policy',
    'policy/actions.c', 'policy/bins.c', 'policy/contention.c', 'policy/fairness.c', 'policy/fit.c',
    'policy/groups.c', 'policy/guard.c', 'policy/homes.c', 'policy/ipc_rule.c', 'policy/loose.c', 'policy/policy.c',
    'policy/pool.c', 'policy/reason.c', 'policy/shares.c', 'policy/spread.c', 'policy/threads.c', 'policy/units.c',
    dependencies: settings),
  dependencies: settings,
)

lease = declare_dependency(
  link_with: static_library('lease',
    'lease/heirs.c', 'lease/hold.c', 'lease/holds.c', 'lease/journal.c', 'lease/lease.c', 'lease/preference.c',
    'lease/regrowth.c', 'lease/repair.c', 'lease/runtime.c',
    dependencies: base),
  dependencies: base,
)

service_needs = [policy, lease, model, kpatch, pmu, dependency('libsystemd', version: '>= 248'), dependency('threads')]
service = declare_dependency(
  link_with: static_library('service',
    'service/balancer.c', 'service/census.c', 'service/commands.c', 'service/control.c', 'service/crashes.c',
    'service/deeds.c', 'service/explain.c', 'service/ledger.c', 'service/pace.c', 'service/program.c',
    'service/programs.c', 'service/request.c', 'service/service.c', 'service/setup.c', 'service/sources.c',
    'service/status.c', 'service/workers.c',
    dependencies: service_needs),
  dependencies: service_needs,
)
