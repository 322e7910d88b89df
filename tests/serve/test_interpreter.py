"""run_code, through E2B's own JavaScript SDK."""

import pytest

PRELUDE = r"""
import { Sandbox, TimeoutError } from '@e2b/code-interpreter'
const box = await Sandbox.create({ envs: { A: 'one' } })
const run = (...all) => box.runCode(...all)
const text = async (...all) => {
  const done = await run(...all)
  assert.equal(done.error, undefined)
  return done.text ?? done.logs.stdout.join('')
}
"""


@pytest.fixture
def check(serve, fixtures):
    def run(source):
        # After a refusal, the SDK leaves a timer running.
        end = "await box.kill(); console.log('done'); process.exit()"
        done = serve().node(fixtures, f"{PRELUDE}{source}\n{end}")
        assert done.out == "done\n", done.err

    return run


def test_python(check):
    check(r"""
    assert.equal((await run('')).executionCount, 0)
    assert.equal(await text(' import asyncio, os\n x = await asyncio.sleep(0, 41)\n x + 1'), '42')
    const { error } = await run('def f():\n    return 1 / 0\nf()')
    assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero'])
    assert.match(error.traceback, /^Traceback.*\n  File "<cell 2>", line 3[^]*return 1 \/ 0/)

    const rich = await run(`class Rich:
        _repr_html_ = lambda self: "<b>"
        _repr_png_ = lambda self: b"png"\ndisplay(Rich())\n{"a": [1.5, float("nan")]}`)
    assert.deepEqual(rich.results.map((one) => [one.html, one.png, one.json, one.isMainResult]), [
      ['<b>', 'cG5n', undefined, false], [undefined, undefined, { a: [1.5, null] }, true]])

    assert.equal(await text('print("é€" * 99999)'), 'é€'.repeat(99999) + '\n')
    assert.equal(await text('import ctypes; ctypes.CDLL(None).puts(b"C");'), 'C\n')
    assert.equal(await text("s = '''\n!no'''\n!echo {x} $A $B {len(s)}", { envs: { B: 'b' } }),
      '41 one b 4\n')
    assert.equal(await text('os.getenv("B", "gone")'), 'gone')
    assert.equal((await run('%nothing')).error.name, 'UsageError')
    assert.deepEqual([await text('"é" # a;'), await text('("é") ; # a')], ['é', ''])

    // pip makes the user's folder of packages only when it first installs there.
    assert.equal((await run('import late')).error.name, 'ModuleNotFoundError')
    await box.commands.run('d=$(python3 -m site --user-site); mkdir -p $d; echo n=7 >$d/late.py')
    assert.equal(await text('import late; late.n'), '7')

    let release
    const onStdout = () => (release = box.files.write('go', ''))
    await text('print(1)\nwhile not os.path.exists("go"): pass', { onStdout })
    await release
    await assert.rejects(run('while True: pass', { timeoutMs: 200 }), TimeoutError)
    const step = 'y = x; await asyncio.sleep(0.02); x = y + 1; x'
    const counts = await Promise.all([1, 2, 3].map(() => text(step)))
    assert.deepEqual(counts.sort(), ['42', '43', '44'])

    assert.match((await run('os._exit(7)')).error.value, /exit status 7/)
    assert.equal((await run('x')).error.name, 'NameError')
    """)


def test_contexts_and_other_languages(check):
    check(r"""
    const context = await box.createCodeContext({ cwd: '/tmp' })
    assert.deepEqual((await box.listCodeContexts()).at(-1), context)
    assert.equal(await text('import os; x = 1; os.getcwd()', { context }), '/tmp')
    assert.equal((await run('x')).error.name, 'NameError')
    await box.restartCodeContext(context)
    assert.equal((await run('x', { context })).error.name, 'NameError')
    await box.removeCodeContext(context)
    await assert.rejects(run('1', { context }), /there is no context/)
    await assert.rejects(box.createCodeContext({ cwd: '/nowhere' }), /No such file/)
    await assert.rejects(run('1', { language: 'cobol' }), /can't run 'cobol'/)
    const bare = await Sandbox.create({ envs: { PATH: '/nowhere' } })
    await assert.rejects(bare.runCode('1'), /no python3 in its PATH/)
    await bare.kill()

    const bash = { language: 'bash' }, js = { language: 'js' }
    assert.equal(await text('declare x=1; echo $A', { ...bash, envs: { A: 'two' } }), 'two\n')
    const loops = 'f() { while :; do sleep 9; done; }; for i in 1 2; do f; done; x=2'
    await assert.rejects(run(loops, { ...bash, timeoutMs: 200 }), TimeoutError)
    await assert.rejects(run('for i in 1 2; do sleep 9; done', { ...bash, timeoutMs: 200 }))
    assert.equal(await text('echo $x $A', bash), '1 one\n')
    assert.equal((await run('(exit 3)', bash)).error.value, '3')

    assert.equal(await text('import { sep as s } from "path"\nconst x = await 1; s + x', js), '/1')
    await assert.rejects(run('for (;;);', { ...js, timeoutMs: 200 }), TimeoutError)
    assert.equal(await text('(await import("path")).sep + x + "import()"', js), '/1import()')
    assert.equal((await run('null.a', js)).error.name, 'TypeError')

    const typed = await run('const n: number = await 6; n * 7', { language: 'ts' })
    if (await text('typeof require("module").stripTypeScriptTypes', js) === 'function')
      assert.deepEqual([typed.text, typed.logs.stderr], ['42', []])
    else assert.match(typed.error.value, /needs Node 22.13/)
    """)


@pytest.mark.slow
def test_tables_and_plots(check):
    pytest.importorskip("matplotlib")
    pytest.importorskip("pandas")
    check(r"""
    await text('import pandas as pd, matplotlib.pyplot as plt')
    const [table] = (await run(`days = pd.date_range("2024-01-30", periods=2)
frame = pd.DataFrame({"day": days, "n": [1.5, None]}); frame`)).results
    assert.match(table.html, /<table/)
    assert.deepEqual(table.data.n, [1.5, null])

    const chart = async (code) => {
      const { results, error } = await run(code + ';')
      assert.deepEqual([error, results.length], [undefined, 1])
      assert.match(results[0].png, /^iVBOR/)
      return results[0].chart
    }
    const bars = async (code) => (await chart(code)).elements.map((one) => [one.label, one.value])
    assert.deepEqual(await bars('plt.bar(["a", "b"], [2, 2])'), [['a', 2], ['b', 2]])
    assert.deepEqual(await bars('plt.barh([10, 20], [1, 3])'), [['10', 1], ['20', 3]])
    assert.deepEqual(await bars('pd.DataFrame({"p": [1], "q": [2]}, ["r"]).plot.bar()'),
      [['r', 1], ['r', 2]])
    const series = await chart('pd.Series([1, 2], days).plot(); plt.axhline(5)')
    assert.deepEqual(series.elements.map((one) => one.points),
      [[['2024-01-30T00:00:00', 1], ['2024-01-31T00:00:00', 2]]])
    const [one] = (await chart('plt.boxplot([1, 2, 3, 4, 99], vert=False)')).elements
    assert.deepEqual([one.min, one.median, one.max, one.outliers], [1, 3, 4, [99]])
    assert.equal((await chart('plt.plot([1, 2]); plt.bar([1], [1])')).type, 'unknown')
    """)
