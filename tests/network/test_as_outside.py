"""How the network looks from inside: addresses, closed ports, SRV records, and having none."""

import ipaddress
import select
import socket
import struct
import time

import island
import pytest
from harness import SECRET, finish
from mocks import allow, pins
from terminal import Terminal

PRELUDE = r"""
import errno, socket, struct, sys
def knock(host, port):
    try:
        return socket.create_connection((host, port), 0.9)
    except OSError as error:
        return errno.errorcode.get(error.errno, "timeout")
def ask(name, kind, room=0):
    stub = socket.socket(type=socket.SOCK_DGRAM)
    stub.settimeout(5)
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = struct.pack(">6H", 7, 0x100, 1, 0, 0, bool(room))
    query += labels + struct.pack(">BHH", 0, kind, 1)
    edns = struct.pack(">BHHIH", 0, 41, room, 0, 0) if room else b""
    stub.sendto(query + edns, (open("/etc/resolv.conf").read().split()[1], 53))
    reply = stub.recv(4096)
    return reply[2] & 2, reply[3] & 15, reply[7], reply[11], reply[len(query) :]
"""
SRV, TXT = 33, 16
LOOK_UP = "getent ahostsv4 {} | head -1 | cut -d' ' -f1"


def test_names_have_public_addresses(box):
    script = "; ".join(LOOK_UP.format(name) for name in ["a.test", "x.wild.test", "refused.test"])
    found = box.sh(script, *allow("a.test", "*.wild.test")).ok().split()
    assert len(set(found)) == 3 and all(ipaddress.ip_address(one).is_global for one in found)


@pytest.mark.parametrize("name", ["a.test", "x.wild.test"])
def test_a_rule_for_a_real_address_is_not_taken_for_a_name(box, web, name):
    options = [*pins(name), "--allow=a.test", "--allow=*.wild.test"]
    usual = box.sh(LOOK_UP.format(name), *options).ok()

    # The denial shows which of the two was meant, and no packet is sent to the address.
    options += [f"--allow={usual}", f"--deny={usual}"]
    script = f"{LOOK_UP.format(name)}; curl -s {name}; curl -s {usual}"
    given, by_name, by_address = box.sh(script, *options).ok().split("\n")
    assert given != usual and by_name == "GET /"
    assert by_address.startswith(f"hutch: blocked {usual}:80: --deny")


def test_an_address_that_could_mean_either_is_refused(box, web):
    box.create(*allow("a.test"))
    given = box.exec(LOOK_UP.format("a.test")).ok()
    box.call("update", "dev", f"--allow={given}", f"--deny={given}").ok()
    done = box.exec(f"curl -s -H 'Host: a.test' {given}/old; curl -s a.test/new")
    assert web.seen() == ["GET /new"] and "stood for a name" in done.err


@pytest.mark.parametrize("host", ["a.test", island.OTHER_V4, island.OTHER_V6])
def test_a_closed_port_is_refused_and_an_open_one_is_dialled_once(box, mocks, host):
    if ":" in host and not island.has_ipv6():
        pytest.skip("needs IPv6")
    mocks.echo(7000, b"hello", address="127.0.0.1" if host == "a.test" else host)
    source = f"""
print(*(knock("{host}", port) for port in [7001, 80, 443]), knock("{host}", 7000).recv(5))
"""
    done = box.python(PRELUDE + source, *allow(f"[{host}]:*" if ":" in host else f"{host}:*"))
    assert done.ok() == "ECONNREFUSED " * 3 + "b'hello'" and mocks.connection_count == 1
    assert ":7001: connecting failed: Connection refused" in done.err


@pytest.mark.slow
def test_a_slow_server_is_dialled_once_though_the_syn_is_repeated(root_box):
    # With its backlog full, the server leaves the broker's first SYN unanswered.
    with socket.create_server(("127.0.0.1", 7000), backlog=0) as server:
        with socket.create_connection(("127.0.0.1", 7000)):
            script = "echo ready; exec bash -c 'cat </dev/tcp/a.test/7000'"
            run = root_box.start(script, *allow("a.test:7000"))
            time.sleep(1.2)
            server.accept()[0].close()
        server.listen(8)
        with server.accept()[0] as peer:
            peer.sendall(b"hello")
        assert finish(run).ok() == "hello"
        assert not select.select([server], [], [], 0)[0]


def test_a_host_whose_requests_are_read_is_dialled_but_not_heard(box, mocks):
    box.env["TOKEN"] = SECRET
    mocks.echo(7000, b"not HTTP")
    source = """
print(knock("a.test", 443), knock("api.test", 443))
(peer := knock("a.test", 7000)).settimeout(0.1)
try:
    print(peer.recv(8))
except TimeoutError:
    pass
"""
    done = box.python(PRELUDE + source, *allow("GET a.test:*/docs/*"), "--secret=TOKEN@api.test")
    assert done.ok() == "ECONNREFUSED ECONNREFUSED"


def test_connections_from_one_port_each_reach_their_own_server(box, mocks):
    for port in range(7000, 7004):
        mocks.echo(port, b"%d" % port)
    source = """
import socket
peers = [socket.socket() for _ in range(4)]
for number, peer in enumerate(peers):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    peer.bind(("", 5000))
    peer.setblocking(False)
    peer.connect_ex(("a.test", 7000 + number))
print(*(peer.settimeout(0.9) or peer.recv(4).decode() for peer in peers))
"""
    assert box.python(source, *allow("a.test:*")).ok() == "7000 7001 7002 7003"


