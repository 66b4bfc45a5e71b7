"""A stand-in for Slack's Web API and Socket Mode. Its argument is a port.

Slack's own SDK says which arguments and blocks are valid, and the shipped manifest which scopes and events the app has.
All else follows Slack's documents. What Slack would refuse, or what would take effect as markup, is listed as `broken`.
The routes under /test are for the tests.
"""

import asyncio
import inspect
import itertools
import json
import re
import sys
import time
from pathlib import Path

from aiohttp import web
from slack_sdk import WebClient
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.socket_mode.request import SocketModeRequest

PORT = int(sys.argv[1])
MANIFEST = json.loads((Path(__file__).parent / "../docs/slack-manifest.json").read_text())
SCOPES, EVENTS = MANIFEST["oauth_config"]["scopes"]["bot"], MANIFEST["settings"]["event_subscriptions"]["bot_events"]
BOT, TEAM = "UBOT", "T1"
KINDS = {"C": ("channel", "channels"), "G": ("group", "groups"), "D": ("im", "im")}
OWN_MARKUP = re.compile(r"\*[A-Za-z ,']+\*|<http://127\.0\.0\.1:\d+/[\w/]*\|[A-Za-z ,]+>")

messages, sockets, broken, calls, faults, acknowledged, last_posts = [], [], [], [], [], set(), {}
numbers, turns = itertools.count(1), itertools.count()


class Refusal(Exception):
    pass


def require(holds, code, why=None):
    if not holds:
        broken.append(why or code)
        raise Refusal(code)


def add(message):
    messages.append({**message, "type": "message", "ts": f"{int(time.time())}.{next(numbers):06}"})
    return messages[-1]


def check_content(arguments):
    blocks = arguments.get("blocks", [])
    require(len(blocks) <= 50 and len(json.dumps(blocks, ensure_ascii=False)) < 40_000, "msg_blocks_too_long")
    try:
        for block in Block.parse_all(blocks):
            block.to_dict()
    except SlackObjectFormationError as error:
        require(False, "invalid_blocks", str(error))
    for text in [{"type": "plain_text", "text": arguments["text"]}] + [block["text"] for block in blocks]:
        require(text["text"].strip(), "invalid_blocks", "a text is empty")
        is_inert = OWN_MARKUP.fullmatch(text["text"]) if text["type"] == "mrkdwn" else not re.search("[<>]", text["text"])
        if not is_inert:
            broken.append(f"markup takes effect: {text}")
    if arguments.get("parse") != "none" or arguments.get("link_names"):
        broken.append("Slack may turn names into mentions")


def post_message(arguments):
    channel, parent = arguments["channel"], arguments.get("thread_ts")
    check_content(arguments)
    require(not parent or any((m["channel"], m["ts"]) == (channel, parent) for m in messages), "thread_not_found")
    if arguments.get("unfurl_links") is not False or arguments.get("unfurl_media") is not False:
        broken.append("Slack may fetch a link")
    if time.monotonic() - last_posts.get(channel, -1) < 0.95:
        broken.append("more than one message a second")
    last_posts[channel] = time.monotonic()
    kept = {name: arguments[name] for name in ["channel", "text", "blocks", "thread_ts"] if name in arguments}
    posted = add({**kept, "user": BOT, "bot_id": "B1"})
    asyncio.ensure_future(announce(posted))
    return {"channel": channel, "ts": posted["ts"]}


def update(arguments):
    check_content(arguments)
    found = [m for m in messages if (m["channel"], m["ts"], m["user"]) == (arguments["channel"], arguments["ts"], BOT)]
    require(found, "message_not_found")
    found[0].update(text=arguments["text"], blocks=arguments["blocks"])
    return {"ts": arguments["ts"]}


def history(arguments):
    require(f"{KINDS[arguments['channel'][0]][1]}:history" in SCOPES, "missing_scope")
    place, oldest = (arguments["channel"], arguments.get("ts")), float(arguments.get("oldest", 0))
    found = [m for m in messages if (m["channel"], m.get("thread_ts")) == place and float(m["ts"]) > oldest]
    # Slack may give fewer than were asked for.
    start = int(arguments.get("cursor", 0))
    return {"messages": found[start : start + 2], "response_metadata": {"next_cursor": str(start + 2) if found[start + 2 :] else ""}}


