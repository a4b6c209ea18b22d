shipped_models = []
foreach symbol, file : {'model_shipped': 'shipped.json', 'balancer_shipped': 'shipped-balancer.json'}
  shipped_models += custom_target(symbol + '.c',
    input: 'plb_model' / file,
    output: symbol + '.c',
    command: [find_program('../scripts/embed'), symbol, '@INPUT@'],
    capture: true,
  )
endforeach
model = declare_dependency(
  link_with: static_library('model',
    'balancer_model.c', 'decision_log.c', 'followup.c', 'forecaster.c', 'history.c', 'inference.c', 'learner.c',
    'learner_file.c', 'model.c', 'model_json.c', 'scorecard.c', 'trace_reader.c', 'trace_row.c', 'trace_writer.c',
    shipped_models, dependencies: base,
    # These let the compiler use vectors for the learner's loops, and change no result.
    c_args: ['-ftree-vectorize', '-fno-math-errno', '-fno-trapping-math']),
  dependencies: base,
)
