"""Runs each case under DALI, under Feedline, and under Feedline as DALI serialized it.

conformance.py DALI_PYTHON       prints the table
conformance.py --as-dali FOLDER  the step that it runs in DALI's interpreter
"""

import functools
import importlib
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import CASES, DELIBERATE


def define(library, name):
    lib = importlib.import_module(library)
    importlib.import_module(f"{library}.math")
    settings = {"batch_size": 6, "num_threads": 1, "device_id": None, "enable_conditionals": True}
    return lib.pipeline_def(**settings)(CASES[name][0])(lib)


def run(pipe):
    return [[np.array(output.at(i)) for i in range(len(output))] for output in pipe.run()]


def compare(make, expected, tolerance):
    try:
        outputs = run(make())
    except RuntimeError as error:
        return f"refused: {str(error).rpartition(': ')[2]}"
    worst = 0.0
    for ours, theirs in zip(outputs, expected, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            if (a.dtype, a.shape) != (b.dtype, b.shape):
                return f"differs: {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
            if not np.array_equal(a, b):
                worst = max(worst, np.abs(a.astype(np.float64) - b).mean(), np.finfo(float).tiny)
    verdict = "equal" if worst == 0 else "close" if worst <= tolerance else "differs"
    return verdict + (f": mean error {worst:.2g}" if worst else "")


def main():
    if sys.argv[1] == "--as-dali":
        for name in CASES:
            pipe = define("nvidia.dali", name)
            Path(sys.argv[2], name).write_bytes(pickle.dumps((pipe.serialize(), run(pipe))))
        return

    from feedline import Pipeline

    surprises = 0
    print(f"{'case':24}{'written for Feedline':52}serialized by DALI")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.argv[1], __file__, "--as-dali", folder], check=True)
        for name, (_, tolerance) in CASES.items():
            serialized, expected = pickle.loads(Path(folder, name).read_bytes())
            written = compare(functools.partial(define, "feedline", name), expected, tolerance)
            loaded = compare(
                functools.partial(Pipeline.deserialize, serialized), expected, tolerance
            )
            agrees = [verdict.startswith(("equal", "close")) for verdict in (written, loaded)]
            as_planned = agrees == [name not in DELIBERATE, not DELIBERATE.get(name)]
            surprises += not as_planned
            note = "  UNEXPECTED" if not as_planned else "  (deliberate)" * (name in DELIBERATE)
            print(f"{name:24}{written:52}{loaded}{note}")
    sys.exit(1 if surprises else 0)


if __name__ == "__main__":
    main()
