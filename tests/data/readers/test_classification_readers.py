import csv
import gzip
import re
import struct
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import UserError, loader
from hedgerow.data import tfexample_utils
from hedgerow.data.readers import builtin, tfrecord_index
from hedgerow.inference import images
from hedgerow.tasks import resolving
from tests import toy
from tests.data import reading

PIXELS = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
LABELS = np.array([1, 0, 2, 1], np.uint8)


def read(path, *overrides, split="train"):
    """Each example's class and pixels."""
    keys = f"task.train_data.input_path={path},task.validation_fraction=0"
    config, task = resolving.resolve_with_task(
        loader.load("classification", [], [keys, *overrides])
    )
    records = task.dataset(getattr(config.task, f"{split}_data")).records
    return [task.class_names[r.label] for r in records], [
        np.asarray(images.load(r.image)) for r in records
    ]


def write(root, *names):
    for name, pixels in zip(names, np.resize(PIXELS, (len(names), 32, 32, 3)), strict=True):
        toy.save(root / name, pixels, format="PNG")


def test_class_folders_among_clutter(tmp_path):
    write(tmp_path, "cat/A b.JPG", "cat/deep/é.png", "train/c.webp", ".git/d.png", "__MACOSX/e.png")
    for name in (".DS_Store", "cat/._A b.JPG", "cat/Thumbs.db", "LICENSE.txt"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "cat" / "loop").symlink_to(tmp_path / "cat")
    labels, pixels = read(tmp_path)
    assert labels == ["cat", "cat", "train"]
    np.testing.assert_array_equal(pixels, PIXELS[:3])


def test_splits_map_classes_by_name(tmp_path):
    apart = unicodedata.normalize("NFD", "é")
    write(tmp_path, "Train/a/1.png", "Train/b/1.png", "Train/é/1.png", f"valid/{apart}/1.png")
    assert read(tmp_path, split="validation")[0] == ["é"]
    write(tmp_path, "test/z/1.png")
    with pytest.raises(UserError, match="has the class 'z'"):
        read(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na b.png,cat\nsub/c.png,dog\n",
        "\ufeffLabel;File\r\ncat;a b.png\r\n;\r\ndog;sub\\c.png\r\n\r\n",
        'Pets, 2024\n\nfile\tclass\n"a b.png"\tcat \n\nsub/c.png\tdog\t',
        "sep=;\nid;path;category;note\n1;a b.png;cat;\n2;sub/c.png;dog;old\n",
        "a b.png, cat\rsub/c.png, dog\r",
        "a b.png cat\nsub/c.png   dog\n",
        ",file,label\n0,a b.png,cat\n,file,label\n1,sub/c.png,dog\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    write(tmp_path, "a b.png", "sub/c.png")
    (tmp_path / "labels.csv").write_bytes(text.encode())
    labels, pixels = read(tmp_path / "labels.csv")
    assert labels == ["cat", "dog"]
    np.testing.assert_array_equal(pixels, PIXELS[:2])


def test_a_tables_split_column_is_obeyed(tmp_path):
    write(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "all.csv").write_text(
        "file,label,split\na.png,1.0,train\nb.png,2,Train\nc.png,2,val"
    )
    assert read(tmp_path)[0] == ["1", "2"]
    assert read(tmp_path, split="validation")[0] == ["2"]


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("file,x,y\na.png,1,2", "", "not clear which column"),
        ("file,x,y\na.png,1,2", "task.train_data.label_column=z", "has no column z"),
        ("a.png,cat\nz.png,dog", "", "labels.csv:2: there is no image 'z.png'"),
        ("file,label\na.png,\nb.png,dog", "", "labels.csv:2"),
        ("a.png,cat\na.png,dog", "", "also labelled cat"),
        ("a.png,cat\nb.png,Cat", "", "look like one class"),
        ("a.png,cat\nb.png,cat.", "", "look like one class"),
        ("a.png,cat\nb.png,dog,small", "", "too many cells"),
        ("a.png,0\nb.png,7", "task.model.num_classes=2", "b.png has the label 7, beyond the 2"),
        ("a.png,cat\nb.png,dog", "task.model.num_classes=1", "has 2 classes"),
        ("a.png,cat\nb.png,dog", "task.class_names=[cat,dogs]", "Did you mean dogs?"),
        ("a.png,cat\nb.png,cat", "", "one class"),
        ("file,label", "", "no line with an image"),
    ],
)
def test_a_tables_fault_is_named(tmp_path, text, override, message):
    write(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=re.escape(message)):
        read(tmp_path / "labels.csv", override)


