"""A request that is signed with the placeholders of an AWS key is signed again outside."""

import hashlib
import hmac
import json
import re
from urllib.parse import quote, unquote, unquote_plus

import pytest
from harness import need, wait_until
from mocks import pins

ID, KEY, TOKEN = (
    "AKIAMADEUP0000000001",
    "made+up/Key0123456789abcdefghijklmnopqrs",
    "made/up+Token==",
)
PARTS = {"AWS_ACCESS_KEY_ID": ID, "AWS_SECRET_ACCESS_KEY": KEY, "AWS_SESSION_TOKEN": TOKEN}
USE = [*pins(), "--env=AWS_EC2_METADATA_DISABLED=true", "--secret=AWS_SECRET_ACCESS_KEY@api.test"]
HEADER = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w{64})"
CURL = """
    signed() {
        curl -s --aws-sigv4 aws:amz:us-east-1:${service:-bedrock} \\
            -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \\
            -H "X-Amz-Security-Token: $AWS_SESSION_TOKEN" "$@"
    }
"""


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def verify(method, target, header, body, key=KEY):
    """As AWS does, by "Create a signed AWS API request". Also returns the signed text."""
    _, scope, names, signature = re.fullmatch(HEADER, header("authorization")).groups()
    path, _, query = target.partition("?")
    path = quote(unquote(path) if "/s3/" in scope else re.sub("/+", "/", path))
    pairs = [pair.partition("=")[::2] for pair in query.split("&") if pair]
    pairs = sorted([quote(unquote_plus(half), safe="") for half in pair] for pair in pairs)
    payload = header("x-amz-content-sha256") or sha256(body)
    lines = [method, path, "&".join(map("=".join, pairs))]
    lines += [f"{name}:{' '.join(header(name).split())}" for name in names.split(";")]
    canonical = "\n".join([*lines, "", names, payload])
    text = "\n".join(["AWS4-HMAC-SHA256", header("x-amz-date"), scope, sha256(canonical.encode())])
    result = f"AWS4{key}".encode()
    for step in [*scope.split("/"), text]:
        result = hmac.digest(result, step.encode(), "sha256")
    is_intact = "UNSIGNED" in payload or payload == sha256(body)
    return result.hex() == signature and is_intact, canonical


@pytest.fixture
def aws(box, web):
    """Takes what is in `accepted`, and complains as S3 does."""
    box.env.update(PARTS, AWS_REGION="eu-west-1")
    web.accepted, web.verified = [ID, KEY, TOKEN], []

    def answer(handler):
        header, (key_id, key, token) = handler.headers.get, web.accepted
        if header("x-amz-security-token") != token:
            return handler.reply("<Error><Code>ExpiredToken</Code></Error>", 400)
        is_good, canonical = verify(handler.command, handler.path, header, handler.body, key)
        if not is_good or f"={key_id}/" not in header("authorization") or "deny" in handler.path:
            return handler.reply(
                f"<Error><SignatureProvided>{header('authorization')[-64:]}</SignatureProvided>"
                f"<CanonicalRequest>{canonical.replace('/', '&#47;')}</CanonicalRequest>"
                f"<CanonicalRequestBytes>{canonical.encode().hex(' ')}</CanonicalRequestBytes>"
                "</Error>",
                403,
            )
        web.verified.append(f"{handler.command} {handler.path}")
        if b"Action=GetSessionToken" in handler.body:
            return handler.reply("<Credentials><SecretAccessKey>new-key</SecretAccessKey>")
        if "echo" in handler.path:
            return handler.reply(header("authorization"), X_Seen=header("authorization"))
        handler.reply("<Result/>" if handler.command == "GET" else "{}" * ("model" in handler.path))

    web.routes["/"] = answer
    return web


