"""E2B's own JavaScript SDK, unchanged, against the server."""

import re
from pathlib import Path

from harness import finish


def test_commands_terminals_and_files(serve, fixtures):
    source = r"""
    import { Sandbox, CommandExitError, TimeoutError, FileNotFoundError } from 'e2b'
    const box = await Sandbox.create({ envs: { A: 'one' }, metadata: { 'a b': 'c&d' } })
    const run = async (...all) => (await box.commands.run(...all)).stdout
    const said = await run('echo $A $B $USER $PWD', { envs: { B: 'two' } })
    assert.equal(said, 'one two user /home/user\n')
    assert.equal(await run('id -u; pwd', { user: 'root' }), '0\n/root\n')
    await assert.rejects(run('exit 3'), (e) => e instanceof CommandExitError && e.exitCode == 3)
    await assert.rejects(run('sleep 60', { timeoutMs: 200 }), TimeoutError)

    const cat = await box.commands.run('tr a-z A-Z', { background: true, stdin: true })
    assert.ok((await box.commands.list()).some((one) => one.pid == cat.pid))
    await cat.sendStdin('hi')
    await cat.closeStdin()
    assert.equal((await cat.wait()).stdout, 'HI')

    let screen = ''
    const onData = (bytes) => (screen += Buffer.from(bytes))
    const pty = await box.pty.create({ cols: 80, rows: 24, onData })
    await box.pty.resize(pty.pid, { cols: 111, rows: 33 })
    await box.pty.sendInput(pty.pid, Buffer.from('stty size; exit\n'))
    await pty.wait()
    assert.match(screen, /33 111/)

    let heard
    const event = new Promise((resolve) => (heard = resolve))
    const onEvent = (e) => e.name == 'a/b.txt' && heard()
    const watch = await box.files.watchDir('.', onEvent, { recursive: true })
    await box.files.write([{ path: 'a/b.txt', data: 'text' }, { path: '/opt/c', data: '' }])
    await event
    await watch.stop()
    await box.files.write('big', 'x'.repeat(3e6), { gzip: true, metadata: { k: 'v' } })
    const big = await box.files.rename('big', 'a/big')
    assert.deepEqual([big.size, big.owner, big.metadata], [3e6, 'user', { k: 'v' }])
    await run('sudo touch a/c; sudo chown root:user a/c')
    const listed = (await box.files.list('a')).map((one) => `${one.name} ${one.owner}:${one.group}`)
    assert.deepEqual(listed, ['b.txt user:user', 'big user:user', 'c root:user'])
    assert.equal(await (await fetch(await box.downloadUrl('a/b.txt'))).text(), 'text')
    await box.files.remove('a')
    await assert.rejects(box.files.read('a/b.txt'), FileNotFoundError)

    const found = await Sandbox.list({ query: { metadata: { 'a b': 'c&d' } } }).nextItems()
    assert.deepEqual(found.map((one) => one.sandboxId), [box.sandboxId])
    assert.ok((await box.getMetrics())[0].memUsed > 0)
    await box.kill()
    assert.equal(await box.isRunning(), false)
    console.log('done')
    """
    assert serve(sudo=True).node(fixtures, source).ok() == "done"


def test_pauses_snapshots_and_forks(serve, fixtures):
    source = r"""
    import { Sandbox } from 'e2b'
    const box = await Sandbox.create({ envs: { A: 'one' } })
    await box.commands.run('echo kept >~/a; echo kept >/tmp/b; sudo sh -c "echo kept >/etc/c"')
    const sleeper = await box.commands.run('sleep 600', { background: true })
    await sleeper.disconnect()
    await box.pause()
    assert.equal(await box.isRunning(), false)
    await Sandbox.connect(box.sandboxId)
    assert.deepEqual((await box.commands.list()).map((one) => one.pid), [sleeper.pid])

    const forks = await box.fork({ count: 2 })
    await box.createSnapshot({ name: 'ready' })
    await box.kill()
    for (const other of [...forks, await Sandbox.create('ready')]) {
      const { stdout } = await other.commands.run('echo $A; cat ~/a /tmp/b /etc/c; rm ~/a')
      assert.equal(stdout, 'one\nkept\nkept\nkept\n')
    }
    assert.equal(await Sandbox.deleteSnapshot('ready'), true)
    await assert.rejects(Sandbox.create('ready'), /was not found/)
    console.log('done')
    """
    assert serve(sudo=True).node(fixtures, source).ok() == "done"


def test_the_readmes_example(root_box, fixtures):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    [example] = re.findall(r"tests/serve runs it -->\n```sh\n(.*?)```", readme, re.S)
    root_box.env["PATH"] += f":{root_box.hutch.parent}"
    argv = ["bash", "-c", f"{example}kill $!"]
    done = finish(root_box.spawn(argv, cwd=fixtures / "e2b"))
    (root_box.home / ".local/state/hutch/serve/local/server.lock").unlink()
    assert done.ok() == "42"
