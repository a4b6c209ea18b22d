ctl_needs = [engine, lease, kpatch, pmu, dependency('ncursesw')]
ctl = declare_dependency(
  link_with: static_library('ctl',
    'actions.c', 'check_config.c', 'child.c', 'client.c', 'explain.c', 'history.c', 'metrics.c', 'model.c', 'pause.c',
    'dry_run.c', 'record.c', 'reload.c', 'replay.c', 'restore.c', 'review.c', 'run.c', 'session.c', 'status.c',
    'summary.c', 'topology.c', 'trials.c',
    'compare.c', 'compare/job.c', 'compare/live.c', 'compare/meter.c', 'compare/metric.c', 'compare/page.c',
    'compare/perf_stat.c', 'compare/plots.c', 'compare/report.c', 'compare/runs.c', 'compare/statistics.c',
    'compare/timeline.c', 'compare/trial.c',
    'doctor.c', 'doctor/findings.c', 'doctor/offers.c', 'doctor/rivals.c',
    'top.c', 'top/screen.c',
    dependencies: ctl_needs),
  dependencies: ctl_needs,
)

install_data('plbctl.bash', rename: 'plbctl', install_dir: get_option('datadir') / 'bash-completion/completions')
