"""The user's own git settings hold inside, with the files that they name and no credential."""

from harness import SECRET


def configure(repo, text):
    repo.write("~/.gitconfig", repo.read("~/.gitconfig") + text)


def script(repo, path, line):
    repo.write(path, f"#!/bin/sh\n{line}\n", 0o755)


def test_identity_follows_each_kind_of_condition(repo):
    conditions = {
        "case": "gitdir/i:**/UPPER/",
        "star": "gitdir:*/*/no/such/",
        "branch": "onbranch:team/",
        "url": "hasconfig:remote.*.url:https://work.test/**",
        "alice": "hasconfig:remote.*.url:https://alice@forge.test/**",
        "bob": "hasconfig:remote.*.url:https://bob@forge.test/**",
    }
    for name, condition in conditions.items():
        repo.write(f"~/{name}.inc", f"[user]\nemail={name}\n[github]\ntoken={SECRET}\n")
        configure(repo, f'[includeIf "{condition}"]\npath={name}.inc\n')
    steps = """set -e; who='git config user.email'; $who
        git switch -qc team/a/b; $who; git switch -q main; git branch -qD team/a/b
        cd "$(mktemp -d)"; git init -q upper; cd upper; $who
        git remote add origin https://work.test/a/b; $who; rm -r "$(dirname "$PWD")" """
    inside = repo.sh(f"grep -rs made-up ~ /run/hutch; {steps}").ok()
    assert inside == repo.host(steps).ok()

    # git knows hasconfig since 2.36.
    version = [int(part) for part in repo.host("git version").ok().split()[2].split(".")[:2]]
    last = "url" if version >= [2, 36] else "case"
    assert inside == f"test@example.org\nbranch\ncase\n{last}"

    repo.host("git remote add origin https://alice@forge.test/r").ok()
    assert repo.sh("git config user.email").ok() == "alice"


def test_hooks_drivers_aliases_and_rewrites_come_along(repo):
    script(repo, "~/hooks/commit-msg", '. "$(dirname "$0")/lib/mark"; echo "$MARK" >>"$1"')
    repo.write("~/hooks/lib/mark", "MARK=hooked\n")
    script(repo, "~/tools/upper", "tr a-z A-Z")
    repo.write("~/tools/hello.sh", "echo hello\n")
    repo.write("~/.config/git/attributes", "*.txt filter=upper\n")
    configure(
        repo,
        """[core]\nhooksPath=~/hooks\n[filter "upper"]\nclean=~/tools/upper
        [alias]\nhello=!sh $HOME/tools/hello.sh\nauthors=log -1 --format=%an
        [url "https://mirror.test/"]\ninsteadOf=https://origin.test/
        [url "git@forge.test:"]\ninsteadOf=https://forge.test/\n""",
    )
    done = repo.sh("""set -e
        echo abc >a.txt; git add a.txt; git commit -qm two; git log -1 --format=%s
        git show :a.txt; git hello; git authors
        git ls-remote --get-url https://origin.test/r; git ls-remote --get-url https://forge.test/r
        ! echo 2>/dev/null >>~/hooks/commit-msg""")
    urls = ["https://mirror.test/r", "https://forge.test/r"]
    assert done.ok().splitlines() == ["two hooked", "ABC", "hello", "Test User", *urls]


def test_no_credential_comes_with_them(repo):
    script(repo, "~/.config/git/pre-commit", f"TOKEN={SECRET}-{'a1' * 8}; echo vetoed; exit 1")
    for path in ["~/.config/git/credentials", "~/tokens", "~/.netrc"]:
        repo.write(path, f"https://me:{SECRET}@h.test\n")
    script(repo, "~/helper", f"echo password={SECRET}")
    repo.write(".gitattributes", "*.txt filter=crypt\n")
    configure(
        repo,
        f"""[core]\nhooksPath=~/.config/git\nsshCommand=sshpass -p {SECRET} ssh
        [credential]\nhelper=~/helper\n[commit]\ntemplate=~/.netrc
        [user]\npwd={SECRET}\n[lfs]\ntoken={SECRET}\n[tool]\nthing={SECRET}\n[sendemail]\nsmtpPass={SECRET}
        [alias]\na=!curl -H 'Authorization: Bearer {SECRET}' h.test\nb=!. ~/tokens && true
        c=!curl https://me:{SECRET}@h.test\nd=!GH_TOKEN='{SECRET}' gh\ne=!curl -u me:{SECRET} h.test
        f=!mysql -uroot -p{SECRET}\ng=!sshpass -p {SECRET} ssh h.test
        [filter "crypt"]\nclean=crypt --password={SECRET}\nrequired=false\n""",
    )
    done = repo.sh("""git config -l; grep -Rs made-up ~ /run/hutch; git f
        echo plain >a.txt; git add a.txt || echo not-added; git commit --allow-empty -m x""")
    assert SECRET not in done.out + done.err and "not-added" in done.out
    assert "this filter stays outside" in done.err and "vetoed" in done.err
    assert "this alias stays outside" in done.err
    assert any("alias.f, alias.g" in gap for gap in repo.explain()["gaps"])
    shown = repo.sh("git config -l", f"--hide={repo.home}/.gitconfig").ok()
    assert "core.bare" in shown and "alias." not in shown and "hookspath" not in shown


def test_what_a_command_could_have_written_shares_nothing(repo):
    private = repo.write("~/private", SECRET)
    repo.host(f"git config commit.template {private}; ln -s {private} link").ok()
    configure(repo, f"[core]\nattributesFile={repo.workspace}/link\n")
    done = repo.sh(f"cat {private}")
    assert done.out == "" and "a command could have changed" in done.err

    repo.write("more", f"[mailmap]\nfile={private}\n[core]\nexcludesFile={private}\n")
    repo.write("~/.gitconfig", f"[include]\npath={repo.workspace}/more\n")
    assert SECRET not in repo.sh(f"cat {private} /run/hutch/gitignore*").out
    repo.write("~/.gitconfig", repo.read("more"))
    assert repo.sh(f"cat {private}").out == SECRET


def test_a_commit_is_never_silently_unsigned(repo):
    for scope, advice in [("--global", "cannot be lent"), ("--local", "hutch run --sign")]:
        repo.host(f"git config {scope} commit.gpgsign true; git config {scope} tag.gpgsign 1").ok()
        done = repo.sh("""git commit -q --allow-empty -m no || git tag -m no no ||
            git commit -q --allow-empty --no-gpg-sign -m asked""")
        assert done.code == 0 and done.err.count(advice) == 2
        assert "no" not in repo.host("git log --format=%s; git tag").ok().split()
        repo.write("~/.gitconfig", "[user]\nname=A\nemail=a@b\n[gpg]\nformat=ssh\n")


def test_a_partial_clone_keeps_its_promisor_unless_that_is_local(repo):
    done = repo.sh("""for url in https://h.test/r ../local; do
        git init -q "$(basename $url)"; git="git -C $(basename $url) config"
        $git remote.origin.url $url; $git remote.origin.promisor true
        $git remote.origin.partialclonefilter blob:none; done""")
    assert "local/.git/config" in done.err and "/r/.git/config" not in done.err
    assert repo.host("git -C r config remote.origin.promisor").ok() == "true"
    assert "promisor" not in repo.read("local/.git/config")
