"""Runs the demo that is installed beside this Python, and follows its link to the dashboard as a browser would."""

import re
import subprocess
import sys
from pathlib import Path
from threading import Thread
from urllib.request import HTTPCookieProcessor, build_opener

PAGES = ("/", "/alerts", "/commissioning", "/gateway", "/report")

command = [Path(sys.executable).with_name("rimegate"), "demo", "--duration", "5min"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
    try:
        link = next(found for line in demo.stdout if (found := re.search(r"(http://[^/]+)/login\?key=\S+", line)))
        next(line for line in demo.stdout if re.match(r"[\d:]+ +reading ", line))
        Thread(target=demo.stdout.read, daemon=True).start()
        browser = build_opener(HTTPCookieProcessor())
        overview = browser.open(link[0], timeout=60).read().decode()
        unit = re.search(r'href="(/unit\?[^"]+)', overview)[1]
        files = re.findall(r'"(/static/[^"]+)', overview)
        assert files, overview
        for path in (*PAGES, unit, *files):
            reply = browser.open(link[1] + path, timeout=60)
            assert reply.read() and "/login" not in reply.url, path
    finally:
        demo.terminate()
        demo.wait(60)
sys.exit(demo.returncode)
