"""Lets Airflow find the DAG files wherever the package is installed."""

from pathlib import Path
from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle


def dags_folder() -> Path:
    """A wheel carries them inside this package; a checkout has them at its top."""
    package = Path(__file__).parent
    return package / "dags" if (package / "dags").is_dir() else package.parents[1] / "dags"


class HeliographBundle(LocalDagBundle):
    """The Airflow DAG bundle that holds Heliograph's DAG files."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(path=str(dags_folder()), **kwargs)
