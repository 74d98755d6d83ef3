# Splits a range, counts the primes in each part side by side, and adds up the counts.
# One part fails on its first attempt and is retried.
#
#   framework-ctl run examples/pipeline.yaml -p parts=8
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: pipeline
spec:
  entrypoint: main
  arguments:
    parameters:
    - {name: below, value: "200000"}
    - {name: parts, value: "4"}
  templates:
  - name: main
    dag:
      tasks:
      - name: split
        template: split
      - name: count
        depends: split
        template: count
        withParam: "{{tasks.split.outputs.result}}"
        arguments:
          parameters:
          - {name: part, value: "{{item}}"}
      - name: join
        depends: count
        template: join
        arguments:
          parameters:
          - {name: counts, value: "{{tasks.count.outputs.result}}"}

  - name: split
    container:
      image: python:3.15-slim
      command: [python3, -c, "import sys; print(list(range(int(sys.argv[1]))))"]
      args: ["{{workflow.parameters.parts}}"]

  - name: count
    inputs:
      parameters:
      - name: part
    retryStrategy:
      limit: 2
    container:
      image: python:3.15-slim
      command: [python3, -c]
      args:
      - |
        import math, sys
        part, parts, below, retries = map(int, sys.argv[1:])
        if part == 1 and retries == 0:
            sys.exit("pretending to crash on the first attempt")
        numbers = range(max(below * part // parts, 2), below * (part + 1) // parts)
        print(sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers))
      - "{{inputs.parameters.part}}"
      - "{{workflow.parameters.parts}}"
      - "{{workflow.parameters.below}}"
      - "{{retries}}"

  - name: join
    inputs:
      parameters:
      - name: counts
    container:
      image: python:3.15-slim
      command: [python3, -c]
      args:
      - |
        import json, sys
        print(f"there are {sum(map(int, json.loads(sys.argv[1])))} primes below {sys.argv[2]}")
      - "{{inputs.parameters.counts}}"
      - "{{workflow.parameters.below}}"
