ctl_needs = [policy, lease, model]
ctl = declare_dependency(
  link_with: static_library('ctl',
    'check_config.c', 'child.c', 'client.c', 'record.c', 'reload.c', 'replay.c', 'restore.c', 'run.c', 'session.c',
    'status.c', 'summary.c', 'topology.c',
    dependencies: ctl_needs),
  dependencies: ctl_needs,
)
