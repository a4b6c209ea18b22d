project('plbd', 'c',
  version: '0.3.0',
  license: 'GPL-2.0-or-later',
  meson_version: '>= 0.63',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DPLBD_VERSION="@0@"'.format(meson.project_version()),
  # With these, a newer GLib warns of anything that RHEL 9's lacks.
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68', '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-Wshadow', '-Wformat=2', '-Wmissing-prototypes', '-Wvla', '-fstack-protector-strong',
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

# Each folder is a library that names what it may use, so that the linker keeps the layers apart.
subdir('base')
subdir('topology')
subdir('pmu')
subdir('kpatch')
subdir('model')
subdir('accel')
subdir('daemon')
subdir('ctl')
subdir('systemd')
subdir('man')

# Side by side at the top of the build directory, as plbctl starts the plbd that is beside it.
plbd = executable('plbd', 'daemon/service/main.c', dependencies: service, install: true)
plbctl = executable('plbctl', 'ctl/main.c', dependencies: ctl, install: true)

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
  subdir('bench')
endif
