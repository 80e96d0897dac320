"""The bound itself. Each read is written down in just the bits that the proxy charged for it, and all of them
are read back, from those bits alone, to exactly what the origin saw. The code is that of docs/leak-budget.md.
"""
import hashlib
import random

import pytest

METHODS = ["GET", "HEAD", "OPTIONS"]
CHROMIUM_PAGE = ("text/html,application/xhtml+xml,application/xml;q=0.9,image/jxl,image/avif,image/webp,image/apng,"
                 "*/*;q=0.8,application/signed-exchange;v=b3;q=0.7")
STOCK = [None, "*/*", "application/json", "text/html", "text/css,*/*;q=0.1", CHROMIUM_PAGE,
         "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
         "image/jxl,image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8"]
KINDS = ["Accept", "Range", "If-Range", "If-None-Match", "If-Modified-Since", "Cookie", "credential"]
HOSTS, SECRET, MARK = ["ro.test", "other.test"], "the-real-secret", "\nTOKEN\n"


def answer_to(url):
    """What the origin sends: links, a cookie and a tag, all of which depend on nothing but what it was asked."""
    digest = hashlib.sha256(url.encode()).hexdigest()
    origin = url[:url.index("/", 8)]
    return [f"{origin}/{digest[n:n + 5]}?n" for n in range(int(digest[0], 16))], f"c={digest[:6]}", f'"{digest[6:12]}"'


def known_as(host, kind, value):
    return "" if kind == "Accept" else host, kind, value


class Book:
    """The known texts in the order in which they became so. The writer and the reader each keep one."""

    def __init__(self, links):
        self.texts = []
        self.add(links)

    def add(self, texts):
        for text in texts:
            if text not in self.texts:
                self.texts.append(text)

    def width(self):
        return (len(self.texts) - 1).bit_length()

    def after(self, method, url, fields):
        host = url[8:url.index(":", 8)]
        self.add([url, *(known_as(host, *field) for field in fields)])
        if all(kind != "credential" for kind, _ in fields):
            links, cookie, tag = answer_to(url)
            self.add([(host, "Cookie", cookie), (host, "If-None-Match", tag), (host, "If-Range", tag)])
            self.add(links if method != "HEAD" else [])


def number(value, width):
    return f"{value:0{width}b}" if width else ""


def write_down(seen, book):
    method, authority, target, headers = seen
    url, host = f"https://{authority}{target}", authority.partition(":")[0]
    stock, fields = 0, []
    for name, value in headers[2:]:
        if name == "Accept" and value in STOCK:
            stock = STOCK.index(value)
        elif name == "Cookie":
            fields += [(name, cookie) for cookie in value.split("; ")]
        elif SECRET in value:
            fields.append(("credential", f"{name}:{value.replace(SECRET, MARK)}"))
        else:
            fields.append((name, value))

    def text(entry, value):
        if entry in book.texts:
            return "1" + number(book.texts.index(entry), book.width())
        return "0" + "".join(number(byte, 8) for byte in value.encode("latin-1") + b"\0")

    bits = number(METHODS.index(method), 2) + number(headers[1][1] == "gzip", 1) + number(stock, 3) + text(url, url)
    for kind, value in fields:
        bits += "1" + number(KINDS.index(kind), 3) + text(known_as(host, kind, value), value)
    book.after(method, url, fields)
    return bits + "0"


def read_back(bits, book):
    """`bits` is an iterator, so that each description has to show where it ends."""
    def take(width):
        return int("0" + "".join(next(bits) for _ in range(width)), 2)

    def text():
        if take(1):
            known = book.texts[take(book.width())]
            return known if isinstance(known, str) else known[2]
        return bytes(iter(lambda: take(8), 0)).decode("latin-1")

    method, gzip, accept, url = METHODS[take(2)], take(1), STOCK[take(3)], text()
    fields = [(KINDS[take(3)], text()) for _ in iter(lambda: take(1), 0)]
    book.after(method, url, fields)
    cookies = "; ".join(value for kind, value in fields if kind == "Cookie")
    headers = [("User-Agent", "Mozilla/5.0 (compatible; Nimbus)"), ("Accept-Encoding", "gzip" if gzip else "identity"),
               *([("Accept", accept)] if accept else []), *(field for field in fields if field[0] in KINDS[:5]),
               *([("Cookie", cookies)] if cookies else []),
               *(tuple(value.replace(MARK, SECRET).split(":", 1)) for kind, value in fields if kind == "credential")]
    authority, slash, rest = url.removeprefix("https://").partition("/")
    return method, authority, slash + rest, headers


