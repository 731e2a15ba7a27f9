from tests.inference.fixtures import exact, paint, released  # noqa: F401
