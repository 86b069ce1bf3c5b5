# UNTESTED: this has never been applied to a Kubernetes cluster. See docs/cluster.md.
#
# It needs the KubeRay operator, and:
# - an image, mayirun:local, with `pip install '.[analysis,cluster]'`, bash and wget;
# - a claim, mayirun-data, for the data folder;
# - a secret: kubectl create secret generic mayirun --from-literal=ray-token=... --from-literal=sign-in-token=...
# A pod rarely allows bubblewrap, so the hosts' kernels need Landlock. A node with neither gets no work.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: mayirun
spec:
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true", object-store-memory: "500000000"}
    template:
      spec:
        automountServiceAccountToken: false
        containers:
          - name: ray-head
            image: mayirun:local
            env:
              - &mode {name: RAY_AUTH_MODE, value: token}
              - &token {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: mayirun, key: ray-token}}}
            volumeMounts:
              - &sockets {name: ray, mountPath: /tmp/ray}
              - &memory {name: memory, mountPath: /dev/shm}
          # The server must be on one of Ray's nodes, so it shares the head's sockets and shared memory.
          - name: server
            image: mayirun:local
            command: [mayirun, --lan, --no-browser, --data-dir, /data, --cluster, "127.0.0.1:6379"]
            ports: [{containerPort: 8642, name: mayirun}]
            env:
              - *token
              - {name: MAYIRUN_TOKEN, valueFrom: {secretKeyRef: {name: mayirun, key: sign-in-token}}}
              - {name: MAYIRUN_UPSTREAM, value: "http://vllm:8000/v1"}
              - {name: MAYIRUN_MAX_WORKERS, value: "32"}  # A pod sees its host's memory, not its own limit.
            volumeMounts: [*sockets, *memory, {name: data, mountPath: /data}]
        volumes:
          - {name: ray, emptyDir: {}}
          - {name: memory, emptyDir: {medium: Memory}}
          - {name: data, persistentVolumeClaim: {claimName: mayirun-data}}
  workerGroupSpecs:
    - groupName: runs
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {object-store-memory: "500000000"}
      template:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: ray-worker
              image: mayirun:local
              env:
                - *mode
                - *token
                - {name: RAY_worker_niceness, value: "0"}
                - {name: RAY_memory_monitor_refresh_ms, value: "0"}
              resources:
                limits: {cpu: "8", memory: 16Gi}
