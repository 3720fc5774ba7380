{{- /* What the operator may do wherever it runs jobs. */}}
{{- define "riffle-operator.rules" }}
  # It patches a job only for the finalizer of a savepoint on deletion, and for the annotation that a restore reads.
  - apiGroups: [riffle.dev]
    resources: [flinkjobs]
    verbs: [list, watch, patch]
  - apiGroups: [riffle.dev]
    resources: [flinkstatesnapshots]
    verbs: [list, watch, create, patch, delete]
  # `finalizers` lets a child hold up a foreground deletion of its job.
  - apiGroups: [riffle.dev]
    resources: [flinkjobs/status, flinkjobs/finalizers, flinkstatesnapshots/status]
    verbs: [update]
  # Server-side apply needs `patch`, and `create` for what does not exist yet.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # A restore from a backup may bring back those of an earlier job of the same name.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  # It adopts a restored claim. It never deletes one, but some clusters let only those who may do so set an owner.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  # It renews certificates and replaces a restored Secret. It cannot list Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  # It creates pods for preflights and savepoints. It marks and deletes one that the JobManager has given up on.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # It reads Events to tell why a volume does not mount.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
{{- end }}

{{- /* What it may do in its own namespace. A rule cannot limit `create` to a name. */}}
{{- define "riffle-operator.leaseRules" }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "riffle-operator.fullname" . | quote }}]
    verbs: [get, update]
{{- end }}

{{- /* A role and its binding: in `namespace`, or for the cluster if that is empty. */}}
{{- define "riffle-operator.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "riffle-operator.labels" .root | nindent 4 }}
rules: {{- include .rules .root }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "riffle-operator.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "riffle-operator.serviceAccountName" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "riffle-operator.fullname" . }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "riffle-operator.grant" (dict "root" $ "name" $name "namespace" . "rules" "riffle-operator.rules") }}
{{- end }}
{{- $lease := dict "name" (printf "%s-lease" $name) "namespace" .Release.Namespace "rules" "riffle-operator.leaseRules" }}
{{- include "riffle-operator.grant" (set $lease "root" .) }}
{{- end }}
