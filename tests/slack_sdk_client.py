"""Shows that Slack's own clients take the stand-in for Slack. Its argument is the stand-in's URL."""

import json
import queue
import sys
from urllib.request import urlopen

from slack_sdk import WebClient
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

url, events = sys.argv[1], queue.Queue()
web = WebClient("xoxb-dummy-bot-token", base_url=f"{url}/api/")


def listen(client, request):
    client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
    events.put(request.payload["event"])


client = SocketModeClient("xapp-dummy-app-token", web_client=web)
client.socket_mode_request_listeners.append(listen)
client.connect()
urlopen(f"{url}/test/say", json.dumps({"user": "U1", "channel": "C1", "text": f"<@{web.auth_test()['user_id']}> hi"}).encode())
seen = [events.get(timeout=60) for _ in range(4)]
assert sorted(event["type"] for event in seen) == ["app_mention"] * 2 + ["message"] * 2, seen
posted = web.chat_postMessage(channel="C1", thread_ts=seen[0]["ts"], text="<!channel>")
assert [message["ts"] for message in web.conversations_replies(channel="C1", ts=seen[0]["ts"])["messages"]] == [posted["ts"]]
client.close()
