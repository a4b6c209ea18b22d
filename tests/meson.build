# cmocka 2 deprecates assert_in_range, and cmocka 1 lacks what replaces it.
cmocka = declare_dependency(dependencies: cmocka, compile_args: '-DCMOCKA_DISABLE_DEPRECATION_WARNINGS')

executable('puppet', 'live/puppet.c', include_directories: '..', dependencies: dependency('threads'))
executable('mask_reads', 'live/mask_reads.c', include_directories: '..', dependencies: dependency('threads'))
shared_module('stalled_write', 'live/stalled_write.c')
executable('vcpus', 'vm/vcpus.c', dependencies: dependency('threads'))
executable('predict', 'unit/predict.c', dependencies: model)
executable('offload', 'accel/offload.c', dependencies: offload)
if opencl.found()
  foreach name : ['busy_device', 'imitated_gpu']
    shared_module(name, 'accel/@0@.c'.format(name), dependencies: opencl.partial_dependency(compile_args: true))
  endforeach
endif
executable('score', 'unit/score.c', dependencies: [model, kpatch])

foreach name, needs : {
  'clock': base,
  'compare': ctl,
  'cpuset': base,
  'evidence': service,
  'forecaster': model,
  'gains': gains,
  'journal': lease,
  'json': base,
  'kernels': base,
  'lease': lease,
  'metric': ctl,
  'model': model,
  'pace': engine,
  'pmu': [pmu, lease],
  'pods': service,
  'proc': base,
  'program': service,
  'rules': settings,
  'settings': settings,
  'thread': base,
}
  test(name, executable('test_' + name, 'unit/test_@0@.c'.format(name),
    dependencies: [needs, cmocka],
    c_args: '-DSAMPLES_DIRECTORY="@0@"'.format(meson.current_source_dir() / 'samples')))
endforeach

executable('simulate',
  'sim/jobs.c', 'sim/kernel.c', 'sim/leases.c', 'sim/oracle.c', 'sim/scenario.c', 'sim/simulate.c', 'sim/sources.c',
  'sim/spills.c',
  dependencies: engine)

# Compiled in every build, so that the linter knows how.
foreach name, needs : {
  'cpuset': base,
  'journal': lease,
  'model': model,
  'program': service,
  'request': service,
  'settings': settings,
  'trace': ctl,
  'value': settings,
}
  executable('fuzz_' + name, 'fuzz/@0@.c'.format(name),
    dependencies: needs, link_args: '-fsanitize=fuzzer', build_by_default: get_option('fuzz'))
endforeach
