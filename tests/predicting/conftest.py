from tests.inference.fixtures import exact, paint, predict, released  # noqa: F401
