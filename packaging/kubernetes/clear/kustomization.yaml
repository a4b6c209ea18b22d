# SPDX-License-Identifier: GPL-2.0-or-later
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [daemonset.yaml]
images:
  - name: localhost/plbd
    # Where you have pushed the image.
    newName: localhost/plbd
# For some nodes; docs/kubernetes.md says which. None of these has been tried on such a node.
#components:
#  - ../selinux
#  - ../bottlerocket