METHODS = {
    "auth.test": lambda _: {"user_id": BOT, "team_id": TEAM},
    "apps.connections.open": lambda _: {"url": f"ws://127.0.0.1:{PORT}/link?ticket=1"},
    "chat.postMessage": post_message,
    "chat.update": update,
    "conversations.history": history,
    "conversations.replies": history,
}


async def api(request):
    method = request.match_info["method"]
    is_json = request.content_type == "application/json"
    arguments = await request.json() if is_json and request.body_exists else {**request.query, **await request.post()}
    calls.append({"method": method, "at": time.monotonic()})
    token = "xapp-dummy-app-token" if method == "apps.connections.open" else "xoxb-dummy-bot-token"
    if request.headers.get("Authorization") != f"Bearer {token}":
        return web.json_response({"ok": False, "error": "invalid_auth"})
    fault = next((f for f in faults if f["method"] == method and f["holding"] in json.dumps(arguments) and not f.get("met")), {})
    fault["met"] = True
    if fault.get("kind") == "limit":
        return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "3"})
    if fault.get("kind") not in [None, "lose_request", "lose_answer"]:
        return web.json_response({"ok": False, "error": fault["kind"]})
    try:
        require(method in METHODS, "unknown_method")
        known = inspect.signature(getattr(WebClient, method.replace(".", "_"))).parameters
        require(set(arguments) <= set(known) | {"token"}, "invalid_arguments", f"{method} lacks one of {list(arguments)}")
        require("chat:write" in SCOPES if method.startswith("chat") else not is_json or not arguments, "invalid_arguments")
        answer = {} if fault.get("kind") == "lose_request" else METHODS[method](arguments)
    except Refusal as refusal:
        return web.json_response({"ok": False, "error": str(refusal)})
    if fault.get("kind") in ["lose_request", "lose_answer"]:
        last_posts.clear()
        await asyncio.sleep(600)
    return web.json_response({"ok": True, **answer})


async def link(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.send_json({"type": "hello", "num_connections": len(sockets) + 1})
    sockets.append(socket)
    try:
        async for frame in socket:
            acknowledged.add(json.loads(frame.data)["envelope_id"])
    finally:
        if socket in sockets:
            sockets.remove(socket)
    return socket


async def deliver(event, times):
    """Until it has been acknowledged so many times, each time on the next socket."""
    payload = {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{next(numbers)}", "event": event}
    for attempt in range(200):
        envelope = SocketModeRequest("events_api", f"envelope-{next(numbers)}", payload)
        if sockets:
            await sockets[next(turns) % len(sockets)].send_json({**envelope.to_dict(), "type": envelope.type, "retry_attempt": attempt})
        for _ in range(60):
            if envelope.envelope_id in acknowledged:
                times -= 1
                break
            await asyncio.sleep(0.01)
        if times == 0:
            return


async def announce(message, times=1):
    channel_type, name = KINDS[message["channel"][0]]
    event = {"team": TEAM, **message}
    if f"message.{name}" in EVENTS:
        await deliver({**event, "channel_type": channel_type}, times)
    if "app_mention" in EVENTS and f"<@{BOT}>" in message["text"] and channel_type != "im":
        await deliver({**event, "type": "app_mention"}, times)


async def say(request):
    """A person writes. Each event comes twice, as if an acknowledgement had been late."""
    message = add({name: value for name, value in (await request.json()).items() if value})
    await announce(message, times=2)
    return web.json_response(message)


async def add_fault(request):
    faults.append(await request.json())
    return web.json_response({})


async def refresh(_):
    for socket in sockets[:]:
        sockets.remove(socket)
        await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
    return web.json_response({})


async def state(_):
    own = [message for message in messages if message["user"] == BOT]
    return web.json_response({"messages": own, "broken": broken, "calls": calls, "faults": faults, "sockets": len(sockets)})


app = web.Application()
app.add_routes([web.route("*", "/api/{method}", api), web.get("/link", link), web.get("/test/state", state)])
app.add_routes([web.post("/test/say", say), web.post("/test/fault", add_fault), web.post("/test/refresh", refresh)])
web.run_app(app, host="127.0.0.1", port=PORT, shutdown_timeout=0.1)
