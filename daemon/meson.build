settings = declare_dependency(
  link_with: static_library('settings',
    'settings/changes.c', 'settings/files.c', 'settings/options.c', 'settings/review.c', 'settings/rules.c',
    'settings/settings.c', 'settings/table.c', 'settings/value.c',
    dependencies: [topology, dependency('inih')]),
  dependencies: topology,
)

policy = declare_dependency(
  link_with: static_library('policy',
    'policy/actions.c', 'policy/bands.c', 'policy/contention.c', 'policy/cost.c', 'policy/evidence.c', 'policy/groups.c',
    'policy/guard.c', 'policy/homes.c', 'policy/ipc_rule.c', 'policy/judge.c', 'policy/partners.c',
    'policy/plans.c', 'policy/policy.c', 'policy/pool.c', 'policy/progress.c', 'policy/reason.c', 'policy/search.c',
    'policy/services.c', 'policy/shares.c', 'policy/threads.c', 'policy/tracker.c', 'policy/traffic.c',
    dependencies: settings),
  dependencies: settings,
)

engine = declare_dependency(
  link_with: static_library('engine', 'engine/engine.c', 'engine/pace.c', dependencies: [policy, model]),
  dependencies: [policy, model],
)

gains = declare_dependency(
  link_with: static_library('gains', 'gains/ledger.c', 'gains/ledger_file.c', 'gains/period.c', 'gains/report.c',
    dependencies: policy),
  dependencies: policy,
)

lease = declare_dependency(
  link_with: static_library('lease',
    'lease/hold.c', 'lease/holds.c', 'lease/hotplug_restore.c', 'lease/inherited_masks.c', 'lease/journal.c',
    'lease/lease.c', 'lease/narrowing.c', 'lease/preference.c', 'lease/releaser.c', 'lease/repair.c', 'lease/runtime.c',
    'lease/undo.c',
    dependencies: [kpatch, dependency('threads')]),
  dependencies: [kpatch, dependency('threads')],
)

service_needs = [engine, gains, lease, kpatch, pmu, offload, dependency('libsystemd', version: '>= 248'), dependency('threads')]
service = declare_dependency(
  link_with: static_library('service',
    'service/action_log.c', 'service/balancer.c', 'service/commands.c', 'service/control.c', 'service/crashes.c',
    'service/explain.c', 'service/loop.c', 'service/pinning.c', 'service/program.c', 'service/programs.c', 'service/request.c',
    'service/service.c', 'service/setup.c', 'service/sources.c', 'service/status.c', 'service/thread_info.c',
    'service/cpu_manager.c', 'service/cpu_watch.c', 'service/evidence_file.c', 'service/hindrances.c',
    'service/logs.c', 'service/settings_watch.c', 'service/trial_report.c', 'service/unit_stats.c', 'service/workers.c',
    dependencies: service_needs),
  dependencies: service_needs,
)
