# A field of each sort that a CRD can have.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.types.example.com
spec:
  group: types.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: |-
            A widget.

            This paragraph is left to kubectl explain.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            ref: {type: string}
            spec:
              type: object
              required: [name, group, count, class]
              properties:
                name: {type: string, minLength: 1}
                group: {type: string, description: Empty for the core group.}
                count: {type: integer}
                class: {type: string, default: standard}
                enabled: {type: boolean, default: true}
                replicas: {type: integer, format: int32, default: 1}
                port: {type: integer, format: int32, minimum: 1}
                ratio: {type: number}
                note: {type: string}
                owner: {type: string, nullable: true}
                mode: {type: string, enum: [fast, read-only]}
                medium: {type: string, enum: ["", Memory]}
                since: {type: string, format: date-time}
                caBundle: {type: string, format: byte}
                targetPort: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                size: {x-kubernetes-int-or-string: true, pattern: '^[0-9]+([KMGTPE]i)?$'}
                labels: {type: object, additionalProperties: {type: string}}
                limits: {type: object, additionalProperties: {type: integer, nullable: true}}
                selfSigned: {type: object}
                anything: {x-kubernetes-preserve-unknown-fields: true}
                config:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    level: {type: string}
                manifest: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  properties:
                    data: {type: object, additionalProperties: {type: string}}
                sources:
                  type: array
                  items: &source
                    type: object
                    required: [url]
                    properties:
                      url: {type: string, pattern: '^https://'}
                      weight: {type: integer}
                fallback: *source
                max-age: {type: string}
                maxAge: {type: string}
                otherFields: {type: string}
                "-": {type: string}
                "a,b": {type: string}
            status:
              type: object
              properties:
                ready: {type: boolean}
