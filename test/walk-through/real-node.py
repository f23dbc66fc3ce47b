"""Starts the rig's real node, publishes the walk-through's images, and runs run.ts there.

In a built checkout: PYTHONPATH=../shared/rig python3 test/walk-through/real-node.py
If the rig's variables name the binaries of Crossplane, Flux and the Function, it installs those too.
"""

import os
import subprocess
import sys

import images
import kubelet
import real
import xpkg

PEERS = ("PEER_BIN", "PEER_CRDS", "FUNCTION_BIN", "FLUX_SOURCE_BIN", "FLUX_KUSTOMIZE_BIN")
FAMILY, FUNCTION = "provider-family-acme", "function-patch-and-transform"


def publish_family(world, tag, *arguments):
    world.publish(FAMILY, tag, "providerconfigs.acme.example", family=FAMILY)
    for service, plural in (("sql", "databases"), ("storage", "buckets")):
        crd = xpkg.crd(f"{plural}.{service}.acme.example")
        crd["spec"]["names"]["categories"] = ["crossplane", "managed"]
        crd["spec"]["versions"][0]["additionalPrinterColumns"] = [
            {"name": name, "type": "string", "jsonPath": f".status.conditions[?(@.type=='{name}')].status"}
            for name in ("Synced", "Ready")
        ]
        flags = [f"--manage=/apis/{service}.acme.example/v1/{plural}", *arguments]
        world.publish(f"provider-acme-{service}", tag, crd, family=FAMILY, needs={FAMILY: f">={tag}"}, arguments=flags)


def install_peers(world):
    world.install_crossplane()
    world.install_flux()
    meta = xpkg.meta(FUNCTION, kind="Function", capabilities=["composition"])
    images.push_package(f"{world.source(FUNCTION)}:v1.0.0", meta, binary=os.environ["FUNCTION_BIN"])
    # Applied together with its services, the config provider may be installed a second time as their dependency.
    world.install(FAMILY, "v1.0.0")
    world.healthy(FAMILY, timeout=200)


# The node's own registry takes the name that the page uses, so commands and output need no rewriting.
kubelet.REGISTRY = real.REGISTRY = "registry.example.com"
images.install()
kubelet.isolate()
with kubelet.RealCluster() as cluster:
    world = real.RealWorld(cluster)
    images.push_node(f"{cluster.registry}/mirror/node:26-slim")
    publish_family(world, "v1.0.0")
    publish_family(world, "v1.1.0")
    publish_family(world, "v1.2.0", "--fail")
    has_peers = all(name in os.environ for name in PEERS)
    if has_peers:
        install_peers(world)
    command = ["node", "--import=tsx", "test/walk-through/run.ts", str(cluster.dir), *["--whole"] * has_peers]
    sys.exit(subprocess.run(command, env=world.env | {"CA_BUNDLE_PATH": str(cluster.ca)}, check=False).returncode)
