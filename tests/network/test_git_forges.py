"""git, git LFS and gh work with a secret, and --push limits what they change."""

import json
import shlex
import shutil

import pytest
from forges import LFS_TOKEN, NAMES, PINS, PULL_REQUEST, Forge
from harness import SECRET, need, picture
from mocks import Authority

SHOP = "https://github.com/acme/shop.git"
GITHUB = [*PINS, "--secret=TOKEN@github.com"]
AGENT = "--push=github.com/acme/shop:agent/*"
SOME = "1" * 40
SLOW = pytest.mark.slow


@pytest.fixture(scope="module")
def forge_authority(scratch):
    need("openssl")
    return Authority(scratch / "forge-authority", NAMES)


@pytest.fixture
def forge(repo, forge_authority):
    started = Forge(repo, forge_authority)
    yield started
    started.mocks.close()


def passing(box, commands, *options):
    """The commands that succeed, and all that they print."""
    lines = [f"if ({line}) >&2; then echo {index}; fi" for index, line in enumerate(commands)]
    done = box.sh("\n".join(lines), *options)
    return [commands[int(index)] for index in done.ok().split()], done.err


def test_clone_fetch_and_push_need_no_setup(repo, forge):
    before = picture(repo.workspace), repo.read(".git/config")
    script = f"""
        unset TOKEN; git clone -q {SHOP} /tmp/copy && cd /tmp/copy && git fetch -q &&
        git push -q origin @:new && git push -q git@github.com:acme/shop @:scp &&
        git push -q ssh://git@github.com/acme/shop.git @:ssh && git config -l
    """
    assert SECRET not in repo.sh(script, *GITHUB).ok()
    assert forge.refs() == ["main", "new", "scp", "ssh"] and set(forge.users) == {"x-access-token"}
    assert (picture(repo.workspace), repo.read(".git/config")) == before

    done = repo.sh("git ls-remote https://a.test/acme/shop", *GITHUB, "--allow=a.test")
    assert "could not read Username" in done.err
    script = "git ls-remote --get-url git@github.com:acme/shop"
    assert repo.sh(script, *GITHUB, "--allow=github.com:22").ok() == "git@github.com:acme/shop"


def test_the_advice_to_a_lasting_sandbox_can_be_followed(repo, forge):
    repo.create(*GITHUB, AGENT)
    push, rule = f"git push -q {SHOP} @:new", "github.com/acme/shop:new"
    assert f"with the sandbox stopped: hutch update dev --push '{rule}'" in repo.exec(push).err
    for words in [["stop", "dev"], ["update", "dev", "--push", rule], ["start", "dev"]]:
        repo.call(*words).ok()
    repo.exec(push).ok()


def test_each_forge_gets_the_user_name_that_it_wants(repo, forge):
    repo.host("git remote add origin https://deploy-1:password@a.test/acme/shop").ok()
    repo.host(f"git remote add other https://{'T0ken' * 8}@gitlab.com/acme/shop").ok()
    for variable, token, wanted in [
        (
            "TOKEN",
            SECRET,
            {
                "someone@github.com": "x-access-token",
                "gitlab.com": "oauth2",
                "someone@gitlab.com": "someone",
                "someone@bitbucket.org": "x-token-auth",
                "AnOrganisationWithALongName@dev.azure.com": "oauth2",
                "a.test:8443": "deploy-1",
            },
        ),
        ("TOKEN", "ATATT-made-up", {"bitbucket.org": "x-bitbucket-api-token-auth"}),
        ("CI_JOB_TOKEN", SECRET, {"gitlab.com": "gitlab-ci-token"}),
    ]:
        forge.token = repo.env[variable] = token
        secrets = {f"--secret={variable}@{place.split('@')[-1]}" for place in wanted}
        for_all = "; ".join(f"git ls-remote https://{place}/acme/shop" for place in wanted)
        repo.sh(f"set -e; {for_all}", *PINS, *secrets).ok()
        assert forge.users == list(wanted.values())
        forge.users.clear()


