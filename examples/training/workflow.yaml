# Prepares data, trains on it with torch.distributed in two workers, and evaluates the model.
# One worker crashes half-way. The gang is restarted, and goes on from its last checkpoint.
#
#   framework-ctl run examples/training/workflow.yaml
#
# A local run needs a `python3` with PyTorch on PATH. A CPU build is enough.
# On a cluster, set `image`, and give the claim a storage class that several nodes can mount.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: training
spec:
  entrypoint: main
  arguments:
    parameters:
    - {name: image, value: "pytorch/pytorch:latest"}
    - {name: workers, value: 2}
    - {name: epochs, value: 12}
    - {name: crash-in-epoch, value: 7}   # 0: never
  volumeClaimTemplates:
  - metadata: {name: work}
    spec:
      accessModes: [ReadWriteMany]
      resources: {requests: {storage: 1Gi}}
  templates:
  - name: main
    steps:
    - - {name: prepare, template: prepare}
    - - name: train
        template: train
        arguments:
          parameters:
          - {name: workers, value: "{{workflow.parameters.workers}}"}
    - - name: evaluate
        template: evaluate
        arguments:
          parameters:
          - {name: loss, value: "{{steps.train.outputs.parameters.loss}}"}

  - name: prepare
    script:
      image: "{{workflow.parameters.image}}"
      command: [python3]
      volumeMounts: [{name: work, mountPath: /mnt/training}]
      source: |
        import torch

        # Points of the plane, in two classes that no line separates: inside a circle, or outside.
        torch.manual_seed(0)
        for name, count in (("train", 4096), ("test", 1024)):
            points = torch.rand(count, 2) * 2 - 1
            torch.save((points, (points.norm(dim=1) < 0.8).long()), f"/mnt/training/{name}.pt")
            print(f"wrote {count} points to {name}.pt")

  - name: train
    inputs:
      parameters: [{name: workers}]
    outputs:
      parameters: [{name: loss, valueFrom: {path: /tmp/loss}}]
    metadata:
      annotations: {workflows.argoproj.io/progress: "0/{{workflow.parameters.epochs}}"}
    framework:
      outputsFrom: {role: worker, index: 0}
      torch: {}
      # A failed worker ends the attempt, and the next attempt starts them all again.
      retryPolicy: {maxRetryCount: 2}
      taskRoles:
      - name: worker
        taskNumber: "{{inputs.parameters.workers}}"
        task:
          pod:
            spec:
              containers:
              - name: main
                image: "{{workflow.parameters.image}}"
                volumeMounts: [{name: work, mountPath: /mnt/training}]
                env:
                - {name: EPOCHS, value: "{{workflow.parameters.epochs}}"}
                - {name: CRASH_IN_EPOCH, value: "{{workflow.parameters.crash-in-epoch}}"}
                - {name: OMP_NUM_THREADS, value: "1"}
                command: [python3, -u, -c]
                args:
                - |
                  import os
                  from pathlib import Path

                  import torch
                  from torch import distributed, nn

                  # `torch: {}` has set MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE.
                  if os.environ["MASTER_ADDR"] == "127.0.0.1":
                      os.environ["GLOO_SOCKET_IFNAME"] = "lo"
                  distributed.init_process_group("gloo")
                  rank, size = distributed.get_rank(), distributed.get_world_size()
                  epochs, checkpoint = int(os.environ["EPOCHS"]), Path("/mnt/training/checkpoint.pt")
                  first_attempt = os.environ["FC_FRAMEWORK_ATTEMPT_ID"] == "0"
                  crash_in = int(os.environ["CRASH_IN_EPOCH"]) if first_attempt and rank == size - 1 else 0

                  torch.manual_seed(0)
                  model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))
                  optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
                  state = {"epoch": 0}
                  if checkpoint.exists():
                      state = torch.load(checkpoint)
                      model.load_state_dict(state["model"])
                      optimizer.load_state_dict(state["optimizer"])
                  print(f"rank {rank} of {size} starts after epoch {state['epoch']}")
                  parallel = nn.parallel.DistributedDataParallel(model)

                  points, labels = torch.load("/mnt/training/train.pt")
                  for epoch in range(state["epoch"] + 1, epochs + 1):
                      order = torch.randperm(len(points), generator=torch.Generator().manual_seed(epoch))
                      batches, total = order.split(128), torch.zeros(())
                      for index, batch in enumerate(batches):
                          if epoch == crash_in and index == len(batches) // 2:
                              print(f"rank {rank} is pretending to crash in epoch {epoch}")
                              os._exit(1)
                          mine = batch[rank::size]
                          loss = nn.functional.cross_entropy(parallel(points[mine]), labels[mine])
                          optimizer.zero_grad()
                          loss.backward()
                          optimizer.step()
                          total += loss.detach()
                      distributed.all_reduce(total)
                      state = {"epoch": epoch, "loss": total.item() / size / len(batches)}
                      if rank == 0:
                          state |= {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                          # Renamed into place, so that no crash leaves half a checkpoint.
                          torch.save(state, draft := checkpoint.with_suffix(".new"))
                          draft.replace(checkpoint)
                          print(f"epoch {epoch}: loss {state['loss']:.4f}")
                          with open(os.environ["ARGO_PROGRESS_FILE"], "a") as progress:
                              print(f"{epoch}/{epochs}", file=progress)
                  Path("/tmp/loss").write_text(f"{state['loss']:.6f}")
                  distributed.destroy_process_group()

  - name: evaluate
    inputs:
      parameters: [{name: loss}]
    script:
      image: "{{workflow.parameters.image}}"
      command: [python3]
      volumeMounts: [{name: work, mountPath: /mnt/training}]
      env: [{name: LOSS, value: "{{inputs.parameters.loss}}"}]
      source: |
        import os

        import torch
        from torch import nn

        model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))
        model.load_state_dict(torch.load("/mnt/training/checkpoint.pt")["model"])
        points, labels = torch.load("/mnt/training/test.pt")
        accuracy = (model(points).argmax(dim=1) == labels).float().mean().item()
        print(f"training loss {os.environ['LOSS']}, test accuracy {accuracy:.3f}")
        raise SystemExit(accuracy < 0.9)
