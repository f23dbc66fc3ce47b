apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instances.database.nimbus.example.org
spec:
  group: database.nimbus.example.org
  scope: Cluster
  names:
    kind: Instance
    plural: instances
    categories:
    - crossplane
    - managed
    - nimbus
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: READY
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].status
    - name: REGION
      type: string
      jsonPath: .spec.forProvider.region
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A database server.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - forProvider
            properties:
              forProvider:
                type: object
                required:
                - region
                - engine
                properties:
                  region:
                    description: Where it runs.
                    type: string
                    enum:
                    - north-1
                    - north-2
                    - south-1
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: region cannot be changed
                  engine:
                    type: string
                    enum:
                    - postgres
                    - mysql
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: engine cannot be changed
                  size:
                    type: string
                    enum:
                    - small
                    - medium
                    - large
                    default: small
                  backupDays:
                    description: How long backups are kept.
                    type: integer
                    minimum: 0
                    maximum: 35
                    default: 7
                  subnetRef:
                    description: The Subnet that it listens in.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
              providerConfigRef:
                description: The ProviderConfig with the credentials to use.
                type: object
                required:
                - name
                properties:
                  name:
                    type: string
                default:
                  name: default
              deletionPolicy:
                description: Whether the cloud resource goes when this object does.
                type: string
                enum:
                - Delete
                - Orphan
                default: Delete
          status:
            type: object
            properties:
              atProvider:
                type: object
                properties:
                  id:
                    type: string
                  endpoint:
                    type: string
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
  name: snapshots.database.nimbus.example.org
spec:
  group: database.nimbus.example.org
  scope: Cluster
  names:
    kind: Snapshot
    plural: snapshots
    categories:
    - crossplane
    - managed
    - nimbus
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: READY
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].status
    - name: REGION
      type: string
      jsonPath: .spec.forProvider.region
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A copy of an Instance at one moment.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - forProvider
            properties:
              forProvider:
                type: object
                required:
                - region
                - instanceRef
                properties:
                  region:
                    description: Where it runs.
                    type: string
                    enum:
                    - north-1
                    - north-2
                    - south-1
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: region cannot be changed
                  instanceRef:
                    description: The Instance to copy.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
              providerConfigRef:
                description: The ProviderConfig with the credentials to use.
                type: object
                required:
                - name
                properties:
                  name:
                    type: string
                default:
                  name: default
              deletionPolicy:
                description: Whether the cloud resource goes when this object does.
                type: string
                enum:
                - Delete
                - Orphan
                default: Delete
          status:
            type: object
            properties:
              atProvider:
                type: object
                properties:
                  id:
                    type: string
                  takenAt:
                    type: string
                    format: date-time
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