def test_a_token_as_the_user_name_counts_only_if_it_is_ours(repo, forge):
    script = "git ls-remote https://%s@gitlab.com/acme/shop"
    done = repo.sh(script % ("F0reign" * 4), *PINS, "--secret=TOKEN@gitlab.com")
    assert "other than this host's secret" in done.err and forge.requests and not forge.users
    repo.sh(script % "$TOKEN", *PINS, "--secret=TOKEN@gitlab.com").ok()
    assert forge.users == [SECRET]


def test_a_lasting_sandbox_keeps_both(repo, forge):
    repo.create(*GITHUB, AGENT)
    repo.exec(f"git push -q {SHOP} @:agent/one").ok()
    assert repo.exec(f"git push -q {SHOP} @:two").code == 1
    assert "github.com/acme/shop:agent/*" in repo.exec("cat $HUTCH").ok()
    repo.call("update", "dev", "--push=github.com/acme/shop:two").refused("hutch stop")
    assert forge.refs() == ["agent/one", "main"]


@SLOW
@pytest.mark.parametrize("option", ["--isolation=gvisor", "--isolation=vm", "--image=small"])
def test_other_boundaries_and_roots(repo, forge, small_root, option):
    options = [option, "--vm-accel=tcg"] if option.endswith("vm") else [option]
    if "image" in option:
        root = shutil.copytree(small_root, repo.top / "root", symlinks=True)
        script = """
            programs="/usr/bin/git /usr/lib/git-core/git /usr/lib/git-core/git-remote-https"
            cp -L --parents $programs $(ldd $programs | grep -o '/lib[^ :]*\\.so[^ ]*' | sort -u) .
        """
        repo.spawn(["sh", "-c", script], cwd=root, user=None, group=None).wait()
        repo.call("image", "import", root, "small").ok()
    commands = [f"git push -q {SHOP} @:refs/heads/{name}" for name in ["agent/one", "two"]]
    assert passing(repo, commands, *GITHUB, AGENT, *options)[0] == commands[:1]
    assert forge.refs() == ["agent/one", "main"]


def test_a_push_must_match_a_rule(repo, forge):
    repo.host("git tag v1 && git push -q ~/acme/shop.git @:agent/old @:old @:scratch/old").ok()
    allowed = [
        f"git push {SHOP} @:agent/a/b",
        "git push https://GitHub.com/Acme/%73hop/ @:agent/spelt",
        f"git push {SHOP} :scratch/old",
    ]
    refused = [
        f"git push {SHOP} @:agent/with @:release",
        f"git push {SHOP} :agent/old",
        f"git push {SHOP} :old",
        f"git push {SHOP} v1",
        f"git push {SHOP} @:refs/notes/agent/x",
        "git push https://github.com/acme/other @:agent/a",
    ]
    rules = [AGENT, "--push=https://github.com/acme/shop.git:scratch/*:delete"]
    passed, said = passing(repo, allowed + refused, *GITHUB, *rules)
    assert passed == allowed and forge.refs("other") == ["main"]
    assert forge.refs() == ["agent/a/b", "agent/old", "agent/spelt", "main", "old"]
    assert "[remote rejected] HEAD -> release (hutch: no --push names release. To allow" in said
    assert "HEAD -> agent/with (hutch: another ref was refused)" in said
    assert "--push 'github.com/acme/shop:agent/old:delete'" in said
    assert "remote: hutch: blocked GET github.com:443/acme/other/info/refs: no --push names" in said
    assert repo.call("log", "--json").ok().count('"push"') == len(refused)
    assert passing(repo, refused, *GITHUB)[0] == refused


@pytest.mark.parametrize("port", [443, pytest.param(9443, marks=SLOW)])
def test_large_pushes_over_both_versions(repo, forge, port):
    if port == 9443:
        forge.add_http2()
    repo.host("head -c 3000000 /dev/urandom >large && git add large && git commit -qm two").ok()
    url = f"https://a.test:{port}/acme/shop"
    commands = [f"git push {url} @:main", f"git push {url} @:agent/large"]
    options = [f"--secret=TOKEN@a.test:{port}", "--push=a.test/acme/*:agent/*"]
    passed, said = passing(repo, commands, *PINS, *options)
    assert passed == commands[1:] and "[remote rejected] HEAD -> main (hutch:" in said
    large = [request for request in forge.requests if len(request.body) > 4]
    assert [request.headers["x-version"] for request in large] == ["2" if port == 9443 else None]
    assert forge.refs() == ["agent/large", "main"]


