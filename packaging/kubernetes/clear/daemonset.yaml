# SPDX-License-Identifier: GPL-2.0-or-later
# Gives back, on every node, the masks that a plbd left because its whole pod was killed and then deleted. It leaves a
# plbd that is running alone.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plbd-clear
  namespace: kube-system
  labels:
    app.kubernetes.io/name: plbd-clear
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plbd-clear
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plbd-clear
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: true
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: restore
          image: localhost/plbd:0.3.0
          command: [plbctl, restore, --watch, --runtime-dir, /run/plbd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_NICE]
          resources:
            requests: {cpu: 10m, memory: 8Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: run, mountPath: /run/plbd}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
      volumes:
        - name: run
          hostPath: {path: /run/plbd, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
