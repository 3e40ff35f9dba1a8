"""Checks that the Linux command line needs nothing from the image that it is copied into.

Usage: static_binary.py CLI
"""

import http.server
import subprocess
import sys
import threading

from loopback import aws_variables

cli, calls = sys.argv[1], []


class Sqs(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        calls.append(self.headers["X-Amz-Target"])
        self.send_error(400)

    def log_message(self, *_):
        pass


headers = subprocess.check_output(["readelf", "--program-headers", "--dynamic", cli], text=True)
assert "LOAD" in headers and "INTERP" not in headers and "NEEDED" not in headers, headers

# Looking up a name is the part of the C library that static linking can break.
with http.server.HTTPServer(("127.0.0.1", 0), Sqs) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = aws_variables(f"http://localhost:{server.server_port}") | {"AWS_EC2_METADATA_DISABLED": "true"}
    result = subprocess.run([cli, "guard", "--queue", "jobs"], env=variables, capture_output=True, timeout=120)
assert calls[:1] == ["AmazonSQS.GetQueueUrl"] and result.returncode == 2, (calls, result)

print("The command line is static, runs, and resolves localhost.")
