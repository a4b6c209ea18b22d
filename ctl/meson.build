ctl_needs = [policy, lease, model, kpatch]
ctl = declare_dependency(
  link_with: static_library('ctl',
    'check_config.c', 'child.c', 'client.c', 'record.c', 'reload.c', 'replay.c', 'restore.c', 'run.c', 'session.c',
    'status.c', 'summary.c', 'topology.c',
    'compare.c', 'compare/job.c', 'compare/live.c', 'compare/meter.c', 'compare/metric.c', 'compare/perf_stat.c',
    'compare/report.c', 'compare/runs.c', 'compare/statistics.c', 'compare/trial.c',
    dependencies: ctl_needs),
  dependencies: ctl_needs,
)
