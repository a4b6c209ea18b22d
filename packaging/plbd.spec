# SPDX-License-Identifier: GPL-2.0-or-later
# This uses no distribution's own macros, so that any rpmbuild takes it.
%global units %{_prefix}/lib/systemd/system

Name:           plbd
Version:        0.3.0
Release:        1%{?dist}
Summary:        Proactive load balancer for the Linux scheduler
License:        GPL-2.0-or-later
Group:          System/Daemons
URL:            https://plbd.example
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  bpftool
BuildRequires:  clang
BuildRequires:  gcc
BuildRequires:  glib2-devel >= 2.68
BuildRequires:  hwloc-devel
BuildRequires:  inih-devel
BuildRequires:  json-c-devel
BuildRequires:  libbpf-devel >= 2:1.1
BuildRequires:  libmicrohttpd-devel
BuildRequires:  libpfm-devel
BuildRequires:  meson >= 0.63
BuildRequires:  ncurses-devel
BuildRequires:  systemd-devel >= 248
Suggests:       perf

%description
plbd watches busy threads, predicts that the kernel is about to move one, and
holds it in its cache domain, beside the threads that it talks to. It keeps
only what it has measured to help, and gives every affinity mask back, even
after it is killed. The service is installed disabled.

%prep
%setup -q

%build
export CFLAGS="%{optflags} -D_FORTIFY_SOURCE=2"
export LDFLAGS="%{?build_ldflags} -Wl,-z,relro,-z,now"
meson setup objects --prefix=%{_prefix} --buildtype=plain -Db_pie=true -Dtests=disabled --auto-features=disabled
ninja -C objects %{?_smp_mflags}

%install
# Where there is no package for the debugging information, nothing else would strip the programs.
meson install -C objects --destdir %{buildroot} %{!?_enable_debug_packages:--strip}
gzip -9n %{buildroot}%{_mandir}/man*/*
mkdir -p %{buildroot}/var/lib/plbd

%check
objects/plbctl check-config systemd/plbd.conf

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" = 0 ]; then
    if [ -d /run/systemd/system ]; then
        systemctl --quiet disable --now plbd.service plbd-metrics.timer || :
    fi
    # This is for a plbd that was killed outside the unit, while plbctl is still here.
    %{_bindir}/plbctl restore
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" = 0 ]; then
        systemctl reset-failed 'plbd*' || :
    else
        systemctl try-restart plbd.service || :
    fi
fi

%files
%license LICENSE
%doc README.md docs
%{_bindir}/plbd
%{_bindir}/plbctl
%{units}/plbd.service
%{units}/plbd-metrics.service
%{units}/plbd-metrics.timer
%{_datadir}/bash-completion/completions/plbctl
%{_mandir}/man*/plb*
%dir /etc/plbd
%dir /etc/plbd/plbd.conf.d
%config(noreplace) /etc/plbd/plbd.conf
%dir /var/lib/plbd
# node_exporter would serve the last figures for ever, so they go with the package.
%ghost %missingok %attr(0644,root,root) /var/lib/prometheus/node-exporter/plbd.prom

%changelog
* Fri Jan 01 2027 plbd maintainers <maintainers@plbd.example> - 0.3.0-1
- A read of a narrowed mask waits until it is whole. debian/changelog has the upgrade steps.

* Wed Dec 30 2026 plbd maintainers <maintainers@plbd.example> - 0.2.0-1
- The service and plbctl.
