import pytest

from hedgerow import UserError, exp_factory, loader
from hedgerow.configs import overrides
from hedgerow.configs.exp_factory import experiments

BUILT_IN = list(experiments())


@pytest.fixture
def config():
    return exp_factory.get_exp_config("resnet_imagenet")


def test_defaults_match_golden(golden):
    """The first experiment of each task in full, and of each later one what it changes."""
    latest, lines = {}, []
    for name in BUILT_IN:
        config = loader.load(name)
        keys, before = overrides.unnest(config.as_dict()), latest.get(type(config.task), {})
        lines += [
            f"{name}: {k} = {v}\n" for k, v in keys.items() if k not in before or before[k] != v
        ]
        latest[type(config.task)] = keys
    golden("experiments.txt", "".join(lines))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_dumped_config_loads_back(name, tmp_path):
    config = loader.load(name)
    (tmp_path / "params.yaml").write_text(loader.dump(config))
    assert loader.load(files=[tmp_path / "params.yaml"]) == config


def test_assignment_is_checked(config):
    with pytest.raises(UserError, match="Did you mean global_batch_size"):
        config.task.train_data.batch_size = 2
    with pytest.raises(UserError, match="valid integer"):
        config.task.train_data.global_batch_size = "2"


def test_replace_copies_and_override_does_not(config):
    copy = config.replace(runtime={"seed": 7})
    assert (copy.runtime.seed, config.runtime.seed) == (7, 0)
    config.override({"runtime": {"seed": 7}})
    assert config == copy


def test_configs_share_no_defaults(config):
    config.task.model.input_size[0] = 1
    assert exp_factory.get_exp_config("resnet_imagenet").task.model.input_size == [224, 224, 3]


def test_an_unselected_block_can_be_assigned_to(config):
    backbone = config.task.model.backbone
    backbone.mobilenet.model_id = "MobileNetV1"
    assert backbone.type == "resnet"
    backbone.type = "mobilenet"
    assert backbone.get().model_id == "MobileNetV1"


def test_a_block_with_no_type_selects_itself(config):
    rate = config.trainer.optimizer_config.learning_rate
    rate.override({"constant": {"learning_rate": 0.5}})
    assert rate.as_dict() == {"type": "constant", "constant": {"learning_rate": 0.5}}


def test_a_block_beside_another_type_draws_a_warning(config, caplog):
    config.trainer.optimizer_config.optimizer.override({"type": "adam", "sgd": {"momentum": 0.5}})
    assert "sgd has no effect" in caplog.text


def _times(override):
    trainer = loader.load("resnet_imagenet", params_overrides=[override]).trainer
    keys = trainer.optimizer_config
    return trainer.train_steps, keys.warmup.get().warmup_steps, keys.learning_rate.get().boundaries


def test_the_recipe_is_gardens():
    epoch = 1_281_167 // 4096
    assert _times("") == (90 * epoch, 5 * epoch, [30 * epoch, 60 * epoch, 80 * epoch])


def test_the_schedule_follows_the_length():
    assert _times("trainer.train_steps=900") == (900, 50, [300, 600, 800])


def test_the_schedule_follows_the_batch_size():
    epoch = 1_281_167 // 256
    assert _times("task.train_data.global_batch_size=256")[:2] == (90 * epoch, 5 * epoch)


def test_a_stated_time_stays():
    stated = "trainer.optimizer_config.warmup.linear.warmup_steps=1560,trainer.train_steps=9000"
    assert _times(stated)[1] == 1560


def test_of_steps_and_epochs_the_last_wins():
    assert _times("trainer.train_steps=5,trainer.train_epochs=2")[0] == 624
    assert _times("trainer.train_epochs=2,trainer.train_steps=5")[0] == 5
