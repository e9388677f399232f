"""bfloat16 in the clients. numpy has no such type, so each way out needs its own handling."""

import sys

import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import fn, types
from harness import assert_same, build, cli, run, run_batch

# Each is exact in bfloat16, and the last is beyond the range of float16.
VALUES = np.float32([[0, 1, -2.5], [0.15625, 255, 2.0**100]])
BITS = (VALUES.view(np.uint32) >> 16).astype(np.uint16)


def constant(device="cpu"):
    return build(lambda: fn.cast(types.Constant(VALUES, device=device), dtype=types.BFLOAT16), 2)


def test_both_clients_receive_the_upper_half_of_each_float(connect, device, request):
    daemon = request.getfixturevalue("gpu_daemon" if device == "gpu" else "daemon")
    pytest.importorskip("ml_dtypes", reason="numpy needs it for bfloat16")
    assert connect(constant(device), daemon).run()["outputs"] == [BITS.tobytes() * 2]


def test_numpy_arrays_go_in_and_come_out_with_ml_dtypes(device):
    bfloat16 = pytest.importorskip("ml_dtypes", reason="numpy needs it for bfloat16").bfloat16
    array = VALUES.astype(bfloat16)
    (output,) = constant(device).run()
    assert output.dtype == types.from_numpy_type(bfloat16) == types.BFLOAT16
    assert_same(output.as_cpu().as_array(), np.stack([array] * 2))
    assert_same(output[1].as_cpu() if device == "gpu" else output[1], array)
    assert_same(run(fn.cast, array, device=device, dtype=types.FLOAT), VALUES)
    assert_same(run(fn.cast, VALUES, device=device, dtype=bfloat16), array)
    ((fed,),) = run_batch(lambda x: fn.cast(x, dtype=types.FLOAT), [array], device)
    assert_same(fed, VALUES)


def test_without_ml_dtypes_only_numpy_arrays_are_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    (output,) = constant().run()
    assert repr(output) == "TensorListCPU(samples=2, shape=(2, 3), dtype=bfloat16)"
    with pytest.raises(feedline.Error, match="numpy has no bfloat16; install ml_dtypes"):
        output.as_array()


def test_pytorch_takes_it_from_dlpack_and_from_the_loader(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the frameworks extra")
    from feedline.plugin.pytorch import Loader

    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    for tensor in (
        torch.from_dlpack(constant().run()[0]),
        next(iter(Loader(constant())))[0],
        torch.stack(next(iter(Loader(constant(), ragged=[0])))[0]),
    ):
        assert tensor.dtype == torch.bfloat16
        assert_same(tensor.float().numpy(), np.stack([VALUES] * 2))


def test_pytorchs_tensors_and_type_go_in_without_ml_dtypes(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    tensor = torch.from_numpy(VALUES).bfloat16().T

    def define():
        narrowed = fn.cast(types.Constant(VALUES.T), dtype=torch.bfloat16)
        return fn.external_source(lambda: tensor[None]), types.Constant(tensor), narrowed

    for output in build(define).run():
        assert output.dtype == types.BFLOAT16
        assert torch.equal(torch.from_dlpack(output)[0], tensor)


def test_jax_takes_it_from_dlpack():
    jnp = pytest.importorskip("jax.numpy", reason="needs the frameworks extra")
    array = jnp.from_dlpack(constant().run()[0])
    assert array.dtype == jnp.bfloat16
    assert_same(np.asarray(array, np.float32), np.stack([VALUES] * 2))


def test_a_spec_names_it_and_its_preview_is_that_of_float32(dataset, tmp_path):
    (tmp_path / "spec.yaml").write_text(f"""
version: 2
parameters: {{dtype: float32}}
batch_size: 2
operators:
  - {{op: readers.file, file_root: {dataset}, outputs: [jpegs, labels]}}
  - {{op: decoders.image, inputs: jpegs, outputs: images}}
  - {{op: cast, inputs: images, dtype: "${{dtype}}", outputs: images}}
outputs: [images]
""")

    def preview(dtype):
        flags = ["--set", f"dtype={dtype}", "--batches", 1, "--preview", tmp_path / "a.png"]
        assert f"output 0: {dtype} " in cli("run", tmp_path / "spec.yaml", *flags).stdout
        with Image.open(tmp_path / "a.png") as image:
            return np.asarray(image)

    assert_same(preview("bfloat16"), preview("float32"))  # Both hold 0 to 255 exactly.
