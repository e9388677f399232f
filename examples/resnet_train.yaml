# ResNet-50 training:  feedline run resnet_train.yaml --set root=IMAGE_FOLDER
# On a GPU, add:       --set device=mixed [--set gpu_backend=indexed] [--set dtype=float16]
version: 2
parameters:
  root: data/train
  device: cpu
  gpu_backend: auto
  dtype: float32
batch_size: 64
seed: 1
operators:
  - op: readers.file
    file_root: ${root}
    random_shuffle: true
    outputs: [jpegs, labels]
  - op: decoders.image_random_crop
    inputs: jpegs
    device: ${device}
    gpu_backend: ${gpu_backend}
    random_area: [0.08, 1.0]
    outputs: images
  - op: resize
    inputs: images
    size: [224, 224]
    outputs: images
  - op: random.coin_flip
    outputs: flip
  - op: crop_mirror_normalize
    inputs: images
    mirror: {input: flip}
    dtype: ${dtype}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
    outputs: images
outputs: [images, labels]
