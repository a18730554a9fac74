"""`make check-deploy` runs these, with the programs that scripts/install-tools puts in .tools."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/rootrule"
TOKEN = "0123456789abcdef0123"


def program(name):
    return (
        shutil.which(name, path=ROOT / ".tools/bin")
        or shutil.which(name)
        or pytest.skip(f"{name} is not installed.")
    )


def output_of(name, *arguments, **more):
    result = subprocess.run([program(name), *arguments], capture_output=True, text=True, **more)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def rendered(**values):
    return output_of("helm", "template", "rr", CHART, "--values=-", input=yaml.dump(values))


def with_everything(store="postgresql://database/rules"):
    retraining = {"enabled": True, "volume": {"emptyDir": {}}, "gate": "/data/train.csv"}
    return rendered(
        store={"url": store},
        tokens={"lines": [f"nightly admin {TOKEN}", f"mes diagnose {TOKEN[::-1]}"]},
        retraining=retraining | {"options": {"name": "lots", "target": "result", "max_depth": 3}},
        diagnosis={"drainSeconds": 1},
    )
