ctl_needs = [engine, lease, kpatch, pmu, dependency('ncursesw'), dependency('libmicrohttpd', version: '>= 0.9.71')]
ctl = declare_dependency(
  link_with: static_library('ctl',
    'actions.c', 'check_config.c', 'child.c', 'client.c', 'dry_run.c', 'history.c', 'metrics.c', 'model.c', 'pause.c',
    'priority.c', 'private_daemon.c', 'record.c', 'reload.c', 'replay.c', 'restore.c', 'review.c', 'run.c', 'session.c',
    'status.c', 'summary.c', 'survey.c', 'topology.c', 'trials.c', 'units.c', 'exporter.c', 'html.c',
    'compare.c', 'compare/activity.c', 'compare/advice.c', 'compare/claim.c', 'compare/comparison.c',
    'compare/drop_in.c', 'compare/instruments.c', 'compare/job.c', 'compare/judgement.c', 'compare/live.c',
    'compare/meter.c', 'compare/metric.c', 'compare/page.c', 'compare/perf_stat.c', 'compare/plots.c',
    'compare/progress.c', 'compare/report.c', 'compare/runs.c', 'compare/schedule.c', 'compare/statistics.c',
    'compare/timeline.c', 'compare/failures.c', 'compare/number.c', 'compare/tiers.c', 'compare/unit.c',
    'doctor.c', 'doctor/findings.c', 'doctor/offers.c', 'doctor/rivals.c', 'doctor/workloads.c',
    'explain.c', 'explain/lookup.c',
    'gains.c', 'gains/page.c', 'gains/text.c',
    'top.c', 'top/screen.c', 'top/table.c',
    dependencies: ctl_needs),
  dependencies: ctl_needs,
)

install_data('plbctl.bash', rename: 'plbctl', install_dir: get_option('datadir') / 'bash-completion/completions')
