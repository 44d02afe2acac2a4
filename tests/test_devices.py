"""Several devices, several processes, and lowering for accelerators."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import glmheads as gh
from tests.test_rules import SUBJECTS

ROOT = Path(__file__).parent.parent
ON_CPU = os.environ | {"JAX_PLATFORMS": "cpu"}


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_four_devices_give_the_single_device_result(kind):
    subprocess.run(
        [sys.executable, "-m", "tests.on_four_devices", kind], check=True, cwd=ROOT, env=ON_CPU
    )


def test_two_processes_give_the_single_process_result():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    script = [sys.executable, ROOT / "examples" / "multi_host.py", address]
    runs = [
        subprocess.Popen([*script, *rest], stdout=subprocess.PIPE, text=True, env=ON_CPU)
        for rest in ("10", "20", "21")
    ]
    try:
        outputs = [run.communicate(timeout=200)[0] for run in runs]
    finally:
        for run in runs:
            run.kill()
    alone, *together = (np.array(re.findall(r"-?\d+\.\d{6}", text), float) for text in outputs)
    assert alone.shape == (2,)
    np.testing.assert_allclose(together, [alone, alone], 1e-5)


def assert_portable(loss, *args):
    text = jax.export.export(jax.jit(jax.grad(loss)), platforms=["cuda", "tpu"])(
        *args
    ).mlir_module()
    assert "callback" not in text
    assert not re.search(r"[<x]f64>", text)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_gradients_lower_for_cuda_and_tpu(subject):
    loss, x, y = subject[0](subject[1])
    assert_portable(lambda x, y: loss(x, y, reduction="mean"), x, np.float32(y))


def test_the_blockwise_loss_lowers_for_cuda_and_tpu():
    shapes = [
        jax.ShapeDtypeStruct(shape, np.float32) for shape in ((4096, 64), (64, 50_257), (4096,))
    ]
    assert_portable(lambda *args: gh.losses.linear_cross_entropy(*args, reduction="mean"), *shapes)
