# docs/deploy.md says which Secrets this needs, and why each privilege is asked for.
apiVersion: v1
kind: Namespace
metadata:
  name: hutch
  labels:
    # "baseline" forbids the three settings that are marked below.
    pod-security.kubernetes.io/enforce: privileged
---
# For clients.
apiVersion: v1
kind: Service
metadata: {name: hutch, namespace: hutch}
spec:
  selector: {app.kubernetes.io/name: hutch}
  ports:
    - {name: https, port: 443, targetPort: https}
---
# Gives each replica the name by which the others call it.
apiVersion: v1
kind: Service
metadata: {name: nodes, namespace: hutch}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: hutch}
  ports:
    - {name: https, port: 49982}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hutch, namespace: hutch}
spec:
  replicas: 2 # each needs a --peer below
  serviceName: nodes
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: hutch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hutch}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false # Kubernetes unmasks /proc only in a user namespace
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would change the modes of the sandboxes' files.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: hutch
          image: registry.example.com/hutch:0.1.0
          args:
            - --listen=0.0.0.0:49982
            - --domain=hutch.example.com
            - --tls-cert=/run/secrets/hutch/tls.crt
            - --tls-key=/run/secrets/hutch/tls.key
            - --peer-ca=/run/secrets/hutch/ca.crt
            - --node=$(POD_NAME)
            - --peer=hutch-0=https://hutch-0.nodes.hutch.svc:49982
            - --peer=hutch-1=https://hutch-1.nodes.hutch.svc:49982
            - --memory=1G
            - --max-sandboxes=100
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: E2B_API_KEY
              valueFrom:
                secretKeyRef: {name: hutch-key, key: key}
          ports:
            - {name: https, containerPort: 49982}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # The three that let hutch make namespaces, and mount in them.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          # A restart ends every sandbox's processes, so the probes that cause one are patient.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /health}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /health}
            timeoutSeconds: 5
          volumeMounts:
            - {name: state, mountPath: /var/lib/hutch}
            # Not under /etc or /usr, which sandboxes see.
            - {name: tls, mountPath: /run/secrets/hutch, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: hutch-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# Sandboxes' connections leave from the pod, so each --allow needs an egress rule here too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hutch, namespace: hutch}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: hutch}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: hutch}
        - namespaceSelector:
            matchLabels: {hutch-client: "true"}
      ports:
        - {port: 49982}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: hutch}
      ports:
        - {port: 49982}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
