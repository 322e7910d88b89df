"""A host that has a secret takes no other credential."""

import json

import pytest
from harness import SECRET
from mocks import allow, pins

USE = [*pins(), "--secret=TOKEN@api.test"]
KEY = "FOREIGN-0123456789abcdef"
URL = "https://api.test/x"
CURL = "curl -s -o /dev/null -w '%{http_code} '"
JSON = "-H 'Content-Type: application/json'"

FOREIGN = [
    f"-H 'Authorization: Bearer {KEY}' {URL}",
    f"-H 'authorization: FOREIGN' {URL}",
    f"-H 'X-Api-Key: {KEY}' -H \"Authorization: Bearer $TOKEN\" {URL}",
    f"-H \"X-Api-Key: $TOKEN\" -H 'X-Api-Key: {KEY}' {URL}",
    f'-H "Authorization: Bearer {KEY}, $TOKEN" {URL}',
    f"-H 'X_GOOG_API_KEY: {KEY}' {URL}",
    f"-H 'PRIVATE-TOKEN: {KEY}' {URL}",
    f"-H 'Ocp-Apim-Subscription-Key: {KEY}' {URL}",
    f"-H 'Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.{KEY}' {URL}",
    f"-b 'sessionKey={KEY}' {URL}",
    f"-u someone:FOREIGN {URL}",
    f'-u "{KEY}:$TOKEN" {URL}',
    f"'{URL}?key={KEY}'",
    f"'{URL}?a=b&%24access%5Ftoken=FOREIGN'",
    f"'{URL}?a=b;private_token[]=FOREIGN'",
    f"'{URL}?X-Amz-Credential=FOREIGN&X-Amz-Signature=FOREIGN'",
    f"-d 'text=data&token={KEY}' {URL}",
    f"-H 'Transfer-Encoding: chunked' -d 'text=data&access_token=FOREIGN' {URL}",
    f"-H 'Content-Type:' -d 'access_token=FOREIGN' {URL}",
    f"-F text=data -F private_token=FOREIGN {URL}",
    f"""{JSON} -d '{{"a": {{"b": ["}}"]}}, "api\\u005fkey": "FOREIGN"}}' {URL}""",
    f"""-H 'Content-Type: text/plain' -d ' {{"apiKey": ["FOREIGN"]}}' {URL}""",
    f"-H 'Authorization: Bearer {KEY}' http://api.test/",
]

ORDINARY = [
    URL,
    f'-u "x-access-token:$TOKEN" {URL}',
    f'-u "someone.with.a.long.name@example.org:$TOKEN" {URL}',
    f'-H "Authorization: Token token=\\"$TOKEN\\"" {URL}',
    f'-b "session=$TOKEN; lang=en" {URL}',
    f"-H 'Authorization: Bearer' -H 'X-Api-Key;' {URL}",
    f"-H 'Idempotency-Key: {KEY}' -H 'X-Claude-Code-Session-Id: {KEY}' {URL}",
    f"'{URL}?pageToken={KEY}&continuation-token={KEY}&key=name&api_key='",
    f"-F 'text=api_key={KEY}' -F access_token= -F other=data {URL}",
    f"""{JSON} -d '{{"max_tokens": 5, "key": "{KEY}", "input": {{"api_key": "{KEY}"}}}}' {URL}""",
    f"""{JSON} -d '{{"text": "see ?a=b&api_key={KEY}, and \\"api_key\\": \\"x\\""}}' {URL}""",
]


@pytest.fixture(autouse=True)
def token(box):
    box.env["TOKEN"] = SECRET


def statuses(box, requests, *options):
    done = box.sh("\n".join(f"{CURL} {request}" for request in requests), *USE, *options)
    return dict(zip(requests, done.out.split(), strict=True)), done


def test_each_way_of_sending_one_is_refused_and_logged(box, web):
    found, done = statuses(box, FOREIGN, *allow("api.test"))
    assert found == dict.fromkeys(FOREIGN, "403") and not web.requests
    assert "other than this host's secret" in done.err and "--any-credential api.test" in done.err
    log = box.call("log", "--json").ok()
    reasons = [entry.get("reason") for entry in map(json.loads, log.split("\n"))]
    assert reasons.count("credential") == len(FOREIGN) and "FOREIGN" not in log + done.err


def test_the_user_can_let_them_through(box, web):
    web.routes["/x"] = lambda handler: handler.reply("", Set_Cookie="a=b")
    found, _ = statuses(box, FOREIGN, *allow("api.test"), "--any-credential=API.test")
    assert found == dict.fromkeys(FOREIGN, "200")
    assert "a=b" in box.sh(f"curl -si {URL}", *USE, "--any-credential=api.test").ok()
    box.sh("true", *USE, "--any-credential=*.test").refused("not a host's name")


def test_ordinary_requests_pass(box, web):
    assert statuses(box, ORDINARY)[0] == dict.fromkeys(ORDINARY, "200")
    assert box.sh(f"{CURL} {FOREIGN[0]}", *USE).ok() == "403"


def test_another_host_takes_any(box, web):
    script = f"{CURL} -H 'Authorization: {KEY}' https://a.test/; {CURL} {FOREIGN[0]}"
    assert box.sh(script, *USE, *allow("GET a.test/*")).ok() == "200 403"


def test_a_session_cookie_does_not_enter(box, web):
    web.routes["/x"] = lambda handler: handler.reply("in", Set_Cookie="session=made-up")
    out = box.sh(f'curl -si -H "Authorization: $TOKEN" {URL}', *USE).ok()
    assert out.endswith("in") and "made-up" not in out


@pytest.mark.parametrize("port", [443, 8443])
def test_a_long_body_is_broken_off_before_its_end(box, web, mocks, port):
    mocks.http2()
    script = f"""
        send() {{
            (head -c 3000000 /dev/zero | tr '\\0' a; printf "&$1") >form
            curl -s -H 'Expect:' --data-binary @form https://api.test:{port}/guarded
        }}
        send access_token=FOREIGN; echo; send other=data
    """
    done = box.sh(script, *pins(), f"--secret=TOKEN@api.test:{port}")
    refused, passed = done.ok().split("\n\n")
    assert "its body has a credential (accesstoken)" in refused
    assert passed in ["POST /guarded", "whole: 3000011"] and len(web.requests) == (port == 443)