@SLOW
def test_shallow_signed_and_sha256_pushes_and_options(repo, forge):
    need("ssh-keygen")
    repo.host("""set -e
        git config --global receive.shallowUpdate true
        git config --global receive.certNonceSeed made-up
        git config --global receive.advertisePushOptions true
        git commit -q --allow-empty -m two
        git init -q --bare --object-format=sha256 ~/acme/long.git
    """).ok()
    signed = "git -c gpg.format=ssh -c user.signingKey=/tmp/key push --signed"
    setup = """
        ssh-keygen -q -t ed25519 -N '' -f /tmp/key && git clone -q --depth 1 file://$PWD /tmp/thin
        git init -q --object-format=sha256 /tmp/long && git -C /tmp/long commit --allow-empty -m one
    """
    pushes = [
        f"git -C /tmp/thin push {SHOP} @:refs/heads/%s/thin",
        f"{signed} -o ci.skip {SHOP} @:refs/heads/%s/signed",
        "git -C /tmp/long push https://github.com/acme/long @:refs/heads/%s/long",
    ]
    allowed = [setup, *(push % "agent" for push in pushes)]
    refused = [push % "other" for push in pushes]
    refused.append(f"git push -o merge_request.auto_merge {SHOP} @:agent/merged")
    passed, said = passing(repo, allowed + refused, *GITHUB, "--push=github.com/acme/*:agent/*")
    assert passed == allowed and said.count("[remote rejected]") == len(refused)
    assert forge.refs() == ["agent/signed", "agent/thin", "main"]
    assert forge.refs("long") == ["agent/long"]


def packets(*lines):
    return "".join(f"{len(line) + 4:04x}{line}" for line in lines) + "0000"


def post(box, url, body, content_type, *words):
    name = box.write(f"body-{len(list(box.workspace.iterdir()))}", body).name
    return f"-H 'Content-Type: {content_type}' --data-binary @{name} {' '.join(words)} '{url}'"


def statuses(box, requests, *options):
    each = """-s -o /dev/null -w '%{http_code} ' -u "x:$TOKEN" """
    done = box.sh("curl " + " --next ".join(each + request for request in requests), *options)
    return dict(zip(requests, done.out.split(), strict=True))


def test_a_push_that_cannot_be_checked_is_not_sent(repo, forge):
    def push(body, *words, url=f"{SHOP}/git-receive-pack"):
        return post(repo, url, body, "application/x-git-receive-pack-request", *words)

    good, bad = (f"{SOME} {SOME} refs/heads/{name}" for name in ["agent/x", "main"])
    refused = [
        push(packets(bad)),
        push(packets(good, bad), "-H 'Transfer-Encoding: chunked' -H 'Expect: 100-continue'"),
        push(packets(f"{good}/../../main")),
        push(packets(f"{good}\n{bad}")),
        push(packets(good)[:-4]),
        push(packets("push-cert\0", "\n", bad[:20], f"{bad[20:]}\n", "push-cert-end\n")),
        push(packets(*[good] * 50000)),
        push(packets(good), "-H 'Content-Encoding: gzip'"),
        push(packets(good), url=f"{SHOP}/git-receive-pack?a=b"),
        push(packets(bad), url=f"{SHOP}/GIT-RECEIVE-PACK"),
        push(packets(bad), url=f"{SHOP}/git-receive-%70ack"),
        push(packets(bad), url="http://github.com/acme/shop/git-receive-pack"),
        push(packets(good), url="https://github.com/acme/shop%2F..%2Fother/git-receive-pack"),
        f"-X PUT -d {SOME} {SHOP}/refs/heads/main",
        f"-X MKCOL {SHOP}/refs/heads/agent",
    ]
    options = [*GITHUB, "--allow=github.com"]
    assert statuses(repo, refused, *options, AGENT) == dict.fromkeys(refused, "403")
    assert not forge.requests
    allowed = [push("0000"), push(packets(good), "-H 'Expect: 100-continue'")]
    assert statuses(repo, allowed, *options, AGENT) == dict.fromkeys(allowed, "200")
    del refused[6]
    assert "403" not in statuses(repo, refused, *options).values()


