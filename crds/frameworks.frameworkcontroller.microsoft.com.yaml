apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: frameworks.frameworkcontroller.microsoft.com
spec:
  group: frameworkcontroller.microsoft.com
  names:
    kind: Framework
    listKind: FrameworkList
    plural: frameworks
    singular: framework
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Result
      type: string
      jsonPath: .status.attemptStatus.completionStatus.phrase
    - name: Attempt
      type: integer
      jsonPath: .status.attemptStatus.id
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Execution
      type: string
      jsonPath: .spec.executionType
      priority: 1
    - name: Code
      type: integer
      jsonPath: .status.attemptStatus.completionStatus.code
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        required:
        - metadata
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
          spec:
            properties:
              description:
                type: string
              executionType:
                enum:
                - Create
                - Start
                - Stop
                type: string
              retryPolicy:
                properties:
                  fancyRetryPolicy:
                    description: Always retry transient failures, at no cost, and never retry permanent ones.
                    type: boolean
                  maxRetryCount:
                    description: Retries after a failure; -1 is unlimited, and -2 retries successes too.
                    minimum: -2
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              taskRoles:
                items:
                  properties:
                    name:
                      pattern: ^[a-z0-9]{1,63}$
                      type: string
                    taskNumber:
                      maximum: 10000
                      minimum: 0
                      type: integer
                    frameworkAttemptCompletionPolicy:
                      properties:
                        minFailedTaskCount:
                          description: This many failed tasks of the role fail the attempt; below 1, none do.
                          minimum: -1
                          type: integer
                        minSucceededTaskCount:
                          description: This many succeeded tasks of the role end the attempt; below 1, none do.
                          minimum: -1
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    task:
                      properties:
                        retryPolicy:
                          properties:
                            fancyRetryPolicy:
                              description: Always retry transient failures, at no cost, and never retry permanent
                                ones.
                              type: boolean
                            maxRetryCount:
                              description: Retries after a failure; -1 is unlimited, and -2 retries successes too.
                              minimum: -2
                              type: integer
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        podGracefulDeletionTimeoutSec:
                          maximum: 315360000
                          minimum: 0
                          type: integer
                          description: Force-delete a pod that is still there this long after its grace period.
                        pod:
                          description: A pod template.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - pod
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - task
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
            nullable: true
