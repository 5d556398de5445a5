# The values of a puppet named NAME that binds to rabbitmq, and keeps a pod with the binding's login.
install:
- need: rabbitmq
- apply: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: NAME}
    spec:
      selector: {matchLabels: {app: NAME}}
      template:
        metadata: {labels: {app: NAME}}
        spec:
          terminationGracePeriodSeconds: 0
          containers:
          - name: main
            image: docker.io/kpkg/amqpclient:1
            command: [sleep, "3600"]
            envFrom: [{secretRef: {name: binding.rabbitmq.NAME}}]