def test_image_folders_beside_a_table_are_no_classes(tmp_path):
    write(tmp_path, "train_images/a.png", "train_images/b.png", "test_images/a.png")
    (tmp_path / "train.csv").write_text("a.png,cat\nb.png,dog")
    labels, pixels = read(tmp_path)
    assert labels == ["cat", "dog"]
    np.testing.assert_array_equal(pixels, PIXELS[:2])


def test_idx(tmp_path):
    grey = PIXELS[..., 0]
    images_file = struct.pack(">4I", 0x803, 4, 32, 32) + grey.tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images_file))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, 4) + LABELS.tobytes()
    )
    labels, pixels = read(tmp_path)
    assert labels == ["1", "0", "2", "1"]
    np.testing.assert_array_equal(np.array(pixels)[..., 1], grey)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images_file[:-1]))
    with pytest.raises(UserError, match="not a whole IDX"):
        read(tmp_path)


@pytest.mark.parametrize(("name", "coarse"), [("data_batch_1.bin", b""), ("train.bin", b"\x09")])
def test_cifar(tmp_path, name, coarse):
    planes = PIXELS.transpose(0, 3, 1, 2)
    rows = (coarse + bytes([label]) + p.tobytes() for label, p in zip(LABELS, planes, strict=True))
    (tmp_path / name).write_bytes(b"".join(rows))
    (tmp_path / "batches.meta.txt").write_text("ship\ncar\nbird\n\n")
    labels, pixels = read(tmp_path)
    assert labels == ["car", "ship", "bird", "car"]
    np.testing.assert_array_equal(pixels, PIXELS)


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": PIXELS, "labels": LABELS},
        {
            "x_train": PIXELS / 255,
            "y_train": np.eye(3)[LABELS],
            "x_test": PIXELS[:1],
            "y_test": [0],
        },
        {"train_images": PIXELS.transpose(0, 3, 1, 2), "train_labels": LABELS.astype(str)[:, None]},
    ],
)
def test_npz(tmp_path, arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    labels, pixels = read(tmp_path / "data.npz", "task.group_by=none")
    assert labels == ["1", "0", "2", "1"]
    np.testing.assert_array_equal(pixels, PIXELS)


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "data.npz", images=PIXELS, labels=np.array([{}] * 4))
    with pytest.raises(UserError, match="plain arrays"):
        read(tmp_path / "data.npz")


def _shards(root):
    write(root, "0.png", "1.png", "2.png", "3.png")
    examples = [
        tfexample_utils.make_example(
            {"image/encoded": [(root / f"{n}.png").read_bytes()], "image/class/label": [label]}
        )
        for n, label in enumerate(LABELS)
    ]
    for shard in (0, 1):
        tfexample_utils.dump_to_tfrecord(root / f"train-{shard}-of-2", examples[2 * shard :][:2])
    return root / "train-*"


def test_tfrecords_are_indexed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tfrecord_index, "_CACHE_FROM_BYTES", 0)
    pattern = _shards(tmp_path)
    for _ in range(2):
        labels, pixels = read(pattern)
        assert labels == ["1", "0", "2", "1"]
        np.testing.assert_array_equal(pixels, PIXELS)
        monkeypatch.setattr(tfrecord_index, "_scan", None)


def test_faults_of_tfrecords_are_named(tmp_path):
    pattern, shard = _shards(tmp_path), tmp_path / "train-1-of-2"
    with pytest.raises(UserError, match="train-1-of-2 #0 has the label 2"):
        read(pattern, "task.model.num_classes=2")
    with pytest.raises(UserError, match=r"no feature label. Did you mean image/class/label"):
        read(pattern, "task.train_data.label_field_key=label")
    shard.write_bytes(shard.read_bytes()[:-10])
    with pytest.raises(UserError, match="train-1-of-2 cannot be read from record 1"):
        read(pattern)


