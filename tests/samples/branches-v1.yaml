version: 1
batch_size: 5
operators:
  - {op: readers.file, file_list: list.txt, outputs: [encoded, labels]}
  - {op: decoders.image, output_type: gray, inputs: encoded, outputs: image}
  - {op: subscript, index: "0", inputs: labels, outputs: i}
  - {op: math.mod, inputs: [i, 2], outputs: odd}
  - {op: conditional.split, predicate: {input: odd}, inputs: image, outputs: [taken, others]}
  - {op: subscript, index: "$1:, ::-2, ...", inputs: [taken, i], outputs: taken}
  - {op: resize, size: [8, 8], inputs: taken, outputs: taken}
  - {op: math.multiply, inputs: [taken, 0.5], outputs: taken}
  - {op: math.clamp, inputs: [taken, 0, 100], outputs: taken}
  - {op: cast, dtype: uint8, inputs: taken, outputs: taken}
  - {op: conditional.merge, predicate: {input: odd}, inputs: [taken, others], outputs: image}
outputs: [image]
