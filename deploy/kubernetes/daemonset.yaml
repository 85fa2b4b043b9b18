# One blockd on each node, for Spark on Kubernetes. Executors need executor-pod.yaml
# and spark-defaults.conf, and the Secret spark-secret must exist.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: blockd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: blockd}
  updateStrategy:
    # Two on one node would want the same port and the same data directory.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: blockd}
    spec:
      # An executor dials its own pod's address, so both must have the node's.
      hostNetwork: true
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 185 # as the executors do
        runAsGroup: 185
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a missing hostPath for root, and fsGroup does not apply to it.
        - name: own-directories
          image: busybox:1.37
          command: [chown, "185:185", /var/lib/spark-local, /var/lib/blockd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: spark-local, mountPath: /var/lib/spark-local}
            - {name: state, mountPath: /var/lib/blockd}
      containers:
        - name: blockd
          image: registry.example.com/blockd:latest
          args:
            - serve
            - --listen=:7337
            # The kubelet shares the node's loopback. For Prometheus, make this :7338.
            - --admin=127.0.0.1:7338
            - --dir=/var/lib/spark-local
            - --data-dir=/var/lib/blockd
            - --secret-file=/etc/spark-secret/secret
            - --no-uploads
            # No Worker deletes a finished application's files here.
            - --expire-after=72h
            - --log-format=json
          ports:
            - {name: shuffle, containerPort: 7337}
            - {name: admin, containerPort: 7338}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: admin, path: /healthz}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: admin, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: admin, path: /readyz}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Executors register paths, so this one must be the same in their pods.
            - {name: spark-local, mountPath: /var/lib/spark-local}
            - {name: state, mountPath: /var/lib/blockd}
            - {name: secret, mountPath: /etc/spark-secret, readOnly: true}
      volumes:
        - name: spark-local
          hostPath: {path: /var/lib/spark-local, type: DirectoryOrCreate}
        # Executors register once, so registrations must outlive the pod.
        - name: state
          hostPath: {path: /var/lib/blockd, type: DirectoryOrCreate}
        - name: secret
          secret: {secretName: spark-secret}
