# NOT RUN: this manifest has not been applied to a cluster, and no test covers it.
#
# Two replicas on a PostgreSQL of yours. Set `image` to where you pushed deploy/Dockerfile's, end TLS at an ingress
# that passes WebSockets to the service's /acp, and make a secret with MM_TOKEN, DATABASE_URL and OPENAI_API_KEY:
#
#   kubectl create secret generic mm --from-env-file=secrets.env
apiVersion: v1
kind: ConfigMap
metadata:
  name: mm
data:
  agent.yaml: |
    name: assistant
    model: openai/gpt-5
    system: You are a helpful assistant.
    store: ${DATABASE_URL}
    limits: {seconds: 300}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mm
spec:
  replicas: 2
  selector:
    matchLabels: {app: mm}
  template:
    metadata:
      labels: {app: mm}
    spec:
      # Longer than `limits.seconds`, so that running turns finish.
      terminationGracePeriodSeconds: 330
      # The pod's pause process then reaps what tools leave behind.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mm
          image: mm
          ports:
            - {name: acp, containerPort: 8700}
          envFrom:
            - secretRef: {name: mm}
          readinessProbe:
            httpGet: {path: /healthz, port: acp}
            periodSeconds: 2
          # Not /healthz, which fails while the last turns finish.
          livenessProbe:
            tcpSocket: {port: acp}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: agent, mountPath: /etc/mm, readOnly: true}
            - {name: work, mountPath: /srv/work}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: agent, configMap: {name: mm}}
        # Each replica has its own. If tools keep files, claim a ReadWriteMany volume instead.
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: mm
spec:
  selector: {app: mm}
  ports:
    - {name: acp, port: 8700, targetPort: acp}
