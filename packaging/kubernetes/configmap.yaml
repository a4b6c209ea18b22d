# SPDX-License-Identifier: GPL-2.0-or-later
# plbd's settings, as plbd.conf(5) describes them. Every node takes up a change by itself.
apiVersion: v1
kind: ConfigMap
metadata:
  name: plbd
  namespace: kube-system
  labels:
    app.kubernetes.io/name: plbd
data:
  plbd.conf: |
    [balancer]
    # Nothing is changed until this says balance, or a rule does.
    mode = observe

    [rule cluster]
    namespace = kube-system
    mode = off
