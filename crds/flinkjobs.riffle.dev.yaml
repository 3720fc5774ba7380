# Generated from crds/src by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flinkjobs.riffle.dev
spec:
  group: riffle.dev
  names:
    kind: FlinkJob
    plural: flinkjobs
    shortNames:
    - fj
    singular: flinkjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.jobStatus.state
      name: State
      type: string
    - jsonPath: .status.runningTasks
      name: Tasks
      type: string
    - jsonPath: .status.regionCount
      name: Regions
      type: integer
    - jsonPath: .status.jobStatus.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.lifecycleState
      name: Lifecycle
      priority: 1
      type: string
    - jsonPath: .status.revision.number
      name: Revision
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A stream job written with Riffle, run by one JobManager and its TaskManagers.
        properties:
          spec:
            description: >-
              The job to run. An edit that changes its pods starts a new revision, which goes
              on from the job's state as `job.upgradeMode` says.
            properties:
              autoscaler:
                description: Sizes the job to its load. A change restarts nothing.
                nullable: true
                properties:
                  adviceOnly:
                    default: false
                    description: Whether it only says what it would do.
                    type: boolean
                  catchUpTime:
                    description: How soon a backlog should be worked off. Unset, it is `5m`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  enabled:
                    default: false
                    description: Whether it runs. When it is turned off, the job returns to `job.parallelism`.
                    type: boolean
                  maxParallelism:
                    description: >-
                      The greatest parallelism. Unset, it is the job's number of key groups, or what
                      `taskManager.replicas` allows.
                    format: int32
                    maximum: 32768.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  metricsWindow:
                    description: >-
                      How long the load is measured for a decision. Each half of it should span a few
                      heartbeats and, with durable edges, a few checkpoints. Unset, it is `40s`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  minParallelism:
                    description: The least parallelism. Unset, it is 1.
                    format: int32
                    maximum: 32768.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  scaleDownDelay:
                    description: >-
                      How long a lower parallelism must have been enough before the job gets it.
                      Unset, it is `5m`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  targetUtilization:
                    description: The share of its time that the busiest task should be busy. Unset, it is 0.7.
                    format: double
                    maximum: 0.95
                    minimum: 0.1
                    nullable: true
                    type: number
                type: object
              flinkConfiguration:
                description: >-
                  Configuration under Flink's keys, flat or nested. Values may be strings,
                  numbers or booleans. `execution.checkpointing.dir` cannot change once the job has run.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: >-
                  The image whose entrypoint is the job's binary. With `job.sql` it may be left
                  out, for the chart's SQL image.
                maxLength: 1024
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be an image reference, with no spaces
                  rule: self.matches('^[!-~]+$')
              imagePullPolicy:
                description: "When to pull the image: Always, IfNotPresent or Never. Unset, Kubernetes' default applies."
                enum:
                - Always
                - IfNotPresent
                - Never
                nullable: true
                type: string
              job:
                default:
                  allowNonRestoredState: false
                  parallelism: 1
                  state: running
                  upgradeMode: last-state
                description: The job's arguments, parallelism and state.
                properties:
                  allowNonRestoredState:
                    default: false
                    description: Whether state may be dropped when no operator has its uid any more.
                    type: boolean
                  args:
                    description: "The arguments of the job's binary. They are passed as written: `$(NAME)` is not expanded."
                    items:
                      type: string
                    type: array
                  initialSavepointPath:
                    description: >-
                      The savepoint that the job first starts from. Later changes take effect only
                      with `savepointRedeployNonce`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  keepFailedPods:
                    description: "How long a FAILED job keeps its pods, and with them its logs and its web page. Unset, it is an hour; `0s` releases them at once. So does `state: suspended`."
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  parallelism:
                    default: 1
                    description: "The parallelism of operators that set none. `kubectl scale` sets it. An edit of only this rescales the job in place: it keeps its pods and its state, whatever the `upgradeMode`."
                    format: int32
                    maximum: 32768.0
                    minimum: 1.0
                    type: integer
                  savepointRedeployNonce:
                    description: >-
                      Set it to another number to drop the job's state and start again from
                      `initialSavepointPath`. What was written since that savepoint is written again.
                    format: int64
                    nullable: true
                    type: integer
                  sql:
                    description: "A script of Flink's SQL, which is the job. `${NAME}` in the value of a table's option is that variable of the pod's environment: use it for passwords."
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  state:
                    default: running
                    description: >-
                      running or suspended. A suspended job stops at a last checkpoint and releases
                      its pods; it resumes from that checkpoint.
                    enum:
                    - running
                    - suspended
                    type: string
                  upgradeMode:
                    default: last-state
                    description: >-
                      What becomes of the job's state when an edit changes its pods. With last-state,
                      the job stops at a last checkpoint and goes on from it; savepoint keeps that as
                      a savepoint too; stateless drops the state.
                    enum:
                    - last-state
                    - savepoint
                    - stateless
                    type: string
                type: object
                x-kubernetes-validations:
                - message: savepointRedeployNonce needs initialSavepointPath
                  rule: "!has(self.savepointRedeployNonce) || has(self.initialSavepointPath)"
              jobManager:
                default:
                  journalVolume:
                    size: 1Gi
                description: The JobManager's pod.
                properties:
                  journalVolume:
                    default:
                      size: 1Gi
                    description: >-
                      The volume that holds the journal and all state when
                      `execution.checkpointing.dir` is not set. It is deleted with the FlinkJob. These fields cannot change; to
                      grow the volume, edit its claim.
                    properties:
                      size:
                        default: 1Gi
                        description: The size to request.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size, such as 1Gi
                          rule: isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))
                      storageClassName:
                        description: The StorageClass. Unset, it is the cluster's default.
                        maxLength: 253
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: cannot change; to grow the volume, edit its PersistentVolumeClaim
                      rule: self == oldSelf
                  podTemplate:
                    description: A pod template that is merged over `spec.podTemplate`.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resources:
                    description: The resources of the main container.
                    nullable: true
                    properties:
                      claims:
                        description: >-
                          Claims lists the names of resources, defined in spec.resourceClaims, that are
                          used by this container. This is an alpha field and requires enabling the
                          DynamicResourceAllocation feature gate. This field is immutable. It can only be set for
                          containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: >-
                                Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                where this field is used. It makes that resource available inside a container.
                              type: string
                            request:
                              description: >-
                                Request is the name chosen for a request in the referenced claim. If empty,
                                everything from the claim is made available, otherwise only the result of this
                                request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          description: A quantity, such as 0.5, 500m or 2Gi.
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                      requests:
                        additionalProperties:
                          description: A quantity, such as 0.5, 500m or 2Gi.
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                    type: object
                type: object
              networkPolicy:
                description: >-
                  If set, even to `{}`, a NetworkPolicy admits to the job's pods only each other,
                  the operator and `allowFrom`. A change restarts nothing.
                nullable: true
                properties:
                  allowFrom:
                    description: "Peers, as in a NetworkPolicy, that may reach the REST and metrics ports: Prometheus, say, or an ingress."
                    items:
                      description: >-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain
                        combinations of fields are allowed
                      properties:
                        ipBlock:
                          description: >-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: >-
                                cidr is a string representing the IPBlock Valid examples are "192.168.1.0/24"
                                or "2001:db8::/64"
                              type: string
                            except:
                              description: >-
                                except is a slice of CIDRs that should not be included within an IPBlock Valid
                                examples are "192.168.1.0/24" or "2001:db8::/64" Except values will be rejected
                                if they are outside the cidr range
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: >-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field
                            follows standard label selector semantics; if present but empty, it selects all
                            namespaces. If podSelector is also set, then the NetworkPolicyPeer as a whole
                            selects the pods matching podSelector in the namespaces selected by namespaceSelector.
                            Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        podSelector:
                          description: >-
                            podSelector is a label selector which selects pods. This field follows standard
                            label selector semantics; if present but empty, it selects all pods. If
                            namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects the pods
                            matching podSelector in the Namespaces selected by NamespaceSelector. Otherwise it
                            selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                      type: object
                    type: array
                type: object
              podTemplate:
                description: >-
                  A pod template for both roles. The job runs in the container
                  `flink-main-container`. Containers, volumes and env are merged by name. It may be written as a
                  whole Pod, with `apiVersion` and `kind`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              restartNonce:
                description: >-
                  Set it to another number to restart the job with the same spec, as an upgrade
                  would.
                format: int64
                nullable: true
                type: integer
              savepoints:
                description: >-
                  Periodic savepoints, their retention, and a savepoint on deletion. A change
                  restarts nothing.
                nullable: true
                properties:
                  deletionTimeout:
                    description: >-
                      How long a deletion waits for that savepoint before it goes on without. Unset,
                      it is `5m`. Output that is not committed holds it for longer, unless
                      `upgrade.allowUncommittedOutput` is set.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  interval:
                    description: >-
                      The time from one periodic savepoint to the next, such as `6h`. Unset, none are
                      taken.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  maxAge:
                    description: >-
                      How long to keep a periodic savepoint, such as `7d`. The newest is always kept.
                      Unset, there is no limit.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 90s, 30m, 6h or 7d
                      rule: self.matches('^([0-9]+ ?[a-zA-Z]+)+$')
                  maxCount:
                    description: >-
                      How many periodic savepoints to keep. Older ones are deleted with their files.
                      Unset, there is no limit.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  onDeletion:
                    default: false
                    description: Whether deleting the FlinkJob first stops the job with a savepoint.
                    type: boolean
                  path:
                    description: "Where these savepoints' folders are made: an absolute path in the JobManager's pod, or a URL. Unset, it is `execution.checkpointing.savepoint-dir`, or else `savepoints` in the job's folder."
                    maxLength: 1024
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an absolute path or a URL, such as s3://bucket/savepoints
                      rule: self.matches('^(/|[a-zA-Z][a-zA-Z0-9+.-]*:/)')
                type: object
              serviceAccount:
                description: >-
                  The service account of the job's pods. They need no access to the Kubernetes
                  API, and mount its token only if a pod template sets `automountServiceAccountToken`.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              taskManager:
                default: {}
                description: The TaskManagers' pods.
                properties:
                  podTemplate:
                    description: A pod template that is merged over `spec.podTemplate`.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    description: >-
                      The number of TaskManagers. Unset, it is what the job's plan needs at
                      `taskmanager.numberOfTaskSlots` each. More are spares, which take over from a lost one at
                      once.
                    format: int32
                    maximum: 32768.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  resources:
                    description: The resources of the main container.
                    nullable: true
                    properties:
                      claims:
                        description: >-
                          Claims lists the names of resources, defined in spec.resourceClaims, that are
                          used by this container. This is an alpha field and requires enabling the
                          DynamicResourceAllocation feature gate. This field is immutable. It can only be set for
                          containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: >-
                                Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                                where this field is used. It makes that resource available inside a container.
                              type: string
                            request:
                              description: >-
                                Request is the name chosen for a request in the referenced claim. If empty,
                                everything from the claim is made available, otherwise only the result of this
                                request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          description: A quantity, such as 0.5, 500m or 2Gi.
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        description: "Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                      requests:
                        additionalProperties:
                          description: A quantity, such as 0.5, 500m or 2Gi.
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        description: "Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/"
                        type: object
                    type: object
                  stateVolume:
                    description: >-
                      Each pod's volume for state that exceeds its managed memory. It goes with the
                      pod, and holds nothing that recovery needs. Unset, it is an emptyDir without a
                      limit.
                    nullable: true
                    properties:
                      size:
                        description: >-
                          The size to request or, for an emptyDir, the limit beyond which the pod is
                          evicted.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size, such as 20Gi
                          rule: isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))
                      storageClassName:
                        description: >-
                          The StorageClass of a generic ephemeral volume. Unset, the volume is an
                          emptyDir on the node's own disk.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - size
                    type: object
                type: object
              tls:
                description: >-
                  If set, even to `{}`, every connection between the job's pods, and from the
                  operator, is mutual TLS. The job's binary needs the cargo feature `tls`. A change is
                  an upgrade.
                nullable: true
                properties:
                  secretName:
                    description: >-
                      A Secret with `ca.crt`, `tls.crt` and `tls.key`. The certificate must be valid,
                      as a server and as a client, for `NAME-jobmanager.NAMESPACE.svc`. Unset, the
                      operator makes one for the job and renews it.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                type: object
              upgrade:
                default:
                  preflight: true
                  rollback: true
                description: The safeguards of an upgrade. Changing them restarts nothing.
                properties:
                  allowUncommittedOutput:
                    description: >-
                      Whether a suspension, a deletion with a savepoint, or an upgrade that drops the
                      state goes on although output of a completed checkpoint is not committed. Once
                      the state is dropped, that output is lost.
                    type: boolean
                  preflight:
                    default: true
                    description: >-
                      Whether a changed spec must first show, in a pod of its own, that its image
                      starts, its graph builds and the job's state fits it. The running revision carries
                      on meanwhile.
                    type: boolean
                  readinessTimeout:
                    description: >-
                      How long a revision has to become STABLE, as in `90s` or `10 min`. Unset, it is
                      five minutes more than `execution.checkpointing.interval`.
                    maxLength: 32
                    nullable: true
                    type: string
                  rollback:
                    default: true
                    description: >-
                      Whether a revision that fails, or is not STABLE after `readinessTimeout`, is
                      replaced by the last stable spec, with the job's state.
                    type: boolean
                  stopTimeout:
                    description: >-
                      How long the running revision has for its last checkpoint or savepoint, and to
                      commit it. After that, the job goes on from its latest checkpoints. Unset, it is
                      five minutes.
                    maxLength: 32
                    nullable: true
                    type: string
                type: object
            type: object
            x-kubernetes-validations:
            - message: set image, or job.sql
              rule: has(self.image) || (has(self.job) && has(self.job.sql))
          status:
            default:
              observedGeneration: -1
            description: >-
              What the job is doing. Totals are complete; lists are capped, and keep troubled
              regions.
            nullable: true
            properties:
              autoscaler:
                description: What `spec.autoscaler` has decided.
                nullable: true
                properties:
                  ceiling:
                    description: Set after a step that did not help, or that got no pods.
                    nullable: true
                    properties:
                      parallelism:
                        description: That parallelism.
                        format: int32
                        type: integer
                      until:
                        description: When it may try again.
                        format: date-time
                        type: string
                    required:
                    - parallelism
                    - until
                    type: object
                  decisions:
                    description: Its latest decisions, oldest first.
                    items:
                      description: One decision of the autoscaler. Each is an Event too.
                      properties:
                        capacity:
                          description: >-
                            The records a second that the job could read before a step up, by which that
                            step is judged.
                          format: double
                          nullable: true
                          type: number
                        from:
                          description: The parallelism that the job had.
                          format: int32
                          type: integer
                        message:
                          description: The figures behind it.
                          type: string
                        reason:
                          description: >-
                            ScaleUp, ScaleDown, StepBack or ClusterFull; or, where the job stays as it is,
                            ScalingAdvice, HotKey, SlowSink, SlowOperator, ScalingLimited or CannotScale.
                          type: string
                        time:
                          description: When it was made.
                          format: date-time
                          nullable: true
                          type: string
                        to:
                          description: The one that it gets, or that is advised.
                          format: int32
                          type: integer
                      required:
                      - from
                      - message
                      - reason
                      - to
                      type: object
                    type: array
                  parallelism:
                    description: Its choice, which counts in place of `job.parallelism`.
                    format: int32
                    type: integer
                  pendingScaleDown:
                    description: Set while it waits out `scaleDownDelay`.
                    nullable: true
                    properties:
                      parallelism:
                        description: The highest that was needed meanwhile.
                        format: int32
                        type: integer
                      since:
                        description: Since when.
                        format: date-time
                        type: string
                    required:
                    - parallelism
                    - since
                    type: object
                  specParallelism:
                    description: >-
                      The `job.parallelism` that it started from. After an edit of that, it starts
                      again.
                    format: int32
                    type: integer
                required:
                - parallelism
                - specParallelism
                type: object
              conditions:
                description: >-
                  Ready, Reconciling, SpecValid and SharedStorage; and, while they last, Stalled,
                  InsufficientSlots, TaskStuck, CheckpointsStalled, StorageUnavailable,
                  RegistrationRefused, OutputUncommitted, TokenRefused and TaskWarning.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              error:
                description: Why the spec is refused or not deployed, the job cannot start, or it failed.
                nullable: true
                type: string
              executions:
                additionalProperties:
                  format: int64
                  type: integer
                description: The number of tasks in each ExecutionState that is in use.
                type: object
              jobManagerDeploymentStatus:
                description: The state of the JobManager's pod.
                enum:
                - READY
                - DEPLOYED_NOT_READY
                - DEPLOYING
                - MISSING
                - ERROR
                nullable: true
                type: string
              jobStatus:
                description: The job as a whole.
                nullable: true
                properties:
                  folder:
                    description: >-
                      Where its journal and checkpoints are, as another job's
                      `job.initialSavepointPath` takes it. With the default storage, it is on the JobManager's volume, and
                      goes with the FlinkJob.
                    nullable: true
                    type: string
                  jobId:
                    description: The FlinkJob's uid, which names its folder.
                    nullable: true
                    type: string
                  jobManagerEpoch:
                    description: Counts the job's JobManagers from 1.
                    format: int64
                    nullable: true
                    type: integer
                  jobName:
                    description: The job's name in logs.
                    nullable: true
                    type: string
                  restarts:
                    default: 0
                    description: >-
                      The sum of all regions' restart counts in this revision, those from before a
                      rescale included.
                    format: int64
                    type: integer
                  runId:
                    description: >-
                      Names the job's journal. Once it is set, a JobManager that finds no such
                      journal does not start.
                    nullable: true
                    type: string
                  startTime:
                    description: When this revision first started.
                    format: date-time
                    nullable: true
                    type: string
                  state:
                    description: >-
                      CREATED, RUNNING, RESTARTING, RECONCILING, FAILING, FAILED, CANCELED, SUSPENDED
                      or FINISHED. It is RECONCILING while the JobManager is away, too.
                    type: string
                  upgradeSavepointPath:
                    description: "The savepoint that was last taken for `upgradeMode: savepoint`."
                    nullable: true
                    type: string
                required:
                - state
                type: object
              lastReconciliation:
                description: The latest pass of a new JobManager through RECONCILING.
                nullable: true
                properties:
                  adoptedRegions:
                    description: Regions that were taken over as they ran.
                    format: int64
                    type: integer
                  endTime:
                    description: When the last region was decided.
                    format: date-time
                    nullable: true
                    type: string
                  jobManagerEpoch:
                    description: The JobManager's epoch.
                    format: int64
                    type: integer
                  restartedRegions:
                    description: Regions that restarted.
                    format: int64
                    type: integer
                  startTime:
                    description: When it began.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - adoptedRegions
                - jobManagerEpoch
                - restartedRegions
                type: object
              lifecycleState:
                description: How far the deployed revision has come.
                enum:
                - CREATED
                - UPGRADING
                - DEPLOYED
                - STABLE
                - SUSPENDED
                - ROLLING_BACK
                - ROLLED_BACK
                - FAILED
                nullable: true
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status is about.
                format: int64
                nullable: true
                type: integer
              podsKeptUntil:
                description: >-
                  When the pods of a FAILED job are released, by `job.keepFailedPods`. Unset,
                  there are none to release.
                format: date-time
                nullable: true
                type: string
              regionCount:
                description: The number of pipelined regions.
                format: int64
                nullable: true
                type: integer
              regions:
                description: Up to 64 regions, ordered by id.
                items:
                  description: "A pipelined region: tasks that checkpoint and restart together."
                  properties:
                    checkpointWaitsFor:
                      description: "While a checkpoint has taken over two seconds: the task that it waits for, and what that task is doing. It may lag by 30 seconds."
                      nullable: true
                      type: string
                    id:
                      description: The region's id, as `--plan` shows it.
                      format: int64
                      type: integer
                    lastCheckpoint:
                      description: Its latest completed checkpoint. It may lag by 30 seconds.
                      nullable: true
                      properties:
                        id:
                          description: Its id.
                          format: int64
                          type: integer
                        time:
                          description: When it completed.
                          format: date-time
                          nullable: true
                          type: string
                      required:
                      - id
                      type: object
                    lastFailure:
                      description: Why it last restarted.
                      nullable: true
                      properties:
                        cause:
                          description: "How the TaskManager was lost: PodDeleted, Evicted, OOMKilled, ContainerExited, NodeLost, Unreachable or Silent. Later, better evidence amends it."
                          nullable: true
                          type: string
                        message:
                          description: What happened, in words.
                          type: string
                        pod:
                          description: The pod that was lost, or that ran the failed task.
                          nullable: true
                          type: string
                        reason:
                          description: >-
                            TaskFailure, HeartbeatTimeout (a TaskManager was lost), ConnectionLost,
                            CheckpointFailure, NoResourceAvailable or ExecutionMissing.
                          type: string
                        time:
                          description: When the JobManager learnt of it.
                          format: date-time
                          nullable: true
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    restartCount:
                      description: How often it has restarted in this revision, and since its last rescale.
                      format: int64
                      type: integer
                    taskCount:
                      description: How many tasks it has.
                      format: int64
                      type: integer
                    tasks:
                      description: Its tasks. Status lists up to 256 over all regions.
                      items:
                        description: The current attempt of one subtask.
                        properties:
                          attempt:
                            description: The attempt in this revision and since its last rescale, from 0.
                            format: int64
                            type: integer
                          state:
                            description: "Its ExecutionState: CREATED, SCHEDULED, DEPLOYING, INITIALIZING, RUNNING, FINISHED, CANCELING, CANCELED, FAILED or RECONCILING."
                            type: string
                          subtask:
                            description: The subtask, from 0.
                            format: int64
                            type: integer
                          taskManager:
                            description: The pod that it was given to.
                            nullable: true
                            type: string
                          vertex:
                            description: The chain of operators that it runs.
                            type: string
                        required:
                        - attempt
                        - state
                        - subtask
                        - vertex
                        type: object
                      type: array
                  required:
                  - id
                  - restartCount
                  - taskCount
                  type: object
                type: array
              revision:
                description: The deployed spec.
                nullable: true
                properties:
                  checkpointDir:
                    description: "`execution.checkpointing.dir`, without credentials. Unset, the journal is on the JobManager's volume."
                    nullable: true
                    type: string
                  defaultImage:
                    description: >-
                      Its image, if the spec names none. A revision keeps it, so a newer chart
                      restarts no job.
                    nullable: true
                    type: string
                  deployTime:
                    description: When it was deployed.
                    format: date-time
                    nullable: true
                    type: string
                  firstParallelism:
                    description: "The parallelism that it began with, if that was another: the autoscaler's choice, or an earlier `job.parallelism`."
                    format: int32
                    nullable: true
                    type: integer
                  fromSavepoint:
                    description: Whether that revision starts from `job.initialSavepointPath`, if there is one.
                    type: boolean
                  isRollback:
                    description: Whether it runs an earlier spec, because a later one did not become stable.
                    type: boolean
                  number:
                    description: Rises with each change to the pods.
                    format: int64
                    type: integer
                  omitsUserIds:
                    description: Whether its pods leave their user and group ids to the platform or the image.
                    type: boolean
                  parallelism:
                    description: >-
                      Its `job.parallelism`. A rescale in place changes this and the hash, once it is
                      done.
                    format: int32
                    type: integer
                  podDefaults:
                    description: >-
                      The version of the defaults in its pods. A revision keeps it, so a newer
                      operator restarts no job.
                    format: int32
                    nullable: true
                    type: integer
                  restoredFrom:
                    description: >-
                      The id of the job whose folder its state begins from, because the FlinkJob was
                      restored from a backup.
                    nullable: true
                    type: string
                  savepointRedeployNonce:
                    description: Its `job.savepointRedeployNonce`.
                    format: int64
                    nullable: true
                    type: integer
                  specHash:
                    description: A hash of the fields of the spec that shape the pods.
                    type: string
                  stateOrigin:
                    description: "The revision at which its state begins: the first, a stateless upgrade, or a redeployed savepoint."
                    format: int64
                    type: integer
                  tlsSecret:
                    description: The Secret with its certificate, if it has TLS.
                    nullable: true
                    type: string
                required:
                - fromSavepoint
                - number
                - parallelism
                - specHash
                - stateOrigin
                type: object
              runningTasks:
                description: Running tasks and all tasks, as in `3/4`.
                nullable: true
                type: string
              scaling:
                description: >-
                  The parallelism that runs. It is set only for a job whose Riffle can rescale in
                  place.
                nullable: true
                properties:
                  lastRescaleTime:
                    description: When it last was.
                    format: date-time
                    nullable: true
                    type: string
                  rescales:
                    description: How often this revision has been rescaled in place.
                    format: int64
                    type: integer
                  slotsUsed:
                    description: The highest parallelism of any operator.
                    format: int64
                    type: integer
                  waitsFor:
                    description: What a rescale waits for.
                    nullable: true
                    type: string
                required:
                - rescales
                - slotsUsed
                type: object
              stableRevision:
                description: The latest revision that was STABLE. A rollback returns to its spec.
                nullable: true
                properties:
                  checkpointDir:
                    description: "`execution.checkpointing.dir`, without credentials. Unset, the journal is on the JobManager's volume."
                    nullable: true
                    type: string
                  defaultImage:
                    description: >-
                      Its image, if the spec names none. A revision keeps it, so a newer chart
                      restarts no job.
                    nullable: true
                    type: string
                  deployTime:
                    description: When it was deployed.
                    format: date-time
                    nullable: true
                    type: string
                  firstParallelism:
                    description: "The parallelism that it began with, if that was another: the autoscaler's choice, or an earlier `job.parallelism`."
                    format: int32
                    nullable: true
                    type: integer
                  fromSavepoint:
                    description: Whether that revision starts from `job.initialSavepointPath`, if there is one.
                    type: boolean
                  isRollback:
                    description: Whether it runs an earlier spec, because a later one did not become stable.
                    type: boolean
                  number:
                    description: Rises with each change to the pods.
                    format: int64
                    type: integer
                  omitsUserIds:
                    description: Whether its pods leave their user and group ids to the platform or the image.
                    type: boolean
                  parallelism:
                    description: >-
                      Its `job.parallelism`. A rescale in place changes this and the hash, once it is
                      done.
                    format: int32
                    type: integer
                  podDefaults:
                    description: >-
                      The version of the defaults in its pods. A revision keeps it, so a newer
                      operator restarts no job.
                    format: int32
                    nullable: true
                    type: integer
                  restoredFrom:
                    description: >-
                      The id of the job whose folder its state begins from, because the FlinkJob was
                      restored from a backup.
                    nullable: true
                    type: string
                  savepointRedeployNonce:
                    description: Its `job.savepointRedeployNonce`.
                    format: int64
                    nullable: true
                    type: integer
                  specHash:
                    description: A hash of the fields of the spec that shape the pods.
                    type: string
                  stateOrigin:
                    description: "The revision at which its state begins: the first, a stateless upgrade, or a redeployed savepoint."
                    format: int64
                    type: integer
                  tlsSecret:
                    description: The Secret with its certificate, if it has TLS.
                    nullable: true
                    type: string
                required:
                - fromSavepoint
                - number
                - parallelism
                - specHash
                - stateOrigin
                type: object
              taskManager:
                description: The TaskManagers.
                nullable: true
                properties:
                  labelSelector:
                    description: Selects their pods.
                    type: string
                  replicas:
                    description: How many the operator asks for.
                    format: int32
                    type: integer
                  slotsAvailable:
                    description: The slots of registered TaskManagers.
                    format: int64
                    nullable: true
                    type: integer
                  slotsNeeded:
                    description: >-
                      The slots that the job's plan needs, or that it will need after a rescale if
                      those are more.
                    format: int64
                    nullable: true
                    type: integer
                required:
                - labelSelector
                - replicas
                type: object
              upgrade:
                description: The edit that is on its way, or that was given up.
                nullable: true
                properties:
                  generation:
                    description: The edit's `metadata.generation`.
                    format: int64
                    type: integer
                  message:
                    description: The same, in words.
                    nullable: true
                    type: string
                  phase:
                    description: >-
                      VERIFYING (its preflight pod runs), STOPPING (the job takes its last
                      checkpoint) or BLOCKED (it was given up, and the next edit tries again).
                    enum:
                    - VERIFYING
                    - STOPPING
                    - BLOCKED
                    type: string
                  reason:
                    description: "What holds it up: PreflightFailed, SavepointError, OutputUncommitted or Rollback."
                    nullable: true
                    type: string
                  retries:
                    description: >-
                      How often the stop has been started again, after output that held it up was
                      committed.
                    format: int32
                    nullable: true
                    type: integer
                  specHash:
                    description: The hash of the spec to deploy. Unset, the job is being suspended.
                    nullable: true
                    type: string
                  startTime:
                    description: When the phase began.
                    format: date-time
                    type: string
                required:
                - generation
                - phase
                - startTime
                type: object
            type: object
        required:
        - spec
        title: FlinkJob
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.taskManager.labelSelector
        specReplicasPath: .spec.job.parallelism
        statusReplicasPath: .status.revision.parallelism
      status: {}
