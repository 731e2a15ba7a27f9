import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import UserError, loader
from hedgerow.configs import overrides, yaml_text


def _load(tmp_path, text, *more):
    path = tmp_path / "run.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return loader.load("digits", [path], more)


def test_files_apply_in_order_and_overrides_last(tmp_path):
    for name, text in (
        ("a", "runtime: {seed: 1, deterministic: true}"),
        ("b", "runtime: {seed: 2}"),
    ):
        (tmp_path / name).write_text(text)
    files = [tmp_path / "a", tmp_path / "b"]
    assert loader.load("digits", files).runtime.seed == 2
    runtime = loader.load("digits", files, ["runtime.seed=3"]).runtime
    assert (runtime.seed, runtime.deterministic) == (3, True)


@pytest.mark.parametrize(
    "text",
    [
        "task.model.input_size=[9,9,1],task.losses.l2_weight_decay=1e-5",
        " task.model.input_size = [9, 9, 1], task.losses.l2_weight_decay = 1e-5, ",
        "task: {model: {input_size: [9, 9, 1]}, losses: {l2_weight_decay: 1e-5}}",
        '{"task": {"model": {"input_size": [9, 9, 1]}, "losses": {"l2_weight_decay": 1e-05}}}',
    ],
)
def test_every_form_of_override_means_the_same(text):
    task = loader.load("digits", params_overrides=[text]).task
    assert (task.model.input_size, task.losses.l2_weight_decay) == ([9, 9, 1], 1e-5)


@pytest.mark.parametrize(
    "path",
    ["my photos/#1: é", "/data/train-*", "a,b", "*.tfrecord", "lr=0.1/x", "it's"],
)
def test_a_path_stays_as_typed(path):
    text = f"task.train_data.input_path={path},runtime.seed=4"
    config = loader.load("digits", params_overrides=[text])
    assert (config.task.train_data.input_path, config.runtime.seed) == (path, 4)


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text("ab,=[]{}:# '"),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(st.from_regex(r"[a-z]{1,3}", fullmatch=True), _VALUES, min_size=1))
def test_assignments_agree_with_json(values):
    text = ",".join(f"{name}={json.dumps(value)}" for name, value in values.items())
    assert overrides.parse(text).value == values


@given(st.dictionaries(st.just("key"), _VALUES | st.sampled_from(["1e5", "010", "no", "1:30"])))
def test_dumped_yaml_reads_back_with_any_loader(values):
    text = yaml_text.dump(values)
    assert yaml.safe_load(text) == values == yaml_text.parse(text, "text").value


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfruntime:\r\n  seed: 10\r\n",
        "runtime:\n  seed: 10\n".encode("utf-16"),
        b"---\n# A title\n\nruntime:\n\n  seed: 010  # ten\n---\n",
        "# café\nruntime: {seed: 10}".encode("cp1252"),
        b"runtime.seed: 10",
        b"runtime:\n  <<: {seed: 10}\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert _load(tmp_path, content).runtime.seed == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "task:\n  train_data:\n    batch_size: 8",
            "run.yaml:3: unknown key task.train_data.batch_size. Did you mean global_batch_size?",
        ),
        ("train_steps: 8", "Did you mean trainer.train_steps?"),
        (
            "task:\n  model:\n    backbone:\n      type: resnt",
            ":4: unknown task.model.backbone.type",
        ),
        ("task: {model: {backbone: resnet}}", "Write task.model.backbone.type=resnet"),
        ("task: {model: {input_size: [320 320, 3]}}", "task.model.input_size is ['320 320', 3]"),
        ("runtime: {deterministic: 'false'}", "valid boolean"),
        ("runtime: {mixed_precision_dtype: bflot16}", "Did you mean bfloat16?"),
        ("task: {validation_fraction: 1.5}", "less than 1"),
        ("task: {losses: {l2_weight_decay: .nan}}", "finite"),
        ("trainer: {validation_interval: 0}", "at least one step"),
        ("task: {techniques: [{type: magic}]}", "unknown task.techniques.0.type"),
        ("task: {class_names: [yes, no]}", "Put quotes around"),
        ("task: {validation_data: {micro_batch_size: 2}}", "acts only on train_data"),
        ("task: {class_names: [a, a]}", "more than once"),
        ("trainer: {optimizer_config: {learning_rate: {type: power}}}", "initial_learning_rate"),
        ("runtime: {seed: 1}\nruntime: {seed: 2}", "run.yaml:2: runtime is given twice"),
        ("runtime:\n\tseed: 1", "run.yaml:2"),
        ("- a list", "holds no keys"),
        ("experiment: detection", "for the experiment detection"),
        ("format_version: 99", "Upgrade"),
        ("runtime: !!python/object/apply:os.getcwd []", "remove the tag"),
        ("# 猫、犬\nruntime: {seed: 1}".encode("shift_jis"), "Save it as UTF-8"),
        pytest.param("[" * 5000, "limit", id="deep"),
        pytest.param("a: " + "[" * 40 + "]" * 40, "limit", id="nested"),
        pytest.param("#" * 3_000_000, "limit", id="long"),
        ("a: &a [*a]", "limit"),
        pytest.param(
            "a0: &a0 1\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)),
            "limit",
            id="aliases",
        ),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        _load(tmp_path, text)


def test_a_dotted_key_leaves_its_siblings_in_a_mapping(tmp_path):
    text = """
stages:
  - name: narrow
    task: {techniques: [{type: filter_pruning, ratios: {a: 0.5, b: 0.5}}]}
    trainer: {train_steps: 5, max_to_keep: 7}
"""
    keys = "stages.0.task.techniques.0.ratios.b=0.25,stages.0.trainer.train_epochs=2"
    (stage,) = _load(tmp_path, text, keys).stage_configs()
    assert stage.task.techniques[0].ratios == {"a": 0.5, "b": 0.25}
    assert (stage.trainer.max_to_keep, stage.trainer.train_epochs) == (7, 2)
    assert stage.replace(task={"techniques": {0: {"ratios": {}}}}).task.techniques[0].ratios == {}


def test_early_exit_refuses_the_other_loops_keys(tmp_path):
    keys = "accuracy_aware: {maximal_absolute_accuracy_degradation: 0.01, patience_epochs: 9}"
    with pytest.raises(UserError, match="patience_epochs acts only under adaptive"):
        _load(tmp_path, keys)


def test_one_override_may_give_a_list_and_change_an_item():
    keys = "task.techniques=[{type: magnitude_pruning}],task.techniques.0.start=5"
    (technique,) = loader.load("digits", [], [keys]).task.techniques
    assert (technique.type, technique.start) == ("magnitude_pruning", 5)


def test_a_key_that_every_stage_replaces_is_refused():
    stages = "stages=[{name: a, trainer: {train_steps: 5}}]"
    assert loader.load("digits", [], [stages, "trainer.max_to_keep=9"]).trainer.max_to_keep == 9
    with pytest.raises(UserError, match=r"as in stages\.0\.trainer\.train_steps"):
        loader.load("digits", [], [stages, "trainer.train_steps=9"])


@pytest.mark.parametrize(
    "key",
    [
        "task.train_data.crop_area_range=[0.5,1]",
        "task.train_data.tfds_split=test",
        "runtime.loss_scale=128",
        "runtime.tpu=pod",
    ],
)
def test_a_key_that_another_turns_off_is_reported(key, caplog):
    assert loader.load("digits", [], [key]) == loader.load("digits")
    assert f"no meaning here (see the migration guide): {key.partition('=')[0]}." in caplog.text
