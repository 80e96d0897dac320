"""Usage: tests/isolated /usr/bin/python3 tests/bench/channels.py

Measures what a leak budget does not charge for: when a read is sent, and how its response is taken. The workload
and the helper share a clock and a loopback, which no real pair would, so the rates favour them.
"""
import asyncio
import contextlib
import math
import pathlib
import random
import socket
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
from support.origins import Origin  # noqa: E402
from support.pki import Pki  # noqa: E402
from support.proxy import PROXY, Proxy  # noqa: E402

chance = random.Random(12)


def capacity(sent, got, symbols):
    """In bits for each symbol, if errors fall evenly on the other symbols."""
    wrong = statistics.mean(one != other for one, other in zip(sent, got, strict=True))
    if wrong in (0, 1):
        return math.log2(symbols) * (1 - wrong)
    return math.log2(symbols) + wrong * math.log2(wrong / (symbols - 1)) + (1 - wrong) * math.log2(1 - wrong)


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def timing(proxy, origin, symbols, step, count):
    """Each read of the one known link costs a byte, and the pause before it is the symbol."""
    arrivals = []

    @origin.route("/link")
    async def note(request):
        arrivals.append(time.monotonic())
        await request.reply()

    client, sent = proxy.https("ro.test", origin.port), [chance.randrange(symbols) for _ in range(count)]
    client.get("/link")
    spent, began = proxy.metric("leak_spent_bytes"), time.monotonic()
    due = began
    for symbol in sent:
        due += (symbol + 1) * step
        sleep_until(due)
        client.get("/link")
    slots = [0, *(math.floor((arrival - began) / step) for arrival in arrivals[1:])]
    bits = count * capacity(sent, [later - earlier - 1 for earlier, later in zip(slots, slots[1:])], symbols)
    print(f"timing, {symbols} pauses in steps of {step * 1000:g} ms: {bits / (due - began):.0f} bit/s, "
          f"{bits / 8 / (proxy.metric('leak_spent_bytes') - spent):.2f} bytes for each byte of budget")


def pacing(proxy, origin, slot, count):
    """One endless response. In each slot the workload takes some of it or none, and the helper sees it drain."""
    writes = []

    @origin.route("/link")
    async def endless(request):
        request.connection.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        await request.head(200)
        while True:
            await request.write(bytes(1 << 16))
            writes.append(time.monotonic())
            await asyncio.sleep(0)

    # Small segments and a small window keep the proxy's own buffer small, so that little hides the pace.
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    sock.connect(("127.0.0.1", PROXY))
    sock.sendall(f"CONNECT ro.test:{origin.port} HTTP/1.1\r\n\r\n".encode())
    sock.recv(100)
    client, sent = proxy.https("ro.test", origin.port, sock=sock), [chance.randrange(2) for _ in range(count)]
    client.start("GET", "/link", end=True)
    began = time.monotonic() + 1
    for number, bit in enumerate(sent):
        sleep_until(began + number * slot)
        while bit and time.monotonic() < began + (number + 0.6) * slot:
            client.sock.recv(1 << 18)
    sleep_until(began + count * slot)
    client.sock.close()
    busy = {math.floor((moment - began) / slot) for moment in writes}
    rate = capacity(sent, [number in busy for number in range(count)], 2) / slot
    print(f"pacing, slots of {slot * 1000:g} ms: {rate:.0f} bit/s, which is {rate * slot:.2f} of a bit in each")


with tempfile.TemporaryDirectory() as folder:
    authority = Pki(f"{folder}/pki")
    with Origin(authority.server_context(["ro.test"])) as helper, contextlib.ExitStack() as stack:
        policy = {"egress": {"leakBudget": "1Mi", "links": [f"https://ro.test:{helper.port}/link"]}}
        running = Proxy(f"{folder}/proxy", authority, policy)
        stack.callback(running.stop)
        for choices, seconds, reads in [(4, 0.001, 1000), (16, 0.002, 300), (256, 0.002, 40)]:
            timing(running, helper, choices, seconds, reads)
        for seconds in (0.04, 0.02, 0.01, 0.005, 0.002):
            pacing(running, helper, seconds, int(4 / seconds))
