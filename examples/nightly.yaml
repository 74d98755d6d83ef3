# Fetches a data set from a source that is sometimes down for an hour, trains on it, and publishes a good model.
# test_nightly.py tests it with stubs, in virtual time.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: nightly
spec:
  entrypoint: main
  templates:
  - name: main
    steps:
    - - {name: fetch, template: fetch}
    - - name: train
        template: train
        arguments:
          parameters:
          - {name: rows, value: "{{steps.fetch.outputs.result}}"}
    - - name: publish
        template: publish
        when: "{{steps.train.outputs.parameters.accuracy}} > 0.9"
    outputs:
      parameters:
      - name: accuracy
        valueFrom: {parameter: "{{steps.train.outputs.parameters.accuracy}}"}

  - name: fetch
    retryStrategy:
      limit: 2
      backoff: {duration: 1h}
    container:
      image: busybox:1.37
      command: [echo, "1000"]

  - name: train
    inputs:
      parameters:
      - name: rows
    container:
      image: busybox:1.37
      command: [sh, -c, 'echo "training on $0 rows"; printf 0.93 > /tmp/accuracy', "{{inputs.parameters.rows}}"]
    outputs:
      parameters:
      - {name: accuracy, valueFrom: {path: /tmp/accuracy}}

  - name: publish
    container:
      image: busybox:1.37
      command: [echo, published]
