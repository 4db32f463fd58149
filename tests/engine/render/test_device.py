"""The torch renderer and the Triton kernel against the reference."""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from imfeed.engine.plan.stages import Axis, Stage
from imfeed.engine.render.device.device_plan import is_gather
from imfeed.engine.render.output import Output

from support import PROJECT, extra, run_python

torch = extra("torch")
cases, device_renderer = extra("device_cases"), extra("imfeed.engine.render.device.device_renderer")

WHOLE = Stage(Axis.whole(4), Axis.whole(4), 3, (1.0,) * 3, (0.0,) * 3)
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="Triton is made for Linux")


def test_torch_renderer_equals_reference():
    cases.check_cases(300)
    cases.check_offsets_beyond_32_bits()


@needs_linux
def test_interpreted_triton_kernel_equals_reference():
    extra("triton")
    code = """
        import sys, warnings
        sys.path.insert(0, sys.argv[1])
        import device_cases, torch
        from imfeed.engine.render.device import device_renderer

        gatherer = device_renderer.gatherer_for(torch.device("cpu"))
        gatherer.without_triton = None
        warnings.filterwarnings("error", "imfeed")
        device_cases.check_cases(40)
        device_cases.check_offsets_beyond_32_bits()
        print(gatherer.without_triton, len(gatherer._tried) > 40)
    """
    assert run_python(code, PROJECT / "tests", TRITON_INTERPRET="1").split() == ["None", "True"]


@needs_linux
@pytest.mark.parametrize(
    ("source", "target", "border", "planar", "ones"),
    [
        ("u8", "fp32", "constant", True, ["column_stride"]),
        ("u8", "bf16", "reflect", False, ["channel_stride"]),
        ("u8", "u8", "symmetric", False, ["area", "width", "sample_stride", "row_stride"]),
        ("bf16", "fp16", "wrap", True, []),
    ],
)
def test_triton_kernel_compiles_for_cuda(source, target, border, planar, ones, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    triton, kernel = extra("triton"), extra("imfeed.engine.render.device.triton_gather").kernel
    constants = {"CHANNELS": 3, "PLANAR": planar, "BORDER": border, "FILL_IS_FINAL": border == "constant", "BLOCK": 512}
    constants |= dict.fromkeys(ones, 1)  # as a launch does with arguments that equal 1
    pointers = {"images": f"*{source}", "table": "*i32", "parameters": "*fp32", "target": f"*{target}"}
    signature = {name: "constexpr" if name in constants else pointers.get(name, "i32") for name in kernel.arg_names}
    compiled = triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants),
        extra("triton.backends.compiler").GPUTarget("cuda", 80, 32),
        {"enable_fp_fusion": False},
    )
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    assert "fma.rn" not in compiled.asm["ptx"]


@needs_linux
@pytest.mark.parametrize("fault", ["error", "wrong pixels"])
def test_a_failing_kernel_gives_way_to_torch_with_one_warning(fault, monkeypatch):
    def faulty(*arguments):
        if fault == "error":
            raise RuntimeError("Failed to find C compiler")
        arguments[-1].fill_(3)

    monkeypatch.setattr(extra("imfeed.engine.render.device.triton_gather"), "gather", faulty)
    monkeypatch.setattr(device_renderer.gatherer_for(torch.device("cpu")), "without_triton", None)
    with pytest.warns(UserWarning, match="find C compiler" if fault == "error" else "pixels differ") as caught:
        covered = [cases.check_case(seed, "cpu") for seed in range(5)]
    assert (len(caught), len(covered)) == (1, 5)


def test_only_stages_that_are_understood_in_full_run_on_a_device():
    @dataclass(frozen=True)
    class Other(Stage):
        pass

    assert is_gather(WHOLE)
    assert not is_gather(replace(WHOLE, y=Axis.whole(np.array([4, 3]))))
    for stage in (replace(WHOLE, border="other"), Other(**vars(WHOLE))):
        assert not is_gather(stage)


@pytest.mark.parametrize(
    ("stage", "samples"),
    [
        (WHOLE, [2]),
        (WHOLE, [-1]),
        (replace(WHOLE, y=Axis.whole(5)), [0]),
        (replace(WHOLE, x=WHOLE.x.cropped(np.array([1]), 4)), [0]),
        (replace(WHOLE, x=WHOLE.x._replace(length=0), border="wrap"), [0]),
    ],
)
def test_a_plan_that_reaches_outside_is_refused(stage, samples):
    with pytest.raises(RuntimeError, match="outside its image"):
        device_renderer.DeviceRenderer((stage,), (2, 4, 4, 3), "uint8", Output("uint8", False), np.array(samples))


@pytest.mark.cuda
@pytest.mark.parametrize("without_triton", [None, "it is switched off"])
def test_renderers_on_cuda_equal_reference(without_triton, monkeypatch):
    gatherer = device_renderer.gatherer_for(torch.empty(0, device="cuda").device)
    monkeypatch.setattr(gatherer, "without_triton", without_triton)
    cases.check_cases(100, "cuda")
    cases.check_offsets_beyond_32_bits("cuda")
    assert gatherer.without_triton == without_triton
