# The executors' pod template, for spark.kubernetes.executor.podTemplateFile. It is not for kubectl.
apiVersion: v1
kind: Pod
spec:
  # An executor registers with the shuffle service at its own pod's address.
  hostNetwork: true
  # Without this, a pod on the host's network cannot resolve the driver's Service.
  dnsPolicy: ClusterFirstWithHostNet
  securityContext:
    runAsUser: 185
  containers:
    - name: executor
      volumeMounts:
        # Spark takes each mount whose name starts with spark-local-dir- as a local directory.
        - {name: spark-local-dir-1, mountPath: /var/lib/spark-local}
  volumes:
    - name: spark-local-dir-1
      hostPath: {path: /var/lib/spark-local, type: Directory}
