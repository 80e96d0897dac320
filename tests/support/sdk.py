"""The npm packages that tests/e2e/prepare installs, and the image that can run them."""
import subprocess

import pytest

from support.basics import BUILD, ROOT

SDK = ROOT / "tests/e2e/sdk"
CLIENTS = {"imageRepository": "sandbox-base:clients", "resources": {"cpu": 2, "memory": "2Gi"}}

needs_clients = pytest.mark.skipif(
    not ((SDK / "node_modules").exists() and (BUILD / "share/nimbus/images/sandbox-base:clients").exists()),
    reason="needs tests/e2e/prepare")


def copy_sdk(sandbox):
    packed = subprocess.check_output(["tar", "-c", "--exclude=*.map", "--exclude=*.ts", "-C", SDK, "."])
    sandbox.exec("tar -x", input=packed, text=False)
