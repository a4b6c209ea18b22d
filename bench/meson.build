foreach name : ['barrier', 'load', 'phases', 'spells', 'wake_delay']
  executable(name, name + '.c', dependencies: [base, cc.find_library('m'), dependency('threads')])
endforeach
foreach name : ['forecast', 'forecast_cost']
  executable(name, name + '.c', dependencies: model)
endforeach
