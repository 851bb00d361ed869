{{- $name := include "schemagate.name" . }}
{{- $secrets := append .Values.secrets .Values.listen.tls.secret | compact | uniq -}}
# A StatefulSet only so that each replica keeps its volume. Replicas are interchangeable.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "schemagate.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-admin
  podManagementPolicy: Parallel
  # Lets clients reconnect before the next replica is replaced.
  minReadySeconds: 10
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "schemagate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "schemagate.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/restart: {{ include "schemagate.restartChecksum" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      # The proxy drains in under 30 s.
      terminationGracePeriodSeconds: {{ add .Values.drainDelaySeconds 35 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "schemagate.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: gate
          {{- $repository := required "set image.repository to where you pushed the image from deploy/Dockerfile" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args: [run, --config, /etc/schemagate/proxy.toml, --log-format, json]
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: bootstrap
              containerPort: {{ int .Values.listen.port }}
            - name: admin
              containerPort: {{ int .Values.admin.port }}
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 3
          # A high failure threshold, because restarting a busy proxy overloads the others.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the ports immediately, so delay it until no traffic is routed here.
            preStop:
              exec:
                command: [sleep, {{ int .Values.drainDelaySeconds | quote }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # None uses subPath, which kubelet would never update.
          volumeMounts:
            - name: config
              mountPath: /etc/schemagate
              readOnly: true
            - name: state
              mountPath: /var/lib/schemagate
            {{- range $index, $secret := $secrets }}
            - name: secret-{{ $index }}
              mountPath: /run/secrets/{{ $secret }}
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
            items:
              - { key: proxy.toml, path: proxy.toml }
              {{- range $path, $_ := .Values.files }}
              - { key: {{ include "schemagate.fileKey" $path | quote }}, path: {{ quote $path }} }
              {{- end }}
        {{- range $index, $secret := $secrets }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- if not .Values.state.persistent }}
        - name: state
          emptyDir:
            sizeLimit: {{ .Values.state.size }}
        {{- end }}
  {{- if .Values.state.persistent }}
  # The state is a cache that can be rebuilt, so it is deleted with the release.
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
    whenScaled: Retain
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.state.size }}
  {{- end }}
