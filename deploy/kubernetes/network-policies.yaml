# Nothing passes but what a later policy allows.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ray}
spec:
  podSelector: &members
    matchLabels: {shellgames/ray: member}
  ingress:
    - from: [podSelector: *members]
  egress:
    - to: [podSelector: *members]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway}
spec:
  podSelector:
    matchLabels: {app: gateway}
  ingress:
    - ports: [port: 2222]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [port: 9722]
  egress:
    - to:
        - podSelector:
            matchLabels: {app: postgresql}
      ports: [port: 5432]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgresql}
spec:
  podSelector:
    matchLabels: {app: postgresql}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: gateway}
      ports: [port: 5432]
---
# The autoscaler calls the API server, whose address differs from cluster to cluster: add it as `to`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: autoscaler}
spec:
  podSelector:
    matchLabels: {ray.io/node-type: head}
  policyTypes: [Egress]
  egress:
    - ports: [port: 443, port: 6443]
---
# For weights and for an `openai:` server. Private networks and cloud metadata stay out of reach.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: models}
spec:
  podSelector:
    matchExpressions:
      - {key: ray.io/group, operator: In, values: [cpu, gpu]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [port: 443]