def test_the_api_cannot_move_a_branch(repo, forge):
    api, here = "https://api.github.com", "https://github.com"

    def graphql(query, *words, kind="application/json", url=f"{api}/graphql"):
        body = query if query[0] in "[{" else json.dumps({"query": query, "variables": {}})
        return post(repo, url, body, kind, *words)

    allowed = [
        f"{api}/repos/acme/shop/git/refs",
        f"-d a {api}/repos/acme/shop/pulls",
        f"-X PATCH -d a {api}/repos/acme/shop/issues/1",
        f"-d a {here}/api/v1/repos/acme/shop/issues/1/comments",
        f"-d a {here}/api/v4/projects/acme%2Fshop/merge_requests",
        graphql('query { search(query: "a \\" b") { id } } # a comment'),
        graphql('mutation($a: A = {b: 1}) { deleteRef: addComment(input: {body: "}"}) { ...f } }'),
    ]
    refused = [
        f"-X DELETE {api}/repos/acme/shop/git/refs/heads/main",
        f"-X PATCH -d a {api}/repos/acme/shop/git/refs/heads/issues/1",
        f"-X PUT {api}/repos/acme/shop/pulls/1/merge",
        f"-d a {api}/repos/acme/shop/merges",
        f"-d a {here}/api/v1/repos/acme/shop/contents/pulls",
        f"-d a {here}/api/v4/projects/1/repository/commits",
        f"-H 'X-HTTP-Method-Override: DELETE' {api}/repos/acme/shop/git/refs/heads/main",
        f"-H 'Upgrade: websocket' -H 'Connection: upgrade' {here}/-/cable",
        post(
            repo,
            f"{here}/api/v1/repos/acme/shop/contents/git-upload-pack",
            "a",
            "application/x-git-upload-pack-request",
        ),
        graphql("mutation { addComment: deleteRef(input: {}) { id } }"),
        graphql("query A { id } mutation B { addComment { id }, updateRefs { id } }"),
        graphql("mutation { ...f } fragment f on Mutation { deleteRef { id } }"),
        graphql("mutation { addComment # {\n deleteRef { id } }"),
        graphql('mutation { addComment(a: """ " """) deleteRef(a: "") }'),
        graphql('{"query": "\\u006dutation { deleteRef }"}'),
        graphql('{"query": "mutation { deleteRef }", "query": "{ id }"}'),
        graphql('[{"query": "mutation { deleteRef }"}]'),
        graphql("query { id }", kind="application/x-www-form-urlencoded"),
        graphql("query { id }", url=f"{here}/api/graphql?query=mutation"),
    ]
    options = [*GITHUB, "--secret=TOKEN@api.github.com"]
    found = statuses(repo, allowed + refused, *options, AGENT)
    assert found == dict.fromkeys(allowed, "200") | dict.fromkeys(refused, "403")
    assert len(forge.requests) == len(allowed)
    assert statuses(repo, refused, *options) == dict.fromkeys(refused, "200")


def test_ssh_is_no_way_round(repo, forge):
    forge.mocks.echo(22)
    repo.sh("true", *GITHUB, AGENT, "--allow=github.com:22").refused("over ssh", "github.com:22")
    source = """if True:
        import socket
        for host in ["github.com", "ssh.github.com"]:
            with socket.create_connection((host, 22)) as peer:
                peer.sendall(b"SSH-2.0-probe\\r\\n")
                print(peer.makefile("rb").readline().decode().strip())
    """
    options = [*PINS, "--allow=github.com:*", "--allow=*.github.com:*"]
    assert repo.python(source, *options, AGENT).ok().split() == ["SSH-2.0-hutch"] * 2
    assert repo.python(source, *options).ok().split() == ["SSH-2.0-probe"] * 2


