import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from shiftwatch.cli.main import main
from shiftwatch.server.prometheus import GAUGES

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PROGRAM = "/opt/shiftwatch/bin/shiftwatch"


def tool(name, *arguments, env=None):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, env=env, check=False)


def passes(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def text(name):
    return (DEPLOY / name).read_text()


def cron_line():
    return text("crontab").splitlines()[-1].split(maxsplit=5)


def container():
    cronjob = list(yaml.safe_load_all(text("kubernetes/cronjob.yaml")))[-1]
    return cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]


def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():  # it also checks that the program exists
        (tmp_path / unit.name).write_text(unit.read_text().replace(PROGRAM, sys.executable))
    result = passes(tool("systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()))
    assert "shiftwatch" not in result.stderr  # a mistyped key is only a warning


def test_promtool_accepts_the_scrape_config_and_rules():
    assert "6 rules found" in passes(tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")).stdout


def test_the_rules_fire_when_they_should():
    passes(tool("promtool", "test", "rules", Path(__file__).with_name("rules_test.yml")))


def test_the_rules_use_only_gauges_that_exist():
    assert set(re.findall(r"shiftwatch_(\w+)", text("prometheus/rules.yml"))) <= set(GAUGES)


def test_compose_accepts_the_file_only_with_a_token(tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "JOBS": str(tmp_path), "DATA": str(tmp_path)}
    plugin = shutil.which("docker") and tool("docker", "compose", "version").returncode == 0
    command = [*(["docker", "compose"] if plugin else ["docker-compose"]), "-f", DEPLOY / "compose.yaml", "config"]
    assert "SHIFTWATCH_TOKEN" in tool(*command, env=env).stderr
    config = yaml.safe_load(passes(tool(*command, env=env | {"SHIFTWATCH_TOKEN": "token"})).stdout)
    assert config["services"]["shiftwatch"]["ports"][0]["host_ip"] == "127.0.0.1"


def test_the_image_copies_what_exists_and_does_not_run_as_root():
    lines = [line.split() for line in text("Dockerfile").splitlines() if line]
    copied = {name for word, *rest in lines if word == "COPY" and "--from=build" not in rest for name in rest[:-1]}
    assert all((ROOT / name).exists() for name in copied)
    assert copied == set(re.findall(r"^!(.+)", text("Dockerfile.dockerignore"), re.MULTILINE))
    assert [rest for word, *rest in lines if word == "USER"] == [["10001:10001"]]


def test_the_cronjob_fits_the_kubernetes_schema():
    if not (checker := shutil.which("kubernetes-validate", path=Path(sys.executable).parent)):
        pytest.skip("kubernetes-validate is not installed")
    result = passes(tool(checker, "--strict", DEPLOY / "kubernetes/cronjob.yaml"))
    assert result.stdout.count("passed for resource") == 2


def test_the_crontab_line_runs_with_the_environment_file(tmp_path):
    command = cron_line()[-1]
    (tmp_path / "environment").write_text("ALERT_URL='a&b'\n")
    program = tmp_path / "program"
    program.write_text('#!/bin/sh\necho "$ALERT_URL $1" >&2\n')
    program.chmod(0o755)
    command = command.replace(PROGRAM, str(program)).replace("/etc/shiftwatch", str(tmp_path))
    assert passes(tool("sh", "-c", command)).stderr == "a&b run\n"


def options(arguments):
    name, *rest = arguments
    return main.get_command(click.Context(main), name).make_context(name, rest).params


def test_every_command_line_parses_and_an_alert_is_not_a_failure():
    def started(unit):
        return shlex.split(re.search(r"^ExecStart=\S+ (.*)", text(f"systemd/{unit}"), re.MULTILINE)[1])

    assert options(started("shiftwatch.service"))["catch_up"]
    assert "\nSuccessExitStatus=3\n" in text("systemd/shiftwatch.service")
    assert options(started("shiftwatch-serve.service"))["host"] == "127.0.0.1"
    assert options(container()["args"])["fail_on"] == "never"
    assert options(cron_line()[-1].partition(PROGRAM)[2].split()[:-1])["fail_on"] == "never"
    served = options(yaml.safe_load(re.search(r"^CMD (.*)", text("Dockerfile"), re.MULTILINE)[1]))
    assert f"EXPOSE {served['port']}\n" in text("Dockerfile")
