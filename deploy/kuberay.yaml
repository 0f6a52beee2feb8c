# The stage with its shards on KubeRay. Edit stage.toml in the ConfigMap below. It needs the
# KubeRay operator, and an image with Ray:
#   docker build -f deploy/Dockerfile --build-arg EXTRAS=fast,msk,ray,registry -t streamminer:ray .
#   kubectl apply -f deploy/kuberay.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: streamminer
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # No shard runs on the head.
      include-dashboard: "false"
      disable-usage-stats: "true"
    template:
      metadata: &member
        labels: {app.kubernetes.io/part-of: streamminer-ray}
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: &user
          runAsNonRoot: true
          runAsUser: 10001
        containers:
          - name: head
            image: streamminer:ray
            env: &environment
              - {name: HOME, value: /tmp}
              - {name: NUMBA_CACHE_DIR, value: /tmp/kernels}
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
              - {name: TPU_VISIBLE_CHIPS, value: ""} # A detected TPU is looked up at the metadata address.
            ports:
              - {name: gcs-server, containerPort: 6379}
            # KubeRay's own probes need Ray's dashboard, which the image lacks.
            readinessProbe: {tcpSocket: {port: 6379}}
            livenessProbe: {tcpSocket: {port: 6379}, initialDelaySeconds: 60}
            resources:
              requests: {cpu: "2", memory: 4Gi}
              limits: {memory: 4Gi}
            volumeMounts:
              - {name: scratch, mountPath: /tmp}
              - {name: shared-mem, mountPath: /dev/shm}
              # Without this file in HOME, the head queries three cloud metadata addresses.
              - name: options
                mountPath: /tmp/ray_bootstrap_config.yaml
                subPath: ray_bootstrap_config.yaml
                readOnly: true
          # The stage needs a local Ray node, so it runs in the head's pod and shares its /tmp.
          - name: stage
            image: streamminer:ray
            args:
              - streamminer
              - run
              - --config=/etc/streamminer/stage.toml
              - --cluster=127.0.0.1:6379
              - --shards=4
            env: *environment
            resources:
              requests: {cpu: "1", memory: 2Gi}
              limits: {memory: 4Gi}
            volumeMounts:
              - {name: options, mountPath: /etc/streamminer, readOnly: true}
              - {name: secrets, mountPath: /run/secrets/streamminer, readOnly: true}
              - {name: scratch, mountPath: /tmp}
              - {name: shared-mem, mountPath: /dev/shm}
        volumes:
          - name: options
            configMap: {name: streamminer-ray}
          - name: secrets
            secret: {secretName: streamminer, optional: true}
          - name: scratch
            emptyDir: {}
          - name: shared-mem
            emptyDir: {medium: Memory}
  workerGroupSpecs:
    - groupName: shards
      replicas: 4
      minReplicas: 4
      maxReplicas: 4
      rayStartParams: {num-cpus: "1", node-manager-port: "6380"}
      template:
        metadata: *member
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          containers:
            - name: shard
              image: streamminer:ray
              env: *environment
              readinessProbe: {tcpSocket: {port: 6380}}
              livenessProbe: {tcpSocket: {port: 6380}, initialDelaySeconds: 60}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamminer-ray
data:
  ray_bootstrap_config.yaml: "{}"
  stage.toml: |
    brokers = "kafka:9092"
    topic = "clicks"
    output_topic = "rules"
    alert_topic = "rule-alerts"

    session = "visitor"
    item = "page"
    time = "time"
    window = "2h"
    every = "5m"
    min_support = "0.5%"

    log_format = "json"
    metrics_host = "0.0.0.0"
    metrics_port = 9464
---
# Whoever reaches Ray's ports can run code there, so only its own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: streamminer-ray
spec:
  podSelector: &members
    matchLabels: {app.kubernetes.io/part-of: streamminer-ray}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: *members}]
    - ports: [{port: 9464}] # The stage's metrics.