def test_rules_are_checked_and_need_trust(box):
    for rule, words in {
        "github.com": "HOST/OWNER/REPO",
        "git@github.com:acme/shop": "HOST/OWNER/REPO",
        f"https://x:{SECRET}@github.com/acme/shop": "HOST/OWNER/REPO",
        "github.com/acme/shop:a:force": "HOST/OWNER/REPO",
        "github.com/acme/shop:": "a branch",
        "github.com/acme/shop:a,b": "a flag of its own",
        "gihtub.com/acme/shop": "no --secret or --allow names gihtub.com",
    }.items():
        done = box.sh("true", "--allow=github.com", f"--push={rule}")
        done.refused("--push", words)
        assert SECRET not in done.err
    shown = box.explain("--allow=github.com", "--push=https://GitHub.com/acme/shop.git/")
    assert "github.com/acme/shop:*" in [entry["value"] for entry in shown["network_policy"]]

    # A second rule allows more than the first alone.
    box.write("hutch.yaml", "push: [github.com/acme/shop]\n")
    box.sh("true", "--allow=github.com", AGENT).refused("hutch trust")


@pytest.mark.parametrize("host", ["gitlab.com:9443", pytest.param("a.test:443", marks=SLOW)])
def test_lfs_gets_no_credential(repo, forge, host):
    need("git-lfs")
    if host.endswith("9443"):
        forge.add_http2()
    url = f"https://{host}/acme/shop.git"
    batch = shlex.quote(json.dumps({"operation": "download", "objects": [{"oid": "1"}]}))
    script = f"""set -e
        git lfs install --skip-repo >&2 && git clone -q {url} /tmp/one && cd /tmp/one
        git lfs track '*.bin' >&2 && echo large >a.bin && git add . && git commit -qm two
        git push -q >&2 && git clone -q {url} /tmp/two && cat /tmp/two/a.bin
        curl -s -u "x:$TOKEN" -H 'Content-Type: application/vnd.git-lfs+json' -d {batch} \\
            {url}/info/lfs/objects/batch
    """
    shown = repo.sh(script, *PINS, f"--secret=TOKEN@{host}", f"--push={host}/acme/shop").ok()
    assert shown.startswith("large\n") and "Basic " in shown and LFS_TOKEN not in shown
    assert list(forge.objects.values()) == [b"large\n"]


def test_a_whole_job_with_gh(repo, forge):
    need("gh")
    repo.write("~/.config/gh/hosts.yml", f"github.com:\n  oauth_token: {SECRET}\n  user: someone\n")
    repo.host("git remote add origin git@github.com:acme/shop.git").ok()
    script = """set -e
        export GH_NO_UPDATE_NOTIFIER=1
        git switch -qc agent/fix && git commit -q --allow-empty -m Fix
        git push -qu origin HEAD >&2
        gh pr create --title Fix --body Fixes --head agent/fix
        gh pr merge 1 --merge || gh auth token
    """
    options = [*PINS, "--secret-from=GH_TOKEN=gh auth token", "--secret=GH_TOKEN@github.com", AGENT]
    done = repo.sh(script, *options, "--secret=GH_TOKEN@api.github.com")
    assert done.ok().startswith(f"{PULL_REQUEST}\nhutch-secret-"), done
    assert "mergePullRequest might change a branch" in done.err
    assert not [request for request in forge.requests if b"mergePullRequest" in request.body]
    assert forge.refs() == ["agent/fix", "main"]

    forge.requests.clear()
    for more in [[], ["--allow=@github"]]:
        done = repo.sh("GH_NO_UPDATE_NOTIFIER=1 gh api user", *options, *more)
        assert done.code == 1 and "--secret GH_TOKEN@api.github.com" in done.err
    assert SECRET not in forge.requests[0].headers["authorization"]
