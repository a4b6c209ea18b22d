foreach name : ['barrier', 'closed_loop', 'phases', 'requests', 'wake_delay']
  executable(name, name + '.c', dependencies: [base, cc.find_library('m'), dependency('threads')])
endforeach
