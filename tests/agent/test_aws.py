"""Credentials of the type aws, between the AWS CLI or boto3 and a real MinIO."""
import contextlib
import os
import subprocess
import urllib.parse

import boto3
import botocore.config
import botocore.exceptions
import pytest

from support.peers import Minio
from support.proxy import PROXY

KEY = f"{Minio.KEY_ID}:{Minio.SECRET_KEY}"
POLICY = {"allowedHosts": [Minio.HOST], "egress": {"requireCredential": [Minio.HOST]}}


@pytest.fixture(scope="module")
def minio(tmp_path_factory, pki):
    with contextlib.ExitStack() as stack:
        yield Minio(tmp_path_factory.mktemp("minio"), pki, stack)


@pytest.fixture
def proxy(start_proxy):
    proxy = start_proxy(POLICY, with_seals=True)
    proxy.key_id = proxy.list_seal("AWS", KEY, "--type", "aws")
    return proxy


def connect(proxy, minio, key_id=None, secret_key="dummy", service="s3"):
    config = botocore.config.Config(proxies={"https": f"http://127.0.0.1:{PROXY}"}, retries={"max_attempts": 0},
                                    signature_version="s3v4" if service == "s3" else "v4")
    return boto3.client(service, "us-east-1", endpoint_url=minio.url, verify=str(proxy.state / "ca.pem"), config=config,
                        aws_access_key_id=key_id or proxy.key_id, aws_secret_access_key=secret_key)


def test_boto3_uploads_in_parts_and_with_checksums_in_trailers(proxy, minio, name, tmp_path):
    s3, bucket, data = connect(proxy, minio), f"bucket-{name}", os.urandom(18 << 20)
    sent = []
    s3.meta.events.register("before-send", lambda request, **_: sent.append(request.headers))
    s3.create_bucket(Bucket=bucket)
    (tmp_path / "large").write_bytes(data)
    s3.upload_file(str(tmp_path / "large"), bucket, "large")
    assert s3.head_object(Bucket=bucket, Key="large")["ETag"].endswith('-3"')
    assert s3.get_object(Bucket=bucket, Key="large")["Body"].read() == data

    odd = "a folder/ü+&=?#%2F~*x"
    s3.put_object(Bucket=bucket, Key=odd, Body=data[:100_000], ChecksumAlgorithm="CRC32", Metadata={"a": " b   c "})
    assert sent[-1]["X-Amz-Content-SHA256"] == b"STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    assert s3.get_object(Bucket=bucket, Key=odd, ChecksumMode="ENABLED")["Body"].read() == data[:100_000]
    assert [each["Key"] for each in s3.list_objects_v2(Bucket=bucket, Prefix="a folder/ü+")["Contents"]] == [odd]

    link = urllib.parse.urlsplit(s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": odd}))
    assert proxy.https(minio.HOST, minio.PORT).get(f"{link.path}?{link.query}").body == data[:100_000]


def test_the_aws_cli_copies_in_and_out(proxy, minio, name, tmp_path):
    def aws(*arguments):
        variables = {"AWS_ACCESS_KEY_ID": proxy.key_id, "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_REGION": "us-east-1",
                     "AWS_EC2_METADATA_DISABLED": "true", "AWS_CA_BUNDLE": str(proxy.state / "ca.pem"),
                     "HTTPS_PROXY": f"http://127.0.0.1:{PROXY}", "HOME": str(tmp_path)}
        return subprocess.check_output(["/usr/bin/aws", "--endpoint-url", minio.url, *arguments], env=variables)

    (tmp_path / "file").write_bytes(data := os.urandom(17 << 20))
    connect(proxy, minio).create_bucket(Bucket=f"bucket-{name}")
    aws("s3", "cp", tmp_path / "file", f"s3://bucket-{name}/file")
    assert aws("s3", "cp", f"s3://bucket-{name}/file", "-") == data
    aws("s3api", "put-object", "--bucket", f"bucket-{name}", "--key", "summed", "--body", tmp_path / "file",
        "--checksum-algorithm", "SHA256")


def test_another_service_has_its_body_hashed_and_a_session_token_is_added(proxy, minio):
    session = connect(proxy, minio, service="sts").assume_role(
        RoleArn="arn:xxx:xxx:xxx:xxxx", RoleSessionName="test")["Credentials"]
    secret = ":".join(session[part] for part in ["AccessKeyId", "SecretAccessKey", "SessionToken"])
    proxy.list_seal("AWS", secret, "--type", "aws")
    assert "Buckets" in connect(proxy, minio).list_buckets()
    proxy.list_seal("AWS", secret.rpartition(":")[0], "--type", "aws")
    with pytest.raises(botocore.exceptions.ClientError):
        connect(proxy, minio).list_buckets()


def test_a_key_that_is_not_the_sandboxes_is_refused_though_it_is_valid(proxy, minio):
    with pytest.raises(botocore.exceptions.ClientError) as refused:
        connect(proxy, minio, minio.KEY_ID, minio.SECRET_KEY).list_buckets()
    assert refused.value.response["ResponseMetadata"]["HTTPHeaders"]["nimbus-egress-reason"] == "foreign_credential"
    assert "Buckets" in connect(proxy, minio).list_buckets()


def test_a_sandbox_gets_the_variables_that_the_sdks_read(server, minio, name):
    server.apply({"name": name, **POLICY, "credentials": {"STORAGE": {"type": "aws", "hosts": [minio.HOST]}}})
    wrong = server.api("PUT", f"/v1/namespaces/{name}/secrets/STORAGE", {"value": "no-colon"}, expect=400)
    assert "KEY_ID:SECRET_KEY" in wrong.json["message"] and "no-colon" not in wrong.json["message"]
    output = server.create(name, secrets={"STORAGE": KEY}).exec(
        f"""env; curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \\
            -H "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD" {minio.url}/""").stdout
    assert "ListAllMyBucketsResult" in output and minio.SECRET_KEY not in output and minio.KEY_ID not in output
