"""Stands in for a storage provisioner: the default StorageClass, whose volumes are ext4 filesystems in files.

Its arguments are the address of a `kubectl proxy` and the folder that holds the volumes.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from api import call, changes

FOLDER = Path(sys.argv[2])
CLASS, PROVISIONER = "standard", "glovebox.test/folders"
CLAIMS, VOLUMES = "/api/v1/persistentvolumeclaims", "/api/v1/persistentvolumes"


def provision(name: str, claim: Any, node: str) -> None:
    # As on a new disk, only root may write until an fsGroup applies.
    (FOLDER / name).mkdir()
    disk = FOLDER / f"{name}.ext4"
    # mkfs reads Mi and Gi without their last letter.
    size = claim["spec"]["resources"]["requests"]["storage"].removesuffix("i")
    subprocess.run(["mkfs.ext4", "-q", "-m0", "-E", "lazy_journal_init=1", disk, size], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["mount", "-o", "loop,noinit_itable", disk, FOLDER / name], check=True)
    disk.unlink()
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    spec = {
        "storageClassName": CLASS,
        "persistentVolumeReclaimPolicy": "Delete",
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "local": {"path": str(FOLDER / name)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }
    # The annotation tells Kubernetes to leave the deleting to this program.
    call("POST", VOLUMES, {"metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}}, "spec": spec})


def reconcile() -> None:
    for claim in call("GET", CLAIMS)["items"]:
        name = f"pvc-{claim['metadata']['uid']}"
        node = claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")
        waiting = claim["spec"].get("storageClassName") == CLASS and "volumeName" not in claim["spec"]
        if node and waiting and not (FOLDER / name).exists():
            provision(name, claim, node)
    for volume in call("GET", VOLUMES)["items"]:
        name = volume["metadata"]["name"]
        unwanted = volume["status"].get("phase") == "Released" and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        if unwanted and (FOLDER / name).exists():
            subprocess.run(["umount", "--lazy", FOLDER / name], check=True)
            (FOLDER / name).rmdir()
            # Unlike a deletion by name, this succeeds if a test has deleted the volume meanwhile.
            call("DELETE", f"{VOLUMES}?fieldSelector=metadata.name={name}")


def main() -> None:
    storage_class = {
        "metadata": {"name": CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
        "reclaimPolicy": "Delete",
    }
    call("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
    for has_changed in changes([CLAIMS, VOLUMES]):
        if has_changed:
            reconcile()


if __name__ == "__main__":
    main()
