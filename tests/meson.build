executable('puppet', 'live/puppet.c', dependencies: dependency('threads'))
