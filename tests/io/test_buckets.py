"""Data and runs behind `tf.io.gfile`, with its in-memory file system as the bucket."""

import collections

import numpy as np
import pytest
import tensorflow as tf

from hedgerow import run_experiment, task_factory
from hedgerow.data import tfexample_utils
from hedgerow.io import blocks, locking, storage
from hedgerow.tasks import resolving
from tests import toy


def _uploaded(folder):
    for path in sorted(folder.rglob("*")):
        target = f"ram://bucket/{folder.name}/{path.relative_to(folder)}"
        tf.io.gfile.makedirs(target if path.is_dir() else target.rpartition("/")[0])
        if path.is_file():
            tf.io.gfile.copy(str(path), target, overwrite=True)
    return f"ram://bucket/{folder.name}"


@pytest.mark.parametrize("task", toy.TASKS)
def test_a_bucket_gives_the_batches_that_a_disk_does(task, toy_data):
    def first_batch(path):
        config, own = resolving.resolve_with_task(toy.config(task, path))
        batch = own.training_feed(config.task.train_data).batch(0)
        return {name: values.tobytes() for name, values in batch.items()}

    assert first_batch(_uploaded(toy_data[task])) == first_batch(toy_data[task])


def test_tfrecords_are_found_by_a_pattern():
    tf.io.gfile.makedirs("ram://records")
    for shard in range(2):
        examples = [tfexample_utils.create_classification_example(8, 8)] * 3
        tfexample_utils.dump_to_tfrecord(f"ram://records/train-{shard}", examples)
    config = toy.config("classification", "ram://records/train-*", "task.model.num_classes=2")
    config.task.validation_fraction = 0
    task = task_factory.get_task(config.task)
    assert task.count_training_examples() == 6
    assert task.training_feed(config.task.train_data).batch(0)["weight"].all()


def test_two_shuffled_epochs_open_each_shard_once_and_fetch_each_byte_once(monkeypatch):
    tf.io.gfile.makedirs("ram://counted")
    shards = [f"ram://counted/train-{shard}" for shard in range(3)]
    for shard in shards:
        examples = [tfexample_utils.create_classification_example(24, 24) for _ in range(16)]
        tfexample_utils.dump_to_tfrecord(shard, examples)
    config = toy.config("classification", "ram://counted/train-*", "task.model.num_classes=2")
    config.task.override({"validation_fraction": 0, "group_by": "none"})
    records = task_factory.get_task(config.task).dataset(config.task.train_data).records
    openings, fetched = collections.Counter(), collections.Counter()

    class Counting(tf.io.gfile.GFile):
        def __init__(self, name, mode):
            super().__init__(name, mode)
            openings[name] += 1

        def read(self, n=-1):
            fetched[self.name] += len(data := super().read(n))
            return data

    # Records then straddle blocks, as large ones do.
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**13)
    monkeypatch.setattr(tf.io.gfile, "GFile", Counting)
    written = [bytes(record) for record in tf.data.TFRecordDataset(shards).as_numpy_iterator()]
    for index in np.random.default_rng(0).permutation(2 * len(records)) % len(records):
        image = records[index].image
        assert image.reader.read(image.path, image.offset, image.length) == written[index]
        assert image.open().size == (24, 24)
    assert openings == dict.fromkeys(shards, 1)
    assert fetched == {shard: tf.io.gfile.stat(shard).length for shard in shards}


def test_a_run_lives_in_a_bucket(toy_data, cli, monkeypatch):
    monkeypatch.setattr(locking, "BEAT_SECONDS", 0.1)
    config = toy.config("classification", toy_data["classification"], "trainer.max_to_keep=1")
    first = run_experiment(config, "ram://runs/a")
    assert tf.train.latest_checkpoint("ram://runs/a") == "ram://runs/a/ckpt-4"
    assert not list(storage.locate("ram://runs/a").glob("ckpt-2*"))
    again = cli("train", "--model_dir=ram://runs/a", "--json").json()
    assert (again["weights_sha256"], again["train"]) == (first["weights_sha256"], first["train"])


def test_an_unknown_scheme_is_named(cli):
    outcome = cli("analyze", "--model_dir=nosuch://a/b")
    assert (outcome.status, "no file system" in outcome.err) == (2, True)
