from tests.inference.fixtures import copy_of, exact, paint, predict, released  # noqa: F401
