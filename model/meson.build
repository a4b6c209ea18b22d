shipped_model = custom_target('shipped_model.c',
  input: 'plb_model/shipped.json',
  output: 'shipped_model.c',
  command: [find_program('../scripts/embed'), 'model_shipped', '@INPUT@'],
  capture: true,
)
model = declare_dependency(
  link_with: static_library('model', 'history.c', 'model.c', 'trace_reader.c', 'trace_row.c', 'trace_writer.c',
    shipped_model, dependencies: base, c_args: '-ftree-vectorize'),
  dependencies: base,
)
