"""Makes charges with the stripe client while replies are lost, and reads the server's books."""

import http.client
import http.server
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import stripe

AMOUNTS = list(range(1, 31))


class LossyProxy(http.server.BaseHTTPRequestHandler):
    """Passes each request on, and hangs up in place of a charge's first `amount % 3` replies."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        upstream = http.client.HTTPConnection(self.server.upstream)
        upstream.request("POST", self.path, body, dict(self.headers))
        response = upstream.getresponse()
        reply = response.read()
        upstream.close()

        self.server.requests.append((self.path, body))
        amount = int(dict(field.split(b"=") for field in body.split(b"&"))[b"amount"])
        if self.server.requests.count((self.path, body)) <= amount % 3:
            return
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)


def charges_at(url):
    client = stripe.StripeClient("sk_test_local", base_addresses={"api": url}, max_network_retries=4)
    return client.v1.charges


def charge_all(url):
    def charge(amount):
        return charges_at(url).create({"amount": amount, "currency": "usd"})

    with ThreadPoolExecutor(10) as pool:
        return list(pool.map(charge, AMOUNTS))


def check(server_url):
    proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), LossyProxy)
    proxy.upstream, proxy.requests = server_url.removeprefix("http://"), []
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    proxy_url = f"http://127.0.0.1:{proxy.server_port}"

    answers = charge_all(proxy_url)
    books = charges_at(server_url).list().data
    print(f"with the layer: {len(AMOUNTS)} charges, {len(proxy.requests)} requests, {len(books)} in the books")
    assert sorted(charge.amount for charge in books) == AMOUNTS
    assert {(it.id, it.amount) for it in answers} == {(it.id, it.amount) for it in books}
    for answer in answers:
        assert answer.amount % 3 == 0 or answer.last_response.headers["Idempotent-Replayed"] == "true"

    charge_all(f"{proxy_url}/plain")
    books = charges_at(f"{server_url}/plain").list().data
    print(f"without it: {len(books)} in the books")
    assert len(books) > len(AMOUNTS), "the lost replies should cause duplicates"


with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
    check(server.stdout.readline().strip())
