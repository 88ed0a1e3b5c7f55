# Needs a ConfigMap shiftwatch-jobs (the job files), a Secret shiftwatch (the variables that they read),
# and a claim named warehouse. In each job, set output = "/var/lib/shiftwatch" and read the warehouse from /data.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shiftwatch-audits
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shiftwatch
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A rerun repeats no audit and no alert. Keep at least 2: it is the third try that reports a lack of memory.
      backoffLimit: 2
      activeDeadlineSeconds: 43200
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: shiftwatch
              image: shiftwatch:0.2.0 # push deploy/Dockerfile's image to your registry, and name it here
              # Kubernetes would take status 3, a firing alert, for a failure.
              args: [run, /etc/shiftwatch/jobs, --catch-up, --fail-on, never, --parallel, "2"]
              envFrom:
                - secretRef:
                    name: shiftwatch
              resources:
                requests: { cpu: "2", memory: 2Gi }
                limits: { memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - { name: jobs, mountPath: /etc/shiftwatch/jobs, readOnly: true }
                - { name: warehouse, mountPath: /data, readOnly: true }
                - { name: audits, mountPath: /var/lib/shiftwatch }
                - { name: scratch, mountPath: /tmp }
          volumes:
            - name: jobs
              configMap:
                name: shiftwatch-jobs
            - name: warehouse
              persistentVolumeClaim:
                claimName: warehouse
                readOnly: true
            - name: audits
              persistentVolumeClaim:
                claimName: shiftwatch-audits
            - name: scratch
              emptyDir: {}
