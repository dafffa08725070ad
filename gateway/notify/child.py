"""The process in which Apprise runs, since its memory is never given back. The URL comes on stdin, unseen by `ps`.

It prints why it failed, in words of its own: Apprise's may quote a part of the URL.
"""

import json
import logging
import re
import sys
from io import StringIO

import apprise

_MOST_PARTS = 5  # of a message that is too long for its service


def deliver(url: str, title: str = "", body: str | None = None, kind: str = "info") -> str | None:
    """Without a body it only tries whether the URL can be understood."""
    service = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(app_id="rimegate", app_desc="rimegate"))
    if not service:
        return "url: Apprise does not understand it; compare it with Apprise's page on that service"
    if body is None:
        return None
    if "overflow=" not in url:  # a service would refuse an overlong message for ever
        service.overflow_mode = apprise.OverflowMode.SPLIT
        body = body[: _MOST_PARTS * service.body_maxlen]
    logging.basicConfig(stream=(log := StringIO()), level=logging.WARNING)
    sender = apprise.Apprise(service)
    if sender.notify(body, title, notify_type=apprise.NotifyType(kind), body_format=apprise.NotifyFormat.TEXT):
        return None
    complaint = log.getvalue()
    if status := re.search(r"error=(\d{3})\b", complaint):
        return f"the service answered with status {status[1]}"
    if "connection error" in complaint.lower():
        return "the server cannot be reached, or ended the connection"
    return "the service did not accept the message"


if __name__ == "__main__":
    if problem := deliver(**json.load(sys.stdin)):
        print(problem)
        sys.exit(1)