BOTOCORE = """
import botocore.config, botocore.session, io, os
session = botocore.session.get_session()
def client(name, **how):
    config = botocore.config.Config(retries={"max_attempts": 0}, **how)
    return session.create_client(name, endpoint_url="https://api.test", config=config)
s3 = client("s3", s3={"addressing_style": "path"})
s3.put_object(Bucket="b", Key="a b//é:+~.json", Body=io.BytesIO(b'{"apiKey": "data"}'),
              Metadata={"note": "two  spaces"})
s3.put_object(Bucket="b", Key="trailer", Body=io.BytesIO(b"x" * 99999), ChecksumAlgorithm="CRC32")
s3.list_objects_v2(Bucket="b", Prefix="a b/+&=", Delimiter="/", StartAfter="é")
client("lambda").invoke(FunctionName="arn:aws:lambda:eu-west-1:1:function:model", Qualifier="$1",
                        Payload=b"x" * 300000)
print(*os.environ.values())
"""


def test_botocore_works(box, aws):
    if box.host_python("import botocore").code:
        pytest.skip("botocore is not installed")
    out = box.python(BOTOCORE, *USE).ok()
    assert len(aws.verified) == len(aws.requests) == 4 and not any(v in out for v in PARTS.values())
    assert aws.requests[1].headers["x-amz-content-sha256"] == "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    assert "/eu-west-1/lambda/" in aws.requests[3].headers["authorization"]
    assert not any(KEY in str(request.headers) for request in aws.requests)


@pytest.mark.slow
def test_the_aws_client_works(box, aws):
    need("aws")
    script = """
        head -c 3000000 /dev/zero >file
        aws --endpoint-url https://api.test s3 cp --quiet file 's3://bucket/a b+c'
        aws --endpoint-url https://api.test lambda invoke --function-name model:1 out
    """
    box.sh(f"set -e; {script}", *USE).ok()
    assert aws.verified == [
        "PUT /bucket/a%20b%2Bc",
        "POST /2015-03-31/functions/model%3A1/invocations",
    ]


def test_each_way_of_sending_a_body(box, aws):
    script = f"""{CURL}
        head -c 2000000 /dev/zero >big
        signed -H 'Expect: 100-continue' --data-binary @big https://api.test/model/a.b-v1:0/invoke
        signed -H 'Transfer-Encoding: chunked' -d text https://api.test/model/a%3A0//invoke
        signed -H 'Accept-Encoding: gzip' 'https://api.test/?b=2&a-b=1&a=%7e&a=+&c'
        service=s3 signed -H 'X-Amz-Content-Sha256: UNSIGNED-PAYLOAD' -T big https://api.test/a%20b
    """
    box.sh(script, *USE, "--allow=* api.test/*", "--env=AWS_ACCESS_KEY_ID").ok()
    assert len(aws.verified) == len(aws.requests) == 4


def test_http2(box, aws, mocks):
    server = mocks.http2()
    script = f"""{CURL}
        head -c 2000000 /dev/zero >big
        signed -H 'Expect: 100-continue' --data-binary @big https://api.test:8443/guarded
        curl -si -H 'X-Amz-Date: 20240101T000000Z' https://api.test:8443/x -H "Authorization: \\
AWS4-HMAC-SHA256 Credential=$AWS_ACCESS_KEY_ID/20240101/us-east-1/bedrock/aws4_request, \\
SignedHeaders=:authority;x-amz-date, Signature=0"
    """
    out = box.sh(script, *USE, "--allow=api.test:8443").ok()
    for body in [bytes(2000000), b""]:
        seen = json.loads(server.stdout.readline())
        seen["host"] = seen[":authority"]
        assert verify(seen[":method"], seen[":path"], seen.get, body)[0]
    assert "whole: 2000000" in out and out.count(f"Signature={'*' * 64}") == 2


def test_no_signature_or_token_comes_back(box, aws):
    out = box.sh(f"{CURL} signed https://api.test/deny; signed -i https://api.test/echo", *USE).ok()
    assert "<SignatureProvided>****" in out and out.count(f"Signature={'*' * 64}") == 2
    assert not any(request.headers["authorization"][-64:] in out for request in aws.requests)
    assert not any(text in out for text in [ID, "up+Token", TOKEN.encode().hex(" ")])


