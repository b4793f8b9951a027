# Holds churn/ and complaint/, as `churnwatch train` writes them. Every worker reads it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: churnwatch-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 1Gi }