def test_an_unreadable_image_is_named_and_too_many_are_refused(tmp_path, caplog):
    write(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a" / "empty.jpg").touch()
    assert read(tmp_path)[0] == ["a", "b"]
    assert "empty.jpg" in caplog.text
    (tmp_path / "b" / "phone.HEIC").write_text("not decodable here")
    with pytest.raises(UserError, match=r"2 images cannot be read.*phone.HEIC"):
        read(tmp_path)


def test_missing_data_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(builtin, "FASHION_MNIST", tmp_path / "absent")
    for path, message in [
        (tmp_path / "absent", "does not exist"),
        (tmp_path, "holds no images"),
        ("", "Set task.train_data.input_path"),
        ("builtin://fashion_mnist", "apt-get install dataset-fashion-mnist"),
    ]:
        with pytest.raises(UserError, match=message):
            read(path)


_LABELS = st.from_regex(r'[a-zé][a-z ,;"=]{0,6}[a-z]', fullmatch=True)


@settings(max_examples=25)
@given(
    st.lists(_LABELS, min_size=3, max_size=3, unique_by=lambda x: tuple(x.split())),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_labels_come_back_from_a_table_that_a_spreadsheet_wrote(
    tmp_path_factory, labels, separator, end
):
    folder = tmp_path_factory.mktemp("table")
    names = [toy.save(folder / f"{n}.png", toy.scene(n)[0]).name for n in range(3)]
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator, lineterminator=end).writerows(
            [("File", "Label"), *zip(names, labels, strict=True)]
        )
    config, task = resolving.resolve_with_task(
        toy.config("classification", folder / "labels.csv", "task.validation_fraction=0")
    )
    found = [
        task.class_names[record.label] for record in task.dataset(config.task.train_data).records
    ]
    assert found == [" ".join(label.split()) for label in labels]


def test_a_spaced_table_may_have_further_columns(tmp_path):
    write(tmp_path, "a.png", "b b.png", "c.png")
    rows = "a.png big cat train\nb b.png dog train\nc.png dog val\n"
    (tmp_path / "all.txt").write_text(f"file label split\n{rows}")
    assert read(tmp_path / "all.txt")[0] == ["big cat", "dog"]
    assert read(tmp_path / "all.txt", split="validation")[0] == ["dog"]
    (tmp_path / "all.txt").write_text(rows)
    with pytest.raises(UserError, match="each label ends in a split's name"):
        read(tmp_path / "all.txt")


def test_a_splits_labels_are_all_ids_or_all_names(tmp_path):
    np.savez(tmp_path / "a.npz", images=PIXELS, labels=LABELS + 1)
    with pytest.raises(UserError, match="has the label 3"):
        read(tmp_path / "a.npz", "task.class_names=['1','2','3']")
    write(tmp_path, "train/7/1.png", "train/A/1.png", "train/B/1.png", "val/2/1.png")
    with pytest.raises(UserError, match="has the label 2"):
        read(tmp_path)


def test_shares_a_little_above_1_are_still_shares(tmp_path):
    np.savez(tmp_path / "a.npz", images=PIXELS / 255 * 1.000001, labels=LABELS)
    np.testing.assert_array_equal(read(tmp_path / "a.npz")[1], PIXELS)


def test_several_idx_sets_in_a_folder_are_refused(tmp_path):
    for name in ("digits", "letters"):
        (tmp_path / f"emnist-{name}-train-images-idx3-ubyte").touch()
    with pytest.raises(UserError, match="holds several data sets"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("path", "key", "message"),
    [
        ("", "image_dir=/", "does not use image_dir"),
        ("", "label_column=x", "does not use label_column"),
    ],
)
def test_a_key_that_the_format_cannot_obey_is_refused(tmp_path, path, key, message):
    write(tmp_path, "cat/a.png", "dog/b.png")
    (tmp_path / "labels.txt").write_text("cat/a.png,cat dog\ndog/b.png,dog")
    with pytest.raises(UserError, match=message):
        read(tmp_path / path, f"task.train_data.{key}")


def test_rare_classes_do_not_drain_another_into_the_hold_out(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        images=np.resize(PIXELS, (50, 32, 32, 3)),
        labels=np.arange(50).clip(max=40),
    )
    held = read(
        tmp_path / "a.npz", "task.validation_fraction=0.2,task.group_by=none", split="validation"
    )[0]
    assert held == ["40", "40"]


def test_a_class_called_no_is_not_taken_for_the_number_of_the_row(tmp_path):
    rows = "id,file,yes,no\n1,a.png,1,0\n2,b.png,0,1\n3,c.png,0,1\n"
    reading.write(tmp_path, dict.fromkeys(["a.png", "b.png", "c.png"]) | {"labels.csv": rows})
    found = reading.Read("classification", tmp_path).train
    assert found == {"a.png": "yes", "b.png": "no", "c.png": "no"}
