"""A receiver that keeps alerts as PagerDuty's Events API v2 does."""

from tests.support.servers import Reply

KEY = "0123456789abcdef" * 2


class Pager:
    """A trigger whose key is open joins that alert, and pages no one. A resolve of any other key is dropped."""

    def __init__(self, server):
        self.server = server
        server.script = self._take
        # The summaries of the alerts that are open, by key, and of all that have paged.
        self.open = {}
        self.paged = []

    def channel(self, **keys):
        return {"name": "pager", "type": "pagerduty", "url": self.server.url, "routing_key": KEY, **keys}

    def _take(self, request):
        event = request.json
        key = event["dedup_key"]
        if len(event["routing_key"]) != len(KEY) or len(key) > 255:
            return Reply({"status": "invalid event"}, 400)
        if event["event_action"] == "resolve":
            self.open.pop(key, None)
        elif key not in self.open:
            self.open[key] = event["payload"]["summary"]
            self.paged.append(self.open[key])
        return Reply({"status": "success", "dedup_key": key}, 202)
