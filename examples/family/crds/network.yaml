apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networks.network.nimbus.example.org
spec:
  group: network.nimbus.example.org
  scope: Cluster
  names:
    kind: Network
    plural: networks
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
        description: A private network.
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
                - cidr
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
                  cidr:
                    description: Its range of addresses.
                    type: string
                    pattern: ^\d{1,3}(\.\d{1,3}){3}/\d{1,2}$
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
  name: subnets.network.nimbus.example.org
spec:
  group: network.nimbus.example.org
  scope: Cluster
  names:
    kind: Subnet
    plural: subnets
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
        description: A range of addresses within a Network.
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
                - networkRef
                - cidr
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
                  networkRef:
                    description: The Network that it is part of.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                  cidr:
                    description: A part of the Network's range.
                    type: string
                    pattern: ^\d{1,3}(\.\d{1,3}){3}/\d{1,2}$
                  public:
                    description: Routes it to the internet.
                    type: boolean
                    default: false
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
                  freeAddresses:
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
  name: firewalls.network.nimbus.example.org
spec:
  group: network.nimbus.example.org
  scope: Cluster
  names:
    kind: Firewall
    plural: firewalls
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
        description: The traffic that may enter a Network.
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
                - networkRef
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
                  networkRef:
                    description: The Network that it guards.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                  allow:
                    description: All other traffic is dropped.
                    type: array
                    items:
                      type: object
                      required:
                      - from
                      - port
                      properties:
                        from:
                          type: string
                          pattern: ^\d{1,3}(\.\d{1,3}){3}/\d{1,2}$
                        protocol:
                          type: string
                          enum:
                          - TCP
                          - UDP
                          default: TCP
                        port:
                          type: integer
                          minimum: 1
                          maximum: 65535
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
