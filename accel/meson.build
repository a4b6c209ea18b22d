offload = declare_dependency(
  link_with: static_library('offload', 'channel.c', 'columns.c', 'crossover.c', 'offload.c', dependencies: model),
  dependencies: model,
)

# Only the helper links it.
opencl = dependency('OpenCL', required: get_option('opencl'))
if opencl.found()
  kernel_texts = []
  foreach symbol, file : {'flat_model': 'flat_model.h', 'score': 'score.cl'}
    kernel_texts += custom_target(symbol + '.c',
      input: file,
      output: symbol + '.c',
      command: [find_program('../scripts/embed'), symbol, '@INPUT@'],
      capture: true,
    )
  endforeach
  executable('plb-accel', 'main.c', 'columns.c', 'device.c', 'gpu_load.c', kernel_texts,
    dependencies: [model, opencl], install: true, install_dir: get_option('libexecdir'))
endif
