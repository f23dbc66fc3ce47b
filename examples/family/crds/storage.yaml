apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buckets.storage.nimbus.example.org
spec:
  group: storage.nimbus.example.org
  scope: Cluster
  names:
    kind: Bucket
    plural: buckets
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
        description: A bucket of objects.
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
                  versioned:
                    description: Keeps earlier versions of each object.
                    type: boolean
                    default: false
                  expireAfterDays:
                    description: Deletes objects of this age.
                    type: integer
                    minimum: 1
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
                  url:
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
  name: buckets.storage.nimbus.m.example.org
spec:
  group: storage.nimbus.m.example.org
  scope: Namespaced
  names:
    kind: Bucket
    plural: buckets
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
        description: A bucket of objects.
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
                  versioned:
                    description: Keeps earlier versions of each object.
                    type: boolean
                    default: false
                  expireAfterDays:
                    description: Deletes objects of this age.
                    type: integer
                    minimum: 1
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
          status:
            type: object
            properties:
              atProvider:
                type: object
                properties:
                  id:
                    type: string
                  url:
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
  name: volumes.storage.nimbus.example.org
spec:
  group: storage.nimbus.example.org
  scope: Cluster
  names:
    kind: Volume
    plural: volumes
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
        description: A block device.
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
                - sizeGiB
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
                  sizeGiB:
                    description: Its size.
                    type: integer
                    minimum: 1
                    maximum: 16384
                    x-kubernetes-validations:
                    - rule: self >= oldSelf
                      message: a volume cannot shrink
                  class:
                    type: string
                    enum:
                    - standard
                    - fast
                    default: standard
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
                  attachedTo:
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
