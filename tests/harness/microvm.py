"""What a worker needs for the runtime `microvm`."""

import functools
import subprocess

from harness.deployments import Site
from probe import roots
from services.paths import ROOT


@functools.cache
def microvm_settings(site: Site) -> dict[str, object]:
    """Always emulated, since few machines that run tests have KVM."""
    roots.fetch()
    folder = site.new_folder("guest")
    subprocess.run([ROOT / "scripts" / "make-guest", folder, roots.KERNEL], check=True)
    return {"worker_microvm_guest": folder, "worker_microvm_accelerator": "emulation"}
