# SPDX-License-Identifier: GPL-2.0-or-later
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [configmap.yaml, daemonset.yaml]
images:
  - name: localhost/plbd
    # Where you have pushed the image.
    newName: localhost/plbd
