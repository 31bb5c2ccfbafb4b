"""An MCP server on standard input and output that is written without the SDK, so it starts at once and can misbehave.

Its arguments name its quirks. It notes its process id in the file `pids` of its working directory.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

QUIRKS = sys.argv[1:]
HARMLESS = ["where", "count", "fails", "objects", "mixed", "structured", "admin.delete"]
NAMES = [*HARMLESS, "dies", "hangs", "floods", "garbles"]
calls = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def page(cursor):
    start = int(cursor or 0)
    schema = {"type": "object", "$schema": "http://json-schema.org/draft-07/schema#"}
    names = [] if "empty" in QUIRKS else NAMES[start : start + 4]
    more = {"nextCursor": str(start + 4)} if (names and start + 4 < len(NAMES)) or "endless" in QUIRKS else {}
    return {"result": {"tools": [{"name": name, "inputSchema": schema} for name in names], **more}}


def call(name):
    calls.append(name)
    if name == "dies":
        sys.exit("the disk is on fire")
    if name == "hangs":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        Path("hanging").touch()
        signal.pause()
    if name == "floods":
        return text("x" * 2**25)
    image = {"type": "image", "data": "eA==", "mimeType": "image/png"}
    resource = {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "A"}}
    return {
        "where": text(f"{Path.cwd()} {os.environ.get('INHERITED')} {os.environ.get('OWN')}"),
        "count": text(str(len(calls))),
        "fails": text("out of paper", isError=True),
        "objects": {"error": {"code": -32602, "message": "`n` is missing"}},
        "mixed": {"result": {"content": [{"type": "text", "text": "Look:"}, image, resource]}},
        "structured": {"result": {"content": [], "structuredContent": {"n": 1}}},
        "admin.delete": text("deleted"),
        "garbles": {"result": {"content": "not a list"}},
    }[name]


def reply_to(method, parameters):
    if method == "initialize" and "modern" not in QUIRKS:
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "by-hand", "version": "1"}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "server/discover" and "modern" in QUIRKS:
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    if method == "tools/list":
        return page(parameters.get("cursor"))
    if method == "tools/call":
        return call(parameters["name"])
    return {"error": {"code": -32601, "message": "Method not found"}}


with Path("pids").open("a") as pids:
    print(os.getpid(), file=pids)
if "broken" in QUIRKS:
    sys.exit("ModuleNotFoundError: No module named 'database'")
if "silent" in QUIRKS:
    signal.pause()
if "slow" in QUIRKS:
    time.sleep(1.5)
print("Listening on stdio", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = reply_to(request["method"], request.get("params") or {})
        if "modern" in QUIRKS and "result" in reply:
            reply["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        send(id=request["id"], **reply)
