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
    - name: Message
      type: string
      jsonPath: .status.attemptStatus.message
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
                  backoff:
                    properties:
                      delaySec:
                        description: The wait before the first retry.
                        maximum: 315360000
                        minimum: 1
                        type: integer
                      factor:
                        description: Each wait is this many times the last; default 2.
                        maximum: 100
                        minimum: 1
                        type: number
                      maxDelaySec:
                        maximum: 315360000
                        minimum: 1
                        type: integer
                        description: The longest wait; default 3600, or delaySec if that is more.
                      jitter:
                        description: The share of a wait that may be taken off at random.
                        maximum: 1
                        minimum: 0
                        type: number
                    required:
                    - delaySec
                    type: object
                    description: Waits between retries.
                    x-kubernetes-preserve-unknown-fields: true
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
                    dependsOn:
                      description: The role gets no pods until these hold.
                      items:
                        properties:
                          name:
                            description: A role that is listed earlier.
                            type: string
                          status:
                            enum:
                            - Ready
                            - Complete
                            type: string
                        required:
                        - name
                        - status
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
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
                            backoff:
                              properties:
                                delaySec:
                                  description: The wait before the first retry.
                                  maximum: 315360000
                                  minimum: 1
                                  type: integer
                                factor:
                                  description: Each wait is this many times the last; default 2.
                                  maximum: 100
                                  minimum: 1
                                  type: number
                                maxDelaySec:
                                  maximum: 315360000
                                  minimum: 1
                                  type: integer
                                  description: The longest wait; default 3600, or delaySec if that is more.
                                jitter:
                                  description: The share of a wait that may be taken off at random.
                                  maximum: 1
                                  minimum: 0
                                  type: number
                              required:
                              - delaySec
                              type: object
                              description: Waits between retries.
                              x-kubernetes-preserve-unknown-fields: true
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
              suspend:
                description: Release the pods, and start afresh when this is false again.
                type: boolean
              failureRules:
                description: What a task's failure leads to; the first match wins.
                items:
                  properties:
                    action:
                      enum:
                      - RetryTask
                      - RetryFramework
                      - FailTask
                      - FailFramework
                      - Count
                      type: string
                    roles:
                      description: 'Default: all roles.'
                      items:
                        type: string
                      type: array
                    onExitCodes:
                      properties:
                        containerName:
                          description: 'Default: any container.'
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          type: string
                        values:
                          items:
                            maximum: 255
                            minimum: 1
                            type: integer
                          maxItems: 255
                          minItems: 1
                          type: array
                      required:
                      - values
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    onReasons:
                      description: A pod's or container's reason, or a completion code's phrase.
                      items:
                        maxLength: 316
                        minLength: 1
                        type: string
                      maxItems: 100
                      type: array
                    onPodConditions:
                      description: Types of pod condition, one of which is True.
                      items:
                        maxLength: 316
                        minLength: 1
                        type: string
                      maxItems: 100
                      type: array
                  required:
                  - action
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 100
                type: array
              activeDeadlineSec:
                maximum: 315360000
                minimum: 1
                type: integer
                description: Fail for good this long after the start, or the last resumption.
              pendingTimeoutSec:
                maximum: 315360000
                minimum: 1
                type: integer
                description: Fail a task whose pod has not started in this time.
              completedRetainSec:
                maximum: 315360000
                minimum: 0
                type: integer
                description: Delete the Framework this long after it completes.
              service:
                description: Give each task the DNS name <role>-<index>.<framework>.
                type: boolean
              torch:
                properties:
                  roles:
                    description: 'The roles whose tasks are nodes, in order of rank; default: all.'
                    items:
                      type: string
                    type: array
                  port:
                    description: The master's port on a cluster; default 29500.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  procsPerNode:
                    maximum: 1024
                    minimum: 1
                    type: integer
                    description: torchrun's --nproc-per-node.
                type: object
                description: Set torchrun's variables. It implies `service`.
                x-kubernetes-preserve-unknown-fields: true
              podGroup:
                properties:
                  provider:
                    enum:
                    - SchedulerPlugins
                    - Volcano
                    type: string
                  minMember:
                    minimum: 1
                    type: integer
                    description: 'How many pods must fit before any is placed; default: all.'
                  scheduleTimeoutSec:
                    maximum: 315360000
                    minimum: 1
                    type: integer
                    description: SchedulerPlugins only.
                  queue:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: Volcano only.
                  priorityClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: Volcano only.
                required:
                - provider
                type: object
                description: Have the pods scheduled all together or not at all.
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
            nullable: true
