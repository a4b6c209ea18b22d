# SPDX-License-Identifier: GPL-2.0-or-later
# Untried. Before June 2024, CRI-O's seccomp profile allowed bpf only with SYS_ADMIN, and before October 2025
# perf_event_open. This lifts the profile for the daemon alone.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: plbd}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/securityContext/seccompProfile
        value: {type: Unconfined}
