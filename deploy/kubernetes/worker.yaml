apiVersion: apps/v1
kind: Deployment
metadata:
  name: churnwatch-worker
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: churnwatch }
  strategy:
    # Each worker that joins or leaves moves partitions, whose state must then be loaded.
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: churnwatch }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add CHURNWATCH_* variables
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: churnwatch }
      containers:
        - name: worker
          image: churnwatch-worker
          env:
            - { name: CHURNWATCH_CONFIG, value: /etc/churnwatch/churnwatch.toml }
          envFrom:
            - secretRef: { name: churnwatch }
          ports:
            - { name: web, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /health/live, port: web }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health/live, port: web }
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: { path: /health/ready, port: web }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/churnwatch, readOnly: true }
            - { name: tls, mountPath: /etc/churnwatch-tls, readOnly: true }
            - { name: models, mountPath: /models, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: churnwatch } }
        - { name: tls, secret: { secretName: churnwatch-tls, optional: true } }
        - { name: models, persistentVolumeClaim: { claimName: churnwatch-models, readOnly: true } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: churnwatch
spec:
  selector: { app.kubernetes.io/name: churnwatch }
  ports:
    - { name: web, port: 8080, targetPort: web }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: churnwatch-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: churnwatch }
