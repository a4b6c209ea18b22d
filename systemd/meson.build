foreach unit : ['plbd.service', 'plbd-metrics.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: get_option('unitdir'),
  )
endforeach
install_data('plbd-metrics.timer', install_dir: get_option('unitdir'))

if opencl.found()
  configure_file(
    input: 'plb-accel@.service.in',
    output: 'plb-accel@.service',
    configuration: {'libexecdir': get_option('prefix') / get_option('libexecdir')},
    install_dir: get_option('unitdir'),
  )
  install_data('plb-accel.socket', 'plb-accel-nvidia.service', install_dir: get_option('unitdir'))
  install_data('plb-accel.sysusers', rename: 'plb-accel.conf', install_dir: 'lib/sysusers.d')
endif

# A script, as install_data() would overwrite the operator's settings at every upgrade.
meson.add_install_script(find_program('install-settings'), files('plbd.conf'))
