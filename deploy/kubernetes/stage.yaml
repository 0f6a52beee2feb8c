apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamminer
  labels: {app.kubernetes.io/name: streamminer}
spec:
  replicas: 2 # One leads and one stands by.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: streamminer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamminer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set variables that start with STREAMMINER_.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: streamminer}
      containers:
        - name: stage
          image: streamminer
          args: [streamminer, run, --config, /etc/streamminer/stage.toml]
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: options, mountPath: /etc/streamminer, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/streamminer, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: options
          configMap: {name: streamminer}
        - name: secrets
          secret: {secretName: streamminer, optional: true}
        - name: scratch
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamminer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: streamminer}
---
# For Prometheus to find every instance, also one that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: streamminer
  labels: {app.kubernetes.io/name: streamminer}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamminer}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
