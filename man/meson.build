install_man('plbd.8', 'plbd.conf.5', 'plbctl.1')
if opencl.found()
  install_man('plb-accel.8')
endif
