# SPDX-License-Identifier: GPL-2.0-or-later
# Untried. Bottlerocket's SELinux policy lets this type examine and hold other containers' threads.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet}
    patch: |
      - op: add
        path: /spec/template/spec/securityContext/seLinuxOptions
        value: {type: control_t}
