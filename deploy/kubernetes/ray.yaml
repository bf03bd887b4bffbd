apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: farm
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    env: &token
      - name: RAY_AUTH_TOKEN
        valueFrom: {secretKeyRef: {name: shellgames, key: RAY_AUTH_TOKEN}}
    securityContext: &confined
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}

  # In every group, a number of TPUs keeps Ray from asking the cloud's metadata service for it.
  # Actors reserve memory, so a node that offers none gets none but its own kind.
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      memory: "0"
      dashboard-host: 127.0.0.1
      resources: '"{\"TPU\": 0}"'
    template:
      metadata: &member
        labels: {shellgames/ray: member}
      spec:
        containers:
          - name: ray
            image: shellgames:cpu
            env: *token
            securityContext: *confined
            resources:
              requests: {cpu: "1"}
              limits: {memory: 4Gi}

  workerGroupSpecs:
    # Grows when a gateway's next Session actor finds no `session` free.
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 32
      rayStartParams:
        resources: '"{\"TPU\": 0, \"session\": 2}"'
      template:
        metadata: *member
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: ray
              image: shellgames:cpu
              env: *token
              securityContext: *confined
              resources:
                limits: {cpu: "2", memory: 4Gi}

    # Grows when a replica of a `vllm:` model finds no GPU free.
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        resources: '"{\"TPU\": 0}"'
      template:
        metadata: *member
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: shellgames:gpu
              env: *token
              securityContext: *confined
              resources:
                limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: 1}

    # Strangers' programs run here, so it has machines of its own. It does not autoscale.
    - groupName: sandbox
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams:
        memory: "0"
        resources: '"{\"TPU\": 0, \"sandbox\": 1}"'
      template:
        metadata: *member
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostUsers: false
          nodeSelector: {shellgames/sandbox: "true"}
          tolerations:
            - {key: shellgames/sandbox, operator: Exists, effect: NoSchedule}
          securityContext: {fsGroup: 10001}
          volumes:
            - {name: socket, emptyDir: {}}
          containers:
            - name: ray
              image: shellgames:cpu
              env: *token
              securityContext: *confined
              volumeMounts: &socket
                - {name: socket, mountPath: /run/sandbox}
              resources:
                limits: {cpu: "1", memory: 2Gi}
            # Another user, without Ray's token.
            - name: sandbox
              image: shellgames:sandbox
              # gVisor makes namespaces and mounts a /proc, which the default profiles forbid.
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: Unconfined}
                appArmorProfile: {type: Unconfined}
                procMount: Unmasked
              volumeMounts: *socket
              resources:
                limits: {cpu: "4", memory: 16Gi}  # for 16 sandboxes
