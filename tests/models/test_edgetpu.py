"""The EdgeTPU models, against the counts that follow from their published tables."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from hedgerow import loader, task_factory
from hedgerow.export import litert
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving
from hedgerow.graph import cost

CLASSIFIERS = {
    "mobilenet_edgetpu_dm0p75": (2_622_401, 622),
    "mobilenet_edgetpu": (4_092_713, 991),
    "mobilenet_edgetpu_dm1p25": (6_030_497, 1638),
    "mobilenet_edgetpu_dm1p5": (8_134_217, 2212),
    "mobilenet_edgetpu_dm1p75": (10_769_025, 3139),
    "null": (6_069_657, 1202),
    "mobilenet_edgetpu_v2_tiny": (3_762_729, 512),
    "mobilenet_edgetpu_v2_xs": (4_462_697, 707),
    "mobilenet_edgetpu_v2_s": (5_987_737, 1198),
    "mobilenet_edgetpu_v2_m": (8_464_233, 1836),
    "mobilenet_edgetpu_v2_l": (10_923_049, 2531),
    "autoseg_edgetpu_backbone_xs": (3_724_001, 325),
    "autoseg_edgetpu_backbone_s": (3_568_657, 392),
    "autoseg_edgetpu_backbone_m": (6_343_005, 813),
}
SEGMENTERS = {
    "deeplabv3plus_mobilenet_edgetpuv2_xs_ade20k_32": 3_317_872,
    "deeplabv3plus_mobilenet_edgetpuv2_s_ade20k_32": 4_813_040,
    "deeplabv3plus_mobilenet_edgetpuv2_m_ade20k_32": 7_178_512,
    "autoseg_edgetpu_xs": 2_387_224,
    "autoseg_edgetpu_s": 2_589_104,
    "autoseg_edgetpu_m": 5_199_204,
}


def _cases(names, *quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def _built(experiment, keys=""):
    task = task_factory.get_task(loader.load(experiment, [], [keys]).task)
    return task, task.build_model()


@pytest.mark.parametrize("name", _cases(CLASSIFIERS, "mobilenet_edgetpu", "null"))
def test_a_classifiers_counts(name):
    _, model = _built("mobilenet_edgetpu", f"task.model.backbone.mobilenet_edgetpu.model_id={name}")
    totals = cost.totals(cost.by_layer(model))
    assert (totals["parameters"], round(totals["macs"] / 1e6)) == CLASSIFIERS[name]


@pytest.mark.parametrize("name", _cases(SEGMENTERS, "autoseg_edgetpu_xs"))
def test_a_segmenters_count(name):
    assert _built(name)[1].count_params() == SEGMENTERS[name]


@pytest.mark.parametrize(
    "name",
    _cases([*(n for n in CLASSIFIERS if n != "null"), *SEGMENTERS], "mobilenet_edgetpu_v2_tiny"),
)
def test_it_exports_with_every_kernel_and_feature_in_int8(name, tmp_path):
    task, model = _built(name, "task.model.input_size=[64,64,3]")
    images = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
    serving = Serving(Int8Model(model, images, "minmax"), task.decode, (1, 64, 64, 3), "int8")
    litert.write(serving, path := tmp_path / "model.tflite")
    interpreter = Interpreter(str(path))
    assert interpreter.get_signature_runner()(image=images[:1])
    kinds = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    in_float = {
        op["op_name"]
        for op in interpreter._get_ops_details()
        if any(kinds.get(index) == np.float32 for index in op["inputs"])
    }
    # What turns the logits into the outputs, after one sum that has it done in float.
    assert in_float <= {"ADD", "SOFTMAX", "RESIZE_BILINEAR", "ARG_MAX", "DELEGATE"}
