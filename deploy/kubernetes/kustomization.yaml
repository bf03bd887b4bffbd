# kubectl apply -k deploy/kubernetes. docs/deployment.md says what must be there first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shellgames
resources: [namespace.yaml, ray.yaml, gateway.yaml, postgresql.yaml, network-policies.yaml]
configMapGenerator:
  - {name: farm, files: [farm.toml]}
images:
  - {name: shellgames, newName: registry.example/shellgames}  # your registry
