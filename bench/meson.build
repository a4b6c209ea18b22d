executable('requests', 'requests.c', dependencies: cc.find_library('m'))
