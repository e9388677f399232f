# ResNet-50 validation:  feedline run resnet_validate.yaml --set root=IMAGE_FOLDER
version: 2
parameters:
  root: data/val
  device: cpu
  gpu_backend: auto
  dtype: float32
batch_size: 64
operators:
  - op: readers.file
    file_root: ${root}
    outputs: [jpegs, labels]
  - op: decoders.image
    inputs: jpegs
    device: ${device}
    gpu_backend: ${gpu_backend}
    outputs: images
  - op: resize
    inputs: images
    size: 256
    mode: not_smaller
    outputs: images
  - op: crop_mirror_normalize
    inputs: images
    crop: [224, 224]
    dtype: ${dtype}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
    outputs: images
outputs: [images, labels]
