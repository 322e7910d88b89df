"""A mock of the vendors' OAuth servers. A refresh token works once, and ends the access token."""

import base64
import json
import threading
import time
from urllib.parse import parse_qsl

REAL = "made-up-real"  # in every token that must stay outside
ENDPOINTS = {
    "platform.claude.com": "/v1/oauth/token",
    "auth.openai.com": "/oauth/token",
    "oauth2.googleapis.com": "/token",
}
SCOPE = "user:inference user:profile"


def encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


def jwt(signature, **claims):
    return f"{encode({'alg': 'RS256'})}.{encode(claims)}.{signature}"


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def send(handler, body, status=200):
    handler.reply(json.dumps(body), status, Content_Type="application/json")


class Vendor:
    """An authorization code is the name of its account."""

    def __init__(self, web):
        self.web, self.lock = web, threading.Lock()
        self.access, self.refresh = {}, {}  # the live tokens, each with its account
        self.clients = {}  # of each account's last login
        self.grants, self.served = [], []
        self.count, self.lifetime_s, self.before_refresh = 0, 3600, lambda: None
        web.routes["/tokeninfo"] = self.guard(
            lambda handler: send(handler, {"scope": SCOPE, "expires_in": 3600})
        )
        web.routes |= dict.fromkeys(ENDPOINTS.values(), self.grant)
        web.routes["/whoami"] = self.guard(lambda handler: handler.reply(self.served[-1]))
        web.routes["/api/accounts/deviceauth/usercode"] = lambda handler: send(
            handler, {"device_auth_id": "device", "user_code": "ABCD-1234", "interval": "1"}
        )
        web.routes["/api/accounts/deviceauth/token"] = lambda handler: send(
            handler, {"authorization_code": "me", "code_challenge": "c", "code_verifier": "v"}
        )

    def guard(self, route):
        def guarded(handler):
            token = (handler.headers["authorization"] or "").removeprefix("Bearer ")
            if not (account := self.access.get(token)):
                return send(handler, {"error": {"type": "authentication_error"}}, 401)
            self.served.append(account)
            route(handler)

        return guarded

    def issue(self, account):
        self.count += 1
        auth = {"chatgpt_account_id": f"id-{account}", "chatgpt_plan_type": "plus"}
        claims = {"email": f"{account}@a.test", "sid": REAL, "https://api.openai.com/auth": auth}
        tokens = {
            "access_token": f"{REAL}-access-{self.count}",
            "refresh_token": f"{REAL}-refresh-{self.count}",
            "id_token": jwt(REAL, **claims),
            "unheard_of_token": REAL,
            "token_type": "Bearer",
            "expires_in": self.lifetime_s,
            "scope": SCOPE,
            "account": {"uuid": f"id-{account}", "email_address": f"{account}@a.test"},
            "organization": {"uuid": "org", "name": "Org"},
        }
        self.access = {token: owner for token, owner in self.access.items() if owner != account}
        self.access[tokens["access_token"]] = self.refresh[tokens["refresh_token"]] = account
        return tokens

    def grant(self, handler):
        host = handler.headers["host"]
        is_json = "json" in handler.headers["content-type"]
        assert handler.path == ENDPOINTS[host] and is_json == (host == "platform.claude.com")
        form = json.loads(handler.body) if is_json else dict(parse_qsl(handler.body.decode()))
        client = (form.get("client_id"), form.get("client_secret"))
        self.grants.append(form["grant_type"])
        if "refresh_token" in form:
            self.before_refresh()
        with self.lock:
            account = form.get("code") or self.refresh.pop(form["refresh_token"], None)
            if "code" in form:
                self.clients[account] = client
            is_known = client[0] and self.clients.setdefault(account, client) == client
            if not account or account == "bad" or not is_known:
                return send(handler, {"error": "invalid_grant", "error_description": form}, 400)
            tokens = self.issue(account)
            if "refresh_token" in form and host.endswith("googleapis.com"):
                del self.refresh[tokens.pop("refresh_token")]  # Google's stays the same
                self.refresh[form["refresh_token"]] = account
        send(handler, tokens)

    def old_file(self, agent, account):
        """What the agent itself writes after a login: its path in the home folder, and its text."""
        tokens = self.issue(account)
        access, refresh, identity = (tokens[f"{n}_token"] for n in ["access", "refresh", "id"])
        end_ms = int(time.time() + 3600) * 1000
        claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": end_ms}
        claude |= {"scopes": SCOPE.split(), "subscriptionType": "max"}
        three = {"access_token": access, "refresh_token": refresh, "id_token": identity}
        codex = {"OPENAI_API_KEY": f"{REAL}-key", "last_refresh": "2025-01-01T00:00:00Z"}
        codex["tokens"] = {**three, "account_id": f"id-{account}"}
        opencode = {"type": "oauth", "access": access, "refresh": refresh, "expires": end_ms}
        path, content = {
            "claude": (".claude/.credentials.json", {"claudeAiOauth": claude, "mcpOAuth": {}}),
            "codex": (".codex/auth.json", codex),
            "gemini": (
                ".gemini/oauth_creds.json",
                {**three, "scope": SCOPE, "expiry_date": end_ms},
            ),
            "opencode": (".local/share/opencode/auth.json", {"openai": opencode}),
        }[agent]
        return path, json.dumps(content)
