"""Drives a sandbox host with Fly's own SDK. Usage: sprites_sdk.py URL TOKEN"""

import io
import sys

from sprites import SpritesClient
from sprites.exceptions import AuthenticationError, ExecError, NotFoundError
from sprites.types import ListOptions, NetworkPolicy, PolicyRule


def fails_with(kind, action):
    try:
        action()
    except kind as error:
        return error
    raise AssertionError(f"expected {kind.__name__}")


url, token = sys.argv[1:]
client = SpritesClient(token, base_url=url)
fails_with(AuthenticationError, SpritesClient("wrong", base_url=url).list_sprites)

for name in ["sdk-a", "sdk-b", "sdk-c", "other"]:
    client.create_sprite(name, labels=["test"])
first = client.list_sprites(ListOptions(prefix="sdk-", max_results=2))
rest = client.list_sprites(ListOptions(prefix="sdk-", max_results=2, continuation_token=first.next_continuation_token))
assert (first.has_more, rest.has_more) == (True, False)
assert [found.name for found in first.sprites + rest.sprites] == ["sdk-a", "sdk-b", "sdk-c"]
sprite = client.get_sprite("sdk-a")
assert (sprite.status, sprite.labels) == ("cold", ["test"])

result = sprite.run("sh", "-c", "echo $K; pwd; echo e >&2; exit 3", capture_output=True, env={"K": "a b;c"}, cwd="/tmp")
assert (result.returncode, result.stdout, result.stderr) == (3, b"a b;c\n/tmp\n", b"e\n"), result
data = bytes(range(256)) * 4096
assert sprite.command("cat", stdin=io.BytesIO(data)).output() == data
assert fails_with(ExecError, sprite.command("false").output).exit_code() == 1

folder = sprite.filesystem("/root") / "notes"
note = folder / "a.txt"
note.write_text("before")
assert (note.read_text(), note.stat().size, [entry.name for entry in folder.iterdir()]) == ("before", 6, ["a.txt"])
note.chmod(0o600)
note.rename(folder / "b.txt").rename(note)
assert sprite.command("stat", "-c", "%a", "/root/notes/a.txt").output() == b"600\n"

assert list(sprite.create_checkpoint("saved"))[-1].type == "complete"
(checkpoint,) = sprite.list_checkpoints()
assert sprite.get_checkpoint(checkpoint.id).comment == "saved"
note.unlink()
assert not note.exists() and list(folder.iterdir()) == []
assert list(sprite.restore_checkpoint("v999"))[-1].type == "error"
assert list(sprite.restore_checkpoint(checkpoint.id))[-1].type == "complete"
assert note.read_text() == "before"

assert sprite.get_network_policy().rules == []
assert sprite.run("getent", "ahostsv4", "example.test", capture_output=True).returncode == 0
sprite.update_network_policy(NetworkPolicy(rules=[PolicyRule(domain="*", action="deny")]))
assert [(rule.domain, rule.action) for rule in sprite.get_network_policy().rules] == [("*", "deny")]
assert sprite.run("getent", "ahostsv4", "example.test", capture_output=True).returncode == 2

sprite.destroy()
fails_with(NotFoundError, lambda: client.get_sprite("sdk-a"))
print("the SDK is content")
