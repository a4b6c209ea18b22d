# SPDX-License-Identifier: GPL-2.0-or-later
# plbd on every Linux node. docs/kubernetes.md says what each privilege is for.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plbd
  namespace: kube-system
  labels:
    app.kubernetes.io/name: plbd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plbd
  # A node has room for one plbd, so maxSurge must stay 0.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plbd
      annotations:
        kubectl.kubernetes.io/default-container: plbd
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: true
      terminationGracePeriodSeconds: 15
      securityContext:
        seccompProfile:
          type: RuntimeDefault

      initContainers:
        # A sidecar: the kubelet starts it before the daemon, and stops it after. It gives the masks back if that dies.
        - name: restore
          image: localhost/plbd:0.3.0
          restartPolicy: Always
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

      containers:
        - name: plbd
          image: localhost/plbd:0.3.0
          command: [plbd, --system, --watch-config, --public-totals, --observe-after-crashes=3, --state-dir=/run/plbd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtime's profile hides the programs of processes that are not under it.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add: [SYS_NICE, BPF, PERFMON, SYS_PTRACE]
          # Held threads wait for as long as the daemon does, so it has no CPU limit. One could also get it CPUs of its own,
          # and it takes its cpuset for the kubelet's shared pool.
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          # The metrics container answers these, by asking the daemon.
          startupProbe:
            httpGet: {path: /healthz, port: 9753}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: 9753}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9753}
            timeoutSeconds: 5
            terminationGracePeriodSeconds: 5
          volumeMounts:
            - {name: run, mountPath: /run/plbd}
            - {name: settings, mountPath: /etc/plbd, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: names, mountPath: /var/log/containers, readOnly: true}

        # The only one that listens on the network.
        - name: metrics
          image: localhost/plbd:0.3.0
          command: [plbctl, metrics, --listen, ":9753"]
          ports:
            - {name: metrics, containerPort: 9753}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 10m, memory: 8Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: run, mountPath: /run/plbd, readOnly: true}

      volumes:
        - name: settings
          configMap: {name: plbd}
        # The journal must outlast the pod, and not the boot.
        - name: run
          hostPath: {path: /run/plbd, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: names
          hostPath: {path: /var/log/containers, type: Directory}
