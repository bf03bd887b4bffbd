apiVersion: v1
kind: Namespace
metadata:
  name: shellgames
  labels:
    # Only the sandbox group breaks this standard. Without that group, change `warn` to `enforce`.
    pod-security.kubernetes.io/warn: restricted