def random_read(chance, offered, seal, port):
    """All that a workload can vary, with values that it makes up and values that it was given."""
    def noise(alphabet="abcXYZ019-_.~%"):
        return "".join(chance.choices(alphabet, k=chance.randint(1, 12)))

    def any_case(text):
        return "".join(chance.choice([letter.lower(), letter.upper()]) for letter in text)

    links, cookie, tag = answer_to(chance.choice(offered))
    url = chance.choice([*links, *offered[-2:], f"https://{chance.choice(HOSTS)}:{port}/{noise()}?{noise()}"])
    host, target = url[8:url.index(":", 8)], url[url.index("/", 8):]
    choices = [("Accept", chance.choice(STOCK[1:])), ("Accept", noise()), ("Range", f"bytes={noise('0123456789')}-"),
               ("If-None-Match", tag), ("If-Range", noise()), ("If-Modified-Since", noise()), ("Cookie", cookie),
               ("Cookie", f"{noise()} ;;{cookie};  {noise()}"), ("Accept-Encoding", f"br, gzip, {noise()}"),
               ("Accept-Encoding", "gzip;q=0"), ("User-Agent", noise()), ("Referer", noise()), (noise("xyz"), noise()),
               ("Authorization", noise()), ("X-Api-Key", f"{noise()} {seal}"), ("Priority", "u=1")]
    headers = [(any_case(name), value) for name, value in chance.sample(choices, chance.randint(0, 6))]
    authority = any_case(host) + chance.choice(["", "."]) + chance.choice(["", f":{chance.randint(1, 9999)}"])
    return url, host, (chance.choice(METHODS), target, headers, chance.choice([None, b""]), authority)


@pytest.mark.parametrize("seed", range(3))
def test_the_charged_bits_determine_all_that_the_origin_saw(start_proxy, origin, seed):
    @origin.route("/")
    async def answer(request):
        links, cookie, tag = answer_to(f"https://{request.host}{request.target}")
        await request.read()
        await request.reply(200, "".join(f'<a href="{link}">' for link in links).encode(),
                            [("content-type", "text/html"), ("set-cookie", f"{cookie}; Secure"), ("etag", tag)])

    chance, links = random.Random(seed), [f"https://ro.test:{origin.port}/start"]
    proxy = start_proxy({"egress": {"leakBudget": "1Mi", "links": links}}, with_seals=True)
    seal = proxy.list_seal("TOKEN", SECRET, "--host", "other.test", host="ro.test")
    clients = {host: [proxy.https(host, origin.port, protocol) for protocol in ("http/1.1", "h2")] for host in HOSTS}
    offered, count = list(links), 400
    for _ in range(count):
        url, host, request = random_read(chance, offered, seal, origin.port)
        assert chance.choice(clients[host]).request(*request).status == 200, request
        offered.append(url)

    assert all(request.fields[0] == ("Host", request.host) and not request.body for request in origin.requests)
    seen = [(request.method, request.host, request.target, request.fields[1:]) for request in origin.requests]
    writer, reader = Book(links), Book(links)
    descriptions = [write_down(each, writer) for each in seen]
    assert [len(bits) for bits in descriptions] == [record["leakBits"] for record in proxy.decisions(count)]
    stream = iter("".join(descriptions))
    assert [read_back(stream, reader) for _ in range(count)] == seen and next(stream, None) is None
    assert sum(len(bits) <= 24 for bits in descriptions) > count / 10