def serve_records(mocks, records):
    """A name server that also volunteers an address. Returns the questions that it is asked."""
    listener, asked = socket.socket(type=socket.SOCK_DGRAM), []
    listener.bind(("127.0.0.1", 53))

    def record(kind, data):
        return struct.pack(">3HIH", 0xC00C, kind, 1, 60, len(data)) + data

    def answer():
        while (packet := listener.recvfrom(512))[0]:
            query, at, labels = packet[0], 12, []
            while size := query[at]:
                labels.append(query[at + 1 : at + 1 + size].decode())
                at += size + 1
            asked.append(question := (".".join(labels), query[at + 2]))
            found = records.get(question, [])
            reply = query[:2] + struct.pack(">5H", 0x8180 if found else 0x8183, 1, len(found), 0, 1)
            reply += query[12 : at + 5] + b"".join(record(question[1], data) for data in found)
            listener.sendto(reply + record(1, socket.inet_aton(island.OTHER_V4)), packet[1])

    mocks.run(listener, answer)
    return asked


def test_srv_and_txt_records_of_a_name_in_a_rule(box, mocks):
    # As the driver for mongodb+srv:// finds its servers and their options.
    server = struct.pack(">3H", 0, 0, 7000) + b"\1x\4wild\4test\0"
    records = {("_mongodb._tcp.a.test", SRV): [server], ("a.test", TXT): [b"\x0creplicaSet=r"]}
    serve_records(mocks, records)
    mocks.echo(7000, b"hello")
    source = """
        const dns = require("dns").promises;
        Promise.all([dns.resolveSrv("_mongodb._tcp.a.test"), dns.resolveTxt("a.test")]).then(
            ([[{ name, port }], text]) => require("net").connect(port, name).on("data", (data) => {
                console.log(`${name} ${text} ${data}`);
                process.exit();
            }));
    """
    options = [*pins("a.test", "x.wild.test"), "--allow=a.test:7000", "--allow=*.wild.test:7000"]
    done = box.call("run", *options, "node", "-e", source)
    assert done.ok() == "x.wild.test replicaSet=r hello"


def test_the_command_chooses_no_part_of_a_query(box, mocks):
    asked = serve_records(mocks, {("_sip._tcp.a.test", SRV): [bytes(7)]})
    names = ["_data._tcp.a.test", "_mongodb._data.a.test", "_mongodb._tcp.data.a.test"]
    names += ["_mongodb._tcp.data.wild.test", "data.wild.test", "_mongodb._tcp.b.test", "b.test"]
    source = f"""
print({{ask(name, kind) for name in {names} for kind in [{SRV}, {TXT}]}}, ask("a.test", 15))
print(ask("_SiP._tCp.A.tEsT", {SRV})[:4], ask("_mongodb._tcp.a.test", {SRV}))
"""
    options = [*allow("a.test", "*.wild.test", "b.test", "_sip._tcp.a.test"), "--deny=b.test"]
    done = box.python(PRELUDE + source, *options)
    assert done.ok() == "{(0, 0, 0, 0, b'')} (0, 0, 0, 0, b'')\n(0, 0, 1, 0) (0, 3, 0, 0, b'')"
    assert asked == [("_sip._tcp.a.test", SRV), ("_mongodb._tcp.a.test", SRV)]
    assert "--allow data.wild.test" in done.err


def test_a_long_answer_is_whole_or_marked_as_cut(box, mocks):
    serve_records(mocks, {("a.test", TXT): [b"\xc8" + bytes(200)] * 3})
    source = f"print(ask('a.test', {TXT})[:3], ask('a.test', {TXT}, 1232)[:3])"
    assert box.python(PRELUDE + source, *allow("a.test")).ok() == "(2, 0, 0) (0, 0, 3)"


@pytest.mark.parametrize("options", [[], allow("a.test")], ids=["no rules", "rules"])
@pytest.mark.parametrize("is_lasting", [False, True], ids=["run", "exec"])
def test_the_first_refusal_is_told_at_once_and_only_once(box, options, is_lasting):
    script = "curl -s registry.npmjs.org >/dev/null; echo ready; read end"
    if is_lasting:
        box.create(*options)
    for _ in range(1 + is_lasting):
        run = box.start_exec(script) if is_lasting else box.start(script, *options)
        flag = "hutch update dev " * is_lasting + "--allow registry.npmjs.org, or --allow @npm"
        assert run.stderr.readline().count(f"no rule allows it. To allow it: {flag}") == 1
        assert finish(run, "\n").err == ""


def test_it_waits_while_a_program_has_the_screen(box):
    terminal = Terminal(box)
    script = "curl -s a.test; sleep .1; stty raw; curl -s b.test; sleep .1; echo end$?"
    terminal.run(f"hutch run -- sh -c '{script}'")
    during, after = terminal.expect("end0"), terminal.expect("prompt> ")
    assert "blocked a.test" in during and "b.test" not in during
    assert "blocked b.test" in after and "a.test" not in after


def test_with_no_rules_a_flood_of_queries_is_summed_up(box):
    source = r"""
import random, socket, struct
stub, noise = socket.socket(type=socket.SOCK_DGRAM), random.Random(1)
stub.settimeout(5)
stub.connect(("127.0.0.1", 53))
for number in range(1000):
    question = noise.randbytes(number) if number % 2 else b"\3%03d\4test\0\0\1\0\1" % number
    stub.send(struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + question)
    assert stub.recv(512)[3] & 15
"""
    done, record = box.recorded("python3", "-c", source)
    targets = [denial["target"] for denial in record["denials"]]
    assert done.code == 0 and targets == [f"{n:03}.test" for n in range(0, 16, 2)] + [""]
    assert len(done.err.splitlines()) == 9
