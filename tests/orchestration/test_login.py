"""Who can use the servers that we start."""

import json
import stat
import subprocess
import sys

import httpx
import psutil
import pytest

from pca_tasks.orchestration.login import login_file, stored_login
from tests.orchestration.server import eventually, has_ended, own_environment
from tests.support import command

pytestmark = pytest.mark.xdist_group("prefect")

OTHER_ORIGIN = {"Origin": "https://other.example", "Access-Control-Request-Method": "POST"}
SERVER, CLIENT = "PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"
ORIGINS = "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"


def assert_closed(api_url, login):
    with httpx.Client(base_url=api_url, trust_env=False, timeout=60) as client:
        assert client.post("/deployments/filter").status_code == 401
        assert client.post("/deployments/filter", auth=("admin", "wrong")).status_code == 401
        allowed = client.post(
            "/deployments/filter", auth=tuple(login.split(":")), headers=OTHER_ORIGIN
        )
        assert allowed.status_code == 200
        for answer in (allowed, client.options("/deployments/filter", headers=OTHER_ORIGIN)):
            assert "access-control-allow-origin" not in answer.headers


def test_serve_needs_a_login_and_says_where_it_is(server):
    assert_closed(f"{server.address}/api", server.login)
    file = login_file(server.folder / "home")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert f"Log in with the line in {file}" in server.console
    assert server.login.partition(":")[2] not in server.console


def test_the_console_line_points_the_prefect_command_at_the_server(server, tmp_path):
    (export,) = [line for line in server.console.splitlines() if line.startswith("  export")]
    line = f"{export}; '{sys.executable}' -m prefect deployment inspect fit-pca/long"
    done = subprocess.run(
        ["sh", "-c", line], env=own_environment(tmp_path / "home"), capture_output=True, text=True
    )
    assert server.deployment("long")["id"] in done.stdout, done.stderr


def test_a_command_with_no_login_is_told_what_to_set(monkeypatch):
    monkeypatch.delenv(CLIENT)
    done = command("fit", "configs/wine.yaml")
    assert done.returncode == 2
    assert f"refused the login. Set {CLIENT}" in done.stderr


def test_the_login_is_kept_and_differs_between_homes(tmp_path):
    first = stored_login(tmp_path / "a")
    login_file(tmp_path / "a").chmod(0o644)
    assert stored_login(tmp_path / "a") == first != stored_login(tmp_path / "b")
    assert stat.S_IMODE(login_file(tmp_path / "a").stat().st_mode) == 0o600


SHOW_SETTINGS = """
import json
from pca_tasks.orchestration.process import prepare_process
prepare_process()
from prefect.settings import get_current_settings
print(json.dumps(get_current_settings().to_environment_variables(exclude_unset=True)))
"""


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        (
            '[server.api]\nauth_string = "me:mine"\ncors_allowed_origins = "https://my.example"',
            {SERVER: "me:mine", CLIENT: "me:mine", ORIGINS: "https://my.example"},
        ),
        ('[api]\nauth_string = "me:mine"', {SERVER: "me:mine", CLIENT: "me:mine", ORIGINS: ""}),
        ('[api]\nurl = "https://my.example/api"', {SERVER: None, CLIENT: None}),
    ],
)
def test_the_users_own_settings_win(tmp_path, toml, expected):
    (tmp_path / "prefect.toml").write_text(toml)
    line, home = [sys.executable, "-c", SHOW_SETTINGS], tmp_path / "home"
    settings = json.loads(subprocess.check_output(line, env=own_environment(home)))
    assert {name: settings.get(name) for name in expected} == expected
    assert not login_file(home).exists()


def test_the_temporary_server_is_closed_too_and_ends_with_its_command(server, tmp_path):
    home = tmp_path / "home"
    server.copy_database(home)
    line = [sys.executable, "flows/fit.py", str(server.folder / "long")]
    with subprocess.Popen(line, env=own_environment(home), stderr=subprocess.DEVNULL) as fitting:
        try:
            (child,) = eventually(psutil.Process(fitting.pid).children)
            (listening,) = eventually(
                lambda: [each for each in child.net_connections() if each.status == "LISTEN"]
            )
            assert listening.laddr.ip == "127.0.0.1"
            assert_closed(f"http://127.0.0.1:{listening.laddr.port}/api", stored_login(home))
        finally:
            fitting.kill()
    eventually(lambda: has_ended(child))
