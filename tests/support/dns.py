"""A name server for a proxy to use, and a client for the proxy's own."""
import socket
import struct
import threading

from support.proxy import DNS

A, TXT, SRV = 1, 16, 33


def wire_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def query(name, kind=A):
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + wire_name(name) + struct.pack(">2H", kind, 1)


def ask(message):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(10)
        udp.sendto(message, ("127.0.0.1", DNS))
        return udp.recv(512)


def resolve(name):
    return socket.inet_ntoa(ask(query(name))[-4:])


def records_in(response):
    """The data of each answer, whose name must be a pointer."""
    rest, records = response[response.index(b"\0", 12) + 5:], []
    while rest:
        size = int.from_bytes(rest[10:12], "big")
        records.append(rest[12:12 + size])
        rest = rest[12 + size:]
    return records


class NameServer:
    """Answers from `records`, which maps a name and a kind to a list of data, and lists the names it was `asked`.

    A command that is run behind `wrapper` uses it.
    """

    def __init__(self, folder):
        self.records, self.asked, self._running = {}, [], True
        self._udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._udp.bind(("127.0.0.53", 53))
        self._udp.settimeout(0.05)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        (folder / "resolv.conf").write_text("nameserver 127.0.0.53\nsearch corp.test\n")
        script = f'mount --bind {folder}/resolv.conf /etc/resolv.conf && exec "$@"'
        self.wrapper = ["unshare", "--mount", "sh", "-c", script, "-"]

    def add_addresses(self, name, *addresses):
        self.records[name, A] = [socket.inet_aton(address) for address in addresses]

    def close(self):
        self._running = False
        self._thread.join()
        self._udp.close()

    def _serve(self):
        while self._running:
            try:
                message, peer = self._udp.recvfrom(512)
            except TimeoutError:
                continue
            self._udp.sendto(self._answer(message), peer)

    def _answer(self, message):
        labels, at = [], 12
        while size := message[at]:
            labels.append(message[at + 1:at + 1 + size].decode())
            at += 1 + size
        name, kind = ".".join(labels), message[at + 2]
        self.asked.append(name)
        known = any(name == listed for listed, _ in self.records)
        records = self.records.get((name, kind), [])
        header = struct.pack(">5H", 0x8180 if known else 0x8183, 1, len(records), 0, 0)
        answers = b"".join(struct.pack(">3HIH", 0xc00c, kind, 1, 60, len(data)) + data for data in records)
        return message[:2] + header + message[12:at + 5] + answers
