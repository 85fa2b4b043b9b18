# Standalone Workers, each with a blockd in its pod. Their Master is spark-master:7077.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spark-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: spark-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spark-worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 185 # one user for both: a Worker's application directories have mode 0700
        runAsGroup: 185
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # With restartPolicy this is a sidecar: it starts before the Worker, and stops after it.
        - name: blockd
          restartPolicy: Always
          image: registry.example.com/blockd:latest
          args:
            - serve
            - --listen=:7337
            - --admin=:7338 # the kubelet probes the pod's address
            - --dir=/var/lib/spark-local
            - --data-dir=/var/lib/blockd
            # As open as the Worker beside it. With spark.authenticate, give --secret-file in its place.
            - --no-auth
            - --no-uploads
            - --log-format=json
          ports:
            - {name: shuffle, containerPort: 7337}
            - {name: admin, containerPort: 7338}
          startupProbe:
            httpGet: {port: admin, path: /healthz}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {port: admin, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {port: admin, path: /readyz}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spark-local, mountPath: /var/lib/spark-local}
            - {name: state, mountPath: /var/lib/blockd}
      containers:
        - name: worker
          image: apache/spark:3.5.5
          command:
            - /opt/spark/bin/spark-class
            - org.apache.spark.deploy.worker.Worker
            - spark://spark-master:7077
          env:
            - {name: SPARK_LOCAL_DIRS, value: /var/lib/spark-local}
            - {name: SPARK_WORKER_DIR, value: /opt/spark/work-dir}
            # A Deployment's pod has no name that others can resolve.
            - name: SPARK_LOCAL_HOSTNAME
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spark-local, mountPath: /var/lib/spark-local}
      volumes:
        # Both outlive a restart of either container, and go with the pod.
        - name: spark-local
          emptyDir: {}
        - name: state
          emptyDir: {}
