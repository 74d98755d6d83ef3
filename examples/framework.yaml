# A server adds up what three workers send it. One worker fails on its first attempt and is retried.
#
#   framework-ctl run examples/framework.yaml
#
# The workers find the server by name on a cluster, and on loopback in a local run.
apiVersion: frameworkcontroller.microsoft.com/v1
kind: Framework
metadata:
  name: primes
spec:
  service: true
  taskRoles:
  - name: server
    taskNumber: 1
    frameworkAttemptCompletionPolicy:
      minFailedTaskCount: 1
    task:
      pod:
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: python:3.15-slim
            env:
            - {name: PORT, value: "18471"}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            command: [python3, -u, -c]
            args:
            - |
              import os, socket
              server = socket.create_server((os.environ["POD_IP"], int(os.environ["PORT"])))
              print("waiting for 3 workers")
              counts = {}
              while len(counts) < 3:
                  with server.accept()[0] as connection:
                      worker, count = connection.makefile().readline().split()
                  counts[worker] = int(count)
                  print(f"worker {worker} found {count}")
              print(f"there are {sum(counts.values())} primes below 300000")
  - name: worker
    taskNumber: 3
    frameworkAttemptCompletionPolicy:
      minFailedTaskCount: 1
    task:
      retryPolicy:
        maxRetryCount: 2
      pod:
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: python:3.15-slim
            env:
            - {name: PORT, value: "18471"}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            command: [python3, -u, -c]
            args:
            - |
              import math, os, socket, sys, time
              env = os.environ
              index = int(env["FC_TASK_INDEX"])
              if index == 1 and env["FC_TASK_ATTEMPT_ID"] == "0":
                  sys.exit("pretending to crash on the first attempt")
              numbers = range(max(index * 100_000, 2), (index + 1) * 100_000)
              print(f"counting the primes from {numbers.start} to {numbers.stop}")
              count = sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)
              host = "127.0.0.1" if env["POD_IP"] == "127.0.0.1" else f"server-0.{env['FC_FRAMEWORK_NAME']}"
              for _ in range(600):
                  try:
                      with socket.create_connection((host, int(env["PORT"]))) as server:
                          server.sendall(f"{index} {count}\n".encode())
                      sys.exit(0)
                  except OSError:
                      time.sleep(0.2)
              sys.exit("the server never answered")
