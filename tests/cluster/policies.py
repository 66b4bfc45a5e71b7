"""Stands in for a network plugin: turns NetworkPolicy objects into nftables rules, and ends at one that it cannot express.

Its arguments are the address of a `kubectl proxy` and a file. Without that file it enforces nothing.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from api import call, changes

SWITCH = Path(sys.argv[2])
SOURCES = "/apis/networking.k8s.io/v1/networkpolicies", "/api/v1/pods", "/api/v1/namespaces"
# For each direction: the key of a rule's peers, and the packet's fields for the selected pod and for its peer.
DIRECTIONS = {"Ingress": ("from", "daddr", "saddr"), "Egress": ("to", "saddr", "daddr")}


def check(policy: Any) -> None:
    def only(value: Any, *keys: str) -> None:
        if unknown := value.keys() - set(keys):
            sys.exit(f"NetworkPolicy {policy['metadata']['namespace']}/{policy['metadata']['name']}: unsupported: {sorted(unknown)}")

    only(policy["spec"], "podSelector", "policyTypes", "ingress", "egress")
    only(policy["spec"].get("podSelector", {}), "matchLabels")
    for direction, (peers, _, _) in DIRECTIONS.items():
        for rule in policy["spec"].get(direction.lower(), []):
            only(rule, peers, "ports")
            for port in rule.get("ports", []):
                only(port, "port", "protocol")
            for peer in rule.get(peers, []):
                only(peer, "podSelector", "namespaceSelector")
                for selector in peer.values():
                    only(selector, "matchLabels")


def matches(selector: Any, item: Any) -> bool:
    return bool(selector.get("matchLabels", {}).items() <= item["metadata"].get("labels", {}).items())


def select(peer: Any, home: str, pods: Any, namespaces: Any) -> list[Any]:
    names = [home]
    if "namespaceSelector" in peer:
        names = [namespace["metadata"]["name"] for namespace in namespaces if matches(peer["namespaceSelector"], namespace)]
    return [pod for pod in pods if pod["metadata"]["namespace"] in names and matches(peer.get("podSelector", {}), pod)]


def port_conditions(port: Any, destinations: Any) -> Iterator[str]:
    protocol = port["protocol"].lower()
    if isinstance(port.get("port"), str):
        # A name can mean another number in each pod.
        for pod in destinations:
            for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
                for offered in container.get("ports", []):
                    if (offered.get("name"), offered["protocol"]) == (port["port"], port["protocol"]):
                        yield f"ip daddr {pod['status']['podIP']} {protocol} dport {offered['containerPort']}"
    else:
        yield f"{protocol} dport {port.get('port', '0-65535')}"


def among(field: str, pods: Any) -> str:
    # nftables has no empty set, so an address that no pod has is always in it.
    return f"ip {field} {{ {', '.join(sorted({'0.0.0.0', *(pod['status']['podIP'] for pod in pods)}))} }}"


def chain(direction: str, policies: Any, pods: Any, namespaces: Any) -> Iterator[str]:
    """Yields rules that return for an allowed packet, and drop any other."""
    key, own, other = DIRECTIONS[direction]
    isolated = []
    for policy in policies:
        spec, home = policy["spec"], policy["metadata"]["namespace"]
        if direction not in spec["policyTypes"]:
            continue
        selected = select(spec, home, pods, namespaces)
        isolated += selected
        for rule in spec.get(direction.lower(), []):
            peers = [pod for peer in rule.get(key, []) for pod in select(peer, home, pods, namespaces)]
            ports = [condition for port in rule.get("ports", []) for condition in port_conditions(port, pods)]
            for port in ports if rule.get("ports") else [""]:
                yield f"{among(own, selected)} {among(other, peers) if rule.get(key) else ''} {port} return"
    yield f"{among(own, isolated)} drop"
    # A pod runs before its status shows its address. It must not slip past its policies meanwhile.
    yield f"{among(own, pods)} return"
    yield "drop"


def ruleset(enforce: bool) -> str:
    policies, pods, namespaces = (call("GET", path)["items"] for path in SOURCES)
    for policy in policies:
        check(policy)
    pods = [pod for pod in pods if "podIP" in pod["status"] and not pod["spec"].get("hostNetwork")]
    pods = [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    chains = {}
    if enforce and policies:
        chains = {direction: list(chain(direction, policies, pods, namespaces)) for direction in DIRECTIONS}
        # Both hooks come after a Service's address has become a pod's. What the node sends to a pod passes neither.
        replies = "ct state established,related accept"
        chains["to_pod"] = ["type filter hook forward priority 0", replies, "jump Egress", "jump Ingress"]
        chains["to_node"] = ["type filter hook input priority 0", replies, "iif lo accept", "jump Egress"]
    body = "".join(f"chain {name} {{ {'; '.join(rules)}; }}\n" for name, rules in chains.items())
    # nft applies all of this at once.
    return f"add table inet policies\ndelete table inet policies\ntable inet policies {{\n{body}}}\n"


def main() -> None:
    enforce, applied = False, ""
    for has_changed in changes(SOURCES):
        if has_changed or enforce != SWITCH.exists():
            enforce = SWITCH.exists()
            if (rules := ruleset(enforce)) != applied:
                subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True, timeout=60)
                applied = rules


if __name__ == "__main__":
    main()
