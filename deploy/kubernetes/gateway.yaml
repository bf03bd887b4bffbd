apiVersion: apps/v1
kind: StatefulSet  # each gateway keeps its event log, captures and recordings
metadata:
  name: gateway
spec:
  serviceName: gateway
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway, shellgames/ray: member}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: gateway
          image: shellgames:cpu
          args: [serve, --config, /etc/shellgames/farm.toml]
          env:
            # Below the volume's root, which the pod's user does not own.
            - {name: SHELLGAMES_DATA_DIR, value: /var/lib/shellgames/data}
            - {name: XDG_CACHE_HOME, value: /var/lib/shellgames/cache}
          envFrom:
            - secretRef: {name: shellgames}
          ports:
            - {name: ssh, containerPort: 2222}
            - {name: metrics, containerPort: 9722}
          startupProbe:  # the first start waits for Ray's workers
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1"}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /var/lib/shellgames}
            - {name: farm, mountPath: /etc/shellgames}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: farm, configMap: {name: farm}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 16Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: ssh
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local  # keeps the visitor's address
  sessionAffinity: ClientIP  # a view has one writer at a time
  selector: {app: gateway}
  ports:
    - {name: ssh, port: 22, targetPort: ssh}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # an overloaded gateway is still to be scraped
  selector: {app: gateway}
  ports:
    - {name: metrics, port: 9722}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: gateway}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 3600}  # a gateway that goes hangs up on its visitors
