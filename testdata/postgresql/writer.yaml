# A client that writes through the Service all the time, and logs each row that the server accepted.
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  terminationGracePeriodSeconds: 0
  containers:
  - name: main
    image: docker.io/library/postgres:16.14
    env:
    - {name: URL, valueFrom: {secretKeyRef: {name: postgresql, key: url}}}
    - {name: PGCONNECT_TIMEOUT, value: "2"}
    command: [sh, -c, 'n=0; while sleep 0.5; do n=$((n+1)); psql "$URL" -qc "insert into writes values ($n)" 2>/dev/null && echo $n; done']
