"""PyArrow imports pandas wherever it is installed, which takes a quarter of a short `detect`."""

import sys


class _Absent:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def hide_pandas() -> None:
    """For the rest of this process, as in the detector's image, which has none."""
    sys.meta_path.insert(0, _Absent)
