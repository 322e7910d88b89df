"""Measures a round trip to the MCP server. Usage: mcp.py PATH_TO_HUTCH"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from bench import START_ROUNDS, in_turns, main, make_repository, print_heading, report, run_timed


def call_timed(server: subprocess.Popen[bytes], tool: str, **arguments: object) -> float:
    assert server.stdin and server.stdout
    call = {"name": tool, "arguments": arguments}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}) + "\n"
    start = time.perf_counter()
    os.write(server.stdin.fileno(), request.encode())
    answer = server.stdout.readline()
    taken = time.perf_counter() - start
    if json.loads(answer)["result"]["isError"]:
        raise RuntimeError(answer)
    return taken


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    project = make_repository(top / "small", 10, 10, env)
    argv, pipe = [str(binary), "mcp", "--name=dev", "--fresh=1"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=project, env=env, stdin=pipe, stdout=pipe) as server:
        run = partial(call_timed, server, "run", command="true")
        run()
        commands = [["bash", "-c", "true"], ["/bin/true"]]
        execs = [partial(run_timed, [argv[0], "exec", "dev", *c], project, env) for c in commands]
        ours_s, shell_s, plain_s = in_turns([run, *execs], START_ROUNDS)
        cold = partial(run_timed, [argv[0], "run", *commands[0]], project, env)
        fresh_s, cold_s = in_turns([partial(run, fresh=True), cold], START_ROUNDS // 5)
        code = partial(call_timed, server, "run_code", code="1 + 1")
        python = partial(call_timed, server, "run", command="python3 -c 'print(1 + 1)'")
        code_s, python_s = in_turns([code, python], START_ROUNDS // 10)
    report("MCP run, to exec of the same line", ours_s * 1000, shell_s * 1000, "ms", "at most 1.5")
    report("  to exec with no shell", ours_s * 1000, plain_s * 1000, "ms", "")
    report("MCP run with fresh, to hutch run", fresh_s * 1000, cold_s * 1000, "ms", "")
    report("MCP run_code, to run of python3", code_s * 1000, python_s * 1000, "ms", "")


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
