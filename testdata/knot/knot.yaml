apiVersion: apps/v1
kind: Deployment
metadata: {name: knot}
spec:
  selector: {matchLabels: {app: knot}}
  template:
    metadata: {labels: {app: knot}}
    spec:
      containers:
        - name: knot
          image: kpkg/knot:1
          command: [knotd, -c, /config/knot.conf]
          readinessProbe: {tcpSocket: {port: 5353}, periodSeconds: 1}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: knot}}]
---
# The cluster's DNS asks this address for the zone public.test.
{apiVersion: v1, kind: Service, metadata: {name: knot}, spec: {clusterIP: 10.96.0.54, selector: {app: knot}, ports: [{port: 53, targetPort: 5353}]}}