def test_a_stream_is_not_held_and_a_long_reply_comes_whole(box, aws):
    def events():
        yield b"ready\n"
        wait_until(lambda: len(aws.requests) == 2)
        yield b"last\n"

    aws.routes = {"/events": lambda handler: handler.stream(events())}
    aws.routes["/long"] = lambda handler: handler.reply(bytes(3000000))
    script = f"""{CURL}
        signed -N https://api.test/events | (read -r _; signed https://api.test/long | wc -c; cat)
    """
    assert box.sh(script, *USE).ok().split() == ["3000000", "last"]


def test_a_new_key_stays_outside(box, aws):
    script = f"{CURL} service=sts signed -d Action=GetSessionToken https://api.test/"
    out = box.sh(script, *USE).ok()
    assert "has a new AWS key" in out and "new-key" not in out
    assert "new-key" in box.sh(script, *USE, "--any-credential=api.test").ok()


def test_what_cannot_be_signed_is_refused_in_words(box, aws):
    chunks = "X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
    cases = {
        f"signed -H '{chunks}' -d x $url": "each chunk",
        'curl -s -H "Authorization: AWS4-ECDSA-P256-SHA256 Credential=$id/x" $url': "SigV4a",
        'curl -s -H "Authorization: AWS $id:x" $url': "only SigV4",
        'curl -s "$url?X-Amz-Credential=$id%2Fx&X-Amz-Signature=0"': "presigned",
        'curl -s -H "X-Api-Key: $AWS_SECRET_ACCESS_KEY" $url': "serves only to sign",
        'curl -s -u "$id:$AWS_SECRET_ACCESS_KEY" $url': "serves only to sign",
        'signed -H "X-Amz-Tagging: a=$AWS_SESSION_TOKEN" $url': "serves only to sign",
        "service=$AWS_SECRET_ACCESS_KEY; signed $url; service=": "serves only to sign",
        "signed http://api.test/": "only over HTTPS",
        "curl -s --aws-sigv4 aws:amz:us-east-1:s3 -u OTHER:other $url": "other than this host's",
        "signed -H 'X-Api-Key: other' $url": "other than this host's",
    }
    script = f"{CURL} id=$AWS_ACCESS_KEY_ID url=https://api.test/\n" + "\n".join(cases)
    lines = box.sh(script, *USE, "--allow=api.test").ok().split("\n")
    for line, words in zip(lines, cases.values(), strict=True):
        assert words in line
    assert not aws.requests


def test_all_parts_are_renewed_together(box, aws):
    fresh = ["AKIAMADEUP0000000002", "made-up-new-key", "made-up-new-token"]
    aws.accepted = fresh
    options = []
    for (name, old), new in zip(PARTS.items(), fresh, strict=True):
        del box.env[name]
        box.script(f"~/{name}", f"[ -e $0.asked ] && echo {new} || echo {old}; touch $0.asked")
        options.append(f"--secret-from={name}=~/{name}")
    script = f"{CURL} signed -d text https://api.test/model"
    assert box.sh(script, *USE, *options).ok() == "{}" and len(aws.requests) == 2


def test_what_comes_along(box):
    def inside(host, *options):
        script = "echo $AWS_REGION $AWS_DEFAULT_REGION $AWS_ACCESS_KEY_ID $AWS_SESSION_TOKEN"
        done = box.sh(script, *pins(host), f"--secret=AWS_SECRET_ACCESS_KEY@{host}", *options)
        return re.sub(r"hutch-secret-\w+", "P", done.ok())

    box.env.update(PARTS)
    assert inside("s3.us-gov-west-1.amazonaws.com") == "us-gov-west-1 us-gov-west-1 P P"
    box.env["AWS_DEFAULT_REGION"] = "r-1"
    assert inside("a.test", "--secret=AWS_SESSION_TOKEN@a.test") == "r-1 r-1 P P"
    box.write(
        "~/keys", "AWS_ACCESS_KEY_ID=AKIAOTHER\nAWS_SECRET_ACCESS_KEY=other-key\nAWS_REGION=r-2"
    )
    assert inside("a.test", f"--env-file={box.home}/keys") == "r-2 r-1 P"
    del box.env["AWS_ACCESS_KEY_ID"]
    box.sh("true", *USE).refused("AWS_ACCESS_KEY_ID", "not set")
