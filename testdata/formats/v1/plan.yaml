# A plan saved by kpkg. Review it, and run it with `kpkg apply FILE`. Don't edit it.
planFormat: 1
id: 3f4b04f6
kpkg: devel
saved: 2027-01-02T10:20:23Z
cluster:
  context: prod
  server: https://prod.example.com
  id: 0b7c2f64-5a1e-4c53-9d0e-3f6a8e21c7b9
  endpoint: 3f6a8e21c7b9
command:
  name: install
  arguments:
    - app
  flags:
    - name: set
      value: word=hello
    - name: set
      value: motto
      withheld: true
  namespace: test
changes:
  - name: lib
    namespace: test
    operation: install
    package: lib
    to: 1.0.0-1
    source: test
    version: 1.0.0
    objects:
      - action: create
        kind: ConfigMap
        namespace: test
        name: lib
        diff: |
          @@ -0,0 +1,12 @@
          +apiVersion: v1
          +data:
          +  word: ""
          +kind: ConfigMap
          +metadata:
          +  annotations:
          +    kpkg.dev/owner: test/lib
          +    secret-digest: ***
          +  labels:
          +    kpkg.dev/instance: lib
          +  name: lib
          +  namespace: test
      - action: create
        kind: Secret
        namespace: test
        name: lib
        diff: |
          @@ -0,0 +1,11 @@
          +apiVersion: v1
          +data:
          +  motto: '***'
          +kind: Secret
          +metadata:
          +  annotations:
          +    kpkg.dev/owner: test/lib
          +  labels:
          +    kpkg.dev/instance: lib
          +  name: lib
          +  namespace: test
    inputsSeal: 6ef63a32728a86b63f2aedc8a177c052
    contentSeal: 81826546c230014a4d0851d67a7cc7a1
  - name: app
    namespace: test
    operation: install
    package: app
    to: 1.0.0-1
    source: test
    version: 1.0.0
    objects:
      - action: create
        kind: ConfigMap
        namespace: test
        name: app
        diff: |
          @@ -0,0 +1,12 @@
          +apiVersion: v1
          +data:
          +  word: hello
          +kind: ConfigMap
          +metadata:
          +  annotations:
          +    kpkg.dev/owner: test/app
          +    secret-digest: ***
          +  labels:
          +    kpkg.dev/instance: app
          +  name: app
          +  namespace: test
      - action: create
        kind: Secret
        namespace: test
        name: app
        diff: |
          @@ -0,0 +1,11 @@
          +apiVersion: v1
          +data:
          +  motto: '***'
          +kind: Secret
          +metadata:
          +  annotations:
          +    kpkg.dev/owner: test/app
          +  labels:
          +    kpkg.dev/instance: app
          +  name: app
          +  namespace: test
    inputsSeal: 0fd1cfe51f91be2e863e764b606211aa
    contentSeal: 7dff17fcbec53cd04e8c53aa5d0be6fe
salt: EJ5WPMSWBZWHLVA3YHTT325USA
checksum: sha256:0879eef889387a12885635a2f91ca5b83aa1200258f06c7869ea657cfbe0e5cd
