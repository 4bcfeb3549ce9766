"""An admission webhook on loopback.

It appends each object that it is sent to `requests.jsonl`. It denies a Pod whose image is `forbidden`, and warns of
one that is `dubious`.
"""

import http.server
import json
import ssl
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        sent = request["object"]
        with open("requests.jsonl", "ab", buffering=0) as log:
            log.write(json.dumps(sent).encode() + b"\n")
        image = sent["spec"]["containers"][0]["image"] if sent["kind"] == "Pod" else ""
        review["response"] = {
            "uid": request["uid"],
            "allowed": "forbidden" not in image,
            "status": {"message": "this image is not signed"},
            "warnings": ["this image is old"] if "dubious" in image else [],
        }
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("webhook.crt", "webhook.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
