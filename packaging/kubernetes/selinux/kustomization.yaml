# SPDX-License-Identifier: GPL-2.0-or-later
# Untried. SELinux keeps an ordinary container from examining and holding other containers' threads. This is the type
# that RHEL, Fedora and OpenShift do not confine.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet}
    patch: |
      - op: add
        path: /spec/template/spec/securityContext/seLinuxOptions
        value: {type: spc_t}
