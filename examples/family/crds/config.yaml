apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigs.nimbus.example.org
spec:
  group: nimbus.example.org
  scope: Cluster
  names:
    kind: ProviderConfig
    plural: providerconfigs
    categories:
    - crossplane
    - provider
    - nimbus
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PROJECT
      type: string
      jsonPath: .spec.project
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: How the providers sign in to Nimbus.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - project
            - credentials
            properties:
              project:
                description: The Nimbus project that resources are created in.
                type: string
              credentials:
                type: object
                required:
                - source
                properties:
                  source:
                    type: string
                    enum:
                    - Secret
                    - InjectedIdentity
                  secretRef:
                    type: object
                    required:
                    - namespace
                    - name
                    - key
                    properties:
                      namespace:
                        type: string
                      name:
                        type: string
                      key:
                        type: string
          status:
            type: object
            properties:
              users:
                description: How many resources use it.
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigusages.nimbus.example.org
spec:
  group: nimbus.example.org
  scope: Cluster
  names:
    kind: ProviderConfigUsage
    plural: providerconfigusages
    categories:
    - crossplane
    - provider
    - nimbus
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: CONFIG
      type: string
      jsonPath: .providerConfigRef.name
    - name: RESOURCE
      type: string
      jsonPath: .resourceRef.name
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Records that a resource uses a ProviderConfig.
        type: object
        required:
        - providerConfigRef
        - resourceRef
        properties:
          providerConfigRef:
            type: object
            required:
            - name
            properties:
              name:
                type: string
          resourceRef:
            type: object
            required:
            - apiVersion
            - kind
            - name
            properties:
              apiVersion:
                type: string
              kind:
                type: string
              name:
                type: string
