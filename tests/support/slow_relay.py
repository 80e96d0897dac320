"""Stands before a server on loopback, and holds each of its answers back."""
import contextlib
import socket
import socketserver
import threading
import time


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as target, contextlib.suppress(OSError):
            threading.Thread(target=self.pass_answers, args=[target], daemon=True).start()
            while question := self.request.recv(65536):
                target.sendall(question)

    def pass_answers(self, target):
        with contextlib.suppress(OSError):
            while answer := target.recv(65536):
                time.sleep(self.server.delay)
                self.request.sendall(answer)


class SlowRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.port, self.delay = target, self.server_address[1], 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
