"""A path is never a pattern, unless the key says so."""

import numpy as np
import pytest
import tensorflow as tf

from hedgerow import UserError, run_experiment
from hedgerow.io import storage
from hedgerow.runs.directory import RunDirectory
from tests import toy

NAMES = ["runs [old]", "a*b", "why?", "back\\slash"]


@pytest.mark.parametrize("folder", NAMES)
@pytest.mark.parametrize("name", ["ckpt-1", "model[1]"])
def test_tensorflow_reads_a_checkpoint_under_any_name(folder, name, tmp_path):
    prefix, value = tmp_path / folder / name, tf.Variable(3.0)
    tf.train.Checkpoint(value=value).write(str(prefix))
    value.assign(5.0)
    tf.train.Checkpoint(value=value).write(f"{prefix}0")
    tf.train.Checkpoint(value=value).read(storage.literal(prefix)).assert_consumed()
    assert value.numpy() == 3


@pytest.mark.parametrize("folder", NAMES)
def test_only_the_part_of_a_pattern_that_names_no_folder_is_matched(folder, tmp_path):
    for each in (folder, "runs o", "axb", "whyx"):
        for name in ("train-1", "train-0", "val-0"):
            (tmp_path / each).mkdir(exist_ok=True)
            (tmp_path / each / name).touch()
    wanted = [tmp_path / folder / name for name in ("train-0", "train-1")]
    assert storage.matching(f"{tmp_path}/{folder}/train-*") == wanted
    assert storage.matching(f"{tmp_path}/{folder}/train-[01]") == wanted
    assert storage.matching(f"{tmp_path}/ax*/val-0") == [tmp_path / "axb/val-0"]


def test_a_bucket_whose_checkpoints_could_not_be_read_is_refused_at_once():
    with pytest.raises(UserError, match="Give a name without it"):
        RunDirectory("ram://runs/a [old]")


@pytest.mark.slow
def test_a_run_in_brackets_resumes_teaches_and_is_exported(toy_data, tmp_path, cli):
    def config(*keys, steps=2):
        return toy.config("classification", toy_data["classification"], *keys, steps=steps)

    run, export = tmp_path / "runs [old]" / "a", tmp_path / "runs [old]" / "export"
    run_experiment(config(), run)
    more = cli("train", "--model_dir", run, "--params_override=trainer.train_steps=4", "--json")
    assert more.json()["step"] == 4
    assert list((run / "train").glob("events.*"))
    student = config()
    student.task.override(
        {"init_checkpoint": run, "techniques": [{"type": "distillation", "teacher": run}]}
    )
    assert np.isfinite(run_experiment(student, run.with_name("b"))["train"]["distillation_loss"])
    for form in ("saved_model", "weights"):
        flags = f"--model_dir={run}", f"--output={export}", f"--format={form}", "--max_drop=100"
        for outcome in (cli("export", *flags), cli("evaluate", "--model", export)):
            assert outcome.status == 0, outcome.err
