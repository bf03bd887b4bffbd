# One server with no backup. To use your own, drop this file and mend farm.toml and the policies.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgresql
spec:
  serviceName: postgresql
  selector:
    matchLabels: {app: postgresql}
  template:
    metadata:
      labels: {app: postgresql}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: postgresql
          image: postgres:17
          env:
            - {name: POSTGRES_USER, value: shellgames}
            - {name: PGDATA, value: /var/lib/postgresql/data/farm}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: shellgames, key: PGPASSWORD}}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1]}
          resources:
            requests: {cpu: 500m}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 32Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: postgresql
spec:
  selector: {app: postgresql}
  ports:
    - {port: 5432}
