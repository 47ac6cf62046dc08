import subprocess
import sys

import pytest

from tests.integration.airflow.rest import Airflow
from tests.integration.installation import CHECKOUT, uv
from tests.integration.platform import Platform


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The last commit with all of its dependencies, in an environment of its own."""
    venv = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, f"heliograph[all] @ git+{CHECKOUT.as_uri()}")
    return venv / "bin" / "heliograph"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_an_installation_from_a_git_url_runs_it_all(program, tmp_path_factory):
    for name in ("dags", "plugins"):
        found = subprocess.run(
            [program.with_name("python"), "-P", "-c", f"import {name}"], capture_output=True, check=False
        )
        assert found.returncode, f"the wheel installs a top-level {name}"
    platform = Platform(tmp_path_factory.mktemp("home"), airflow=True, program=str(program))
    platform.up()
    airflow = Airflow.of(platform)
    assert airflow.succeed("provision_topics").results["provision"] == {"corrected": [], "left": []}
    assert "Heliograph" in airflow.http.get("/heliograph/").raise_for_status().text
    platform.down()
