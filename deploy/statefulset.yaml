# Three brokers on Kubernetes 1.28 or later. Set the image, and then:
#
#   kubectl apply -f deploy/statefulset.yaml
#
# After a later change, apply it again and run deploy/roll.sh, which replaces the pods.
#
# Clients inside the Kubernetes cluster connect to millrace:9092. Nothing is encrypted, and nobody logs in.

# Gives each broker a name of its own, which must resolve while it catches up and while it hands its partitions over.
apiVersion: v1
kind: Service
metadata:
  name: millrace
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: millrace}
  ports:
    - {name: kafka, port: 9092}
    - {name: quorum, port: 9093}
    - {name: http, port: 9404}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: millrace
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: millrace
spec:
  serviceName: millrace
  replicas: 3
  podManagementPolicy: Parallel # a quorum needs most of its voters before any pod is ready
  # A rolling update ignores the disruption budget, and with Parallel also a lower pod that is down. roll.sh heeds both.
  updateStrategy: {type: OnDelete}
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: millrace}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9404"
    spec:
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named kafka would add KAFKA_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: millrace}
      containers:
        - name: millrace
          image: registry.example.com/millrace:latest # where you pushed the result of `make image`
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: KAFKA_NODE_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://$(POD_NAME).millrace.$(POD_NAMESPACE).svc:9092
            - name: KAFKA_LISTENERS
              value: PLAINTEXT://:9092,CONTROLLER://:9093
            - name: KAFKA_CONTROLLER_LISTENER_NAMES
              value: CONTROLLER
            - name: KAFKA_PROCESS_ROLES
              value: broker,controller
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS # further pods are brokers, and do not vote
              value: >-
                0@millrace-0.millrace.$(POD_NAMESPACE).svc:9093,
                1@millrace-1.millrace.$(POD_NAMESPACE).svc:9093,
                2@millrace-2.millrace.$(POD_NAMESPACE).svc:9093
            - name: KAFKA_LOG_DIRS # below the volume's root, which holds lost+found
              value: /var/lib/kafka/data/logs
            - name: KAFKA_DEFAULT_REPLICATION_FACTOR
              value: "3"
            - name: KAFKA_MIN_INSYNC_REPLICAS
              value: "2"
            - name: MILLRACE_LOG_FORMAT
              value: json
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: quorum, containerPort: 9093}
            - {name: http, containerPort: 9404}
          livenessProbe: # answers during recovery too, however long that takes
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe: # evictions, and so updates, wait until every replica here has caught up, and the voter votes
            httpGet: {path: "/readyz?in-sync", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: # the broker's own limits shrink to fit, and the page cache counts too
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
