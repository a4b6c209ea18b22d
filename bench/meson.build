executable('requests', 'requests.c', dependencies: cc.find_library('m'))
foreach name : ['barrier', 'phases', 'wake_delay']
  executable(name, name + '.c', dependencies: [base, dependency('threads')])
endforeach
