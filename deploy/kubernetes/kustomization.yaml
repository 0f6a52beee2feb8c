# Edit stage.toml, name your image below, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [stage.yaml]
configMapGenerator:
  - name: streamminer
    files: [stage.toml]
images:
  - name: streamminer
    newName: streamminer
    newTag: 0.2.0
