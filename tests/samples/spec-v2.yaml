version: 2
parameters: {side: 4}
batch_size: 2
seed: 7
device_id: 0
last_batch: drop
on_error: skip
on_dataset_change: next_epoch
prefetch_queue_depth: 1
operators:
  - {op: readers.file, name: Reader, file_list: list.txt, outputs: [encoded, labels]}
  - {op: decoders.image, device: cpu, inputs: [encoded], outputs: images}
  - {op: random.coin_flip, outputs: flip}
  - op: crop_mirror_normalize
    inputs: images
    crop: ["${side}", "${side}"]
    mirror: {input: flip}
    dtype: float16
    output_layout: HWC
    outputs: images
outputs: [images, labels]
