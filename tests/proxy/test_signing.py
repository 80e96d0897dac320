"""Credentials that are no header's value: those of the type aws, and those in a path."""
import re

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest

KEY_ID, SECRET_KEY, TOKEN = "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "session/token+1"


def signed(service, method, url, body, headers, *key):
    request = botocore.awsrequest.AWSRequest(method, url, dict(headers), body)
    request.context["timestamp"] = request.headers["X-Amz-Date"] = "20150830T123600Z"
    credentials = botocore.credentials.Credentials(*key)
    if credentials.token:
        request.headers["X-Amz-Security-Token"] = credentials.token
    signer = botocore.auth.SigV4Auth(credentials, service, "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    signer._inject_signature_to_request(request, signer.signature(text, request))
    return list(request.headers.items())


@pytest.fixture
def echo(any_origin):
    @any_origin.route("/echo")
    async def reflect(request):
        await request.read()
        seen = f"{request.target} {request.headers}".encode()
        await request.reply(200, seen + seen.hex(" ").encode(), [("location", request.target)])
    return any_origin


@pytest.mark.parametrize("method, target, body", [
    ("GET", "/?b=2&a=%20%2F&a=1&empty=", b""), ("POST", "/model/a%3A0/invoke", b"x" * 200_000),
    ("DELETE", "/a//b/./c/", b"")], ids=["query", "body", "path"])
def test_the_signature_is_the_one_that_botocore_makes_with_the_real_key(proxy, echo, protocol, method, target, body):
    seal = proxy.seal(f"{KEY_ID}:{SECRET_KEY}:{TOKEN}", "--type", "aws")
    request = ["bedrock", method, f"https://rw.test:{echo.port}{target}", body, {"X-Amz-Target": "a   b"}]
    response = proxy.https("rw.test", echo.port, protocol).request(method, target, signed(*request, seal, "x"), body)
    assert response.status == 200
    assert echo.requests[0].headers["authorization"] == dict(signed(*request, KEY_ID, SECRET_KEY, TOKEN))[
        "Authorization"]


def test_nothing_of_the_key_comes_back_or_goes_elsewhere(proxy, echo):
    seal = proxy.seal(f"{KEY_ID}:{SECRET_KEY}:{TOKEN}", "--type", "aws")
    headers = signed("sqs", "GET", f"https://rw.test:{echo.port}/echo", b"", {}, seal, "x")
    assert proxy.https("ro.test", echo.port).get("/echo", headers).reason == "credential_wrong_destination"
    chunked = [*headers, ("x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD")]
    assert b"signs each chunk" in proxy.https("rw.test", echo.port).post("/echo", headers=chunked).body
    assert b"over 8 MiB" in proxy.https("rw.test", echo.port).post("/echo", bytes((8 << 20) + 1), headers).body
    assert echo.connections == 0

    body = proxy.https("rw.test", echo.port).get("/echo", headers).body.decode()
    assert "Signature=" + "*" * 64 in body and KEY_ID not in body and TOKEN not in body
    assert TOKEN.encode().hex(" ") not in body and b"/echo".hex(" ") in body
    proxy.https("rw.test", echo.port).get(f"/{seal}", [("authorization", f"Bearer {seal}")])
    assert not any(SECRET_KEY in f"{each.target} {each.headers}" for each in echo.requests)


def test_a_seal_in_the_path_is_swapped_only_with_that_key_and_stays_a_seal_on_record(start_proxy, echo, protocol):
    proxy = start_proxy({"egress": {"rules": [{"hosts": ["*.test"], "methods": ["POST"], "routes": ["/*/getMe"]}]}})
    seal, plain = proxy.seal("123:real value", "--path", "--prefix", "t-"), proxy.seal("never-in-a-path")
    client = proxy.https("rw.test", echo.port, protocol)
    response = client.post(f"/echo{seal}/getMe?a=1")
    assert response.headers["location"] == f"/echo{seal}/getMe?a=1" and b"real" not in response.body
    assert client.post(f"/echo{plain}/getMe").status == 200
    assert proxy.https("ro.test", echo.port).post(f"/echo{seal}/getMe").reason == "credential_wrong_destination"
    assert [each.target for each in echo.requests] == ["/echo123:real%20value/getMe?a=1", f"/echo{plain}/getMe"]
    assert [each["path"] for each in proxy.decisions(3)] == [f"/echo{each}/getMe" for each in [seal, plain, seal]]
    assert not re.search("real.{0,3}value", proxy.audit_file.read_text())
